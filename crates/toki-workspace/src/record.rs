//! What Toki put in a workspace, and what it has learnt about the builds there.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    path::Path,
    time::SystemTime,
};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use toki_model::{Digest, ObjectId, SourceId};
use toki_source::{Entry, Kind};

use crate::{clock::modified, disk, os, packages::Packages, stored::Place, vigil::Vigil};

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) source: Option<SourceId>,
    pub(crate) files: HashMap<Place, File>,
    pub(crate) folders: HashSet<Place>,
    pub(crate) packages: Packages,
    pub(crate) history: History,
    /// The folders that Cargo builds in.
    pub(crate) outputs: BTreeMap<Place, OutputFolder>,
    /// The root of the Cargo workspace that the last command worked in.
    pub(crate) cargo_root: Place,
    /// The latest moment of any build that the record accounts for.
    pub(crate) built_until: SystemTime,
    #[serde(skip)]
    pub(crate) vigil: Vigil,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            source: None,
            files: HashMap::default(),
            folders: HashSet::default(),
            packages: Packages::default(),
            history: History::default(),
            outputs: BTreeMap::new(),
            cargo_root: Place::default(),
            built_until: SystemTime::UNIX_EPOCH,
            vigil: Vigil::default(),
        }
    }
}

impl Record {
    /// Whether the source has a file, link or folder at this path.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.files.contains_key(path) || self.folders.contains(path)
    }

    pub(crate) fn leads_to_output(&self, path: &Path) -> bool {
        self.outputs.keys().any(|output| output.starts_with(path))
    }
}

/// A file or link of the source.
#[derive(Serialize, Deserialize)]
pub(crate) struct File {
    #[serde(with = "StoredKind")]
    pub(crate) kind: Kind,
    pub(crate) content: Digest,
    pub(crate) object: Option<ObjectId>,
    pub(crate) stamp: Stamp,
    /// Whether rustc has ever named it as an input.
    pub(crate) compiled: bool,
    pub(crate) readers: Readers,
}

impl File {
    pub(crate) fn matches(&self, entry: &Entry) -> bool {
        self.kind == entry.kind && self.content == entry.content
    }

    pub(crate) fn entry(&self, path: &Path) -> Entry {
        let object = self.object.clone();
        Entry { path: path.to_owned(), kind: self.kind, content: self.content, object }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind")]
enum StoredKind {
    File,
    Executable,
    Link,
    Folder,
}

/// The packages whose output may depend on a file without Cargo knowing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Readers {
    Known(BTreeSet<String>),
    Unknown,
}

impl Readers {
    pub(crate) const NONE: Self = Self::Known(BTreeSet::new());

    pub(crate) fn merge(&mut self, other: &Self) {
        match other {
            Self::Known(packages) => packages.iter().for_each(|package| self.add(package)),
            Self::Unknown => *self = Self::Unknown,
        }
    }

    pub(crate) fn add(&mut self, package: &str) {
        if let Self::Known(packages) = self {
            packages.insert(package.to_owned());
        }
    }
}

/// The version control system's own folders, such as `.git`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) folders: Vec<Place>,
    pub(crate) key: Option<Digest>,
    /// Covers the stamps of all that the folders hold.
    pub(crate) stamps: Option<Digest>,
    pub(crate) askers: Askers,
}

impl History {
    pub(crate) fn read_stamps(&self, base: &Path) -> Option<Digest> {
        let all = self.folders.iter().flat_map(|folder| disk::all_below(&base.join(&**folder)));
        let stamps: Vec<_> = all.map(|metadata| Stamp::of(&metadata)).collect();
        postcard::to_stdvec(&stamps).ok().map(|bytes| Digest::of(&bytes))
    }
}

/// Which part of a build may have asked for the commit.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Askers {
    #[default]
    Nobody,
    /// Only one that reads Git's files by itself: no build started Git.
    Direct,
    /// A build script or macro of the source.
    Local,
    /// A dependency's macro as well.
    Anybody,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OutputFolder {
    /// The root of the Cargo workspace that builds there.
    pub(crate) owner: Place,
    /// The configuration that it was filled under.
    pub(crate) configuration: Digest,
}

/// Differs once anything has written, replaced or re-moded a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    inode: u64,
    mode: u32,
    modified: SystemTime,
    changed: SystemTime,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: os::inode(metadata),
            mode: os::mode(metadata),
            modified: modified(metadata).max(SystemTime::UNIX_EPOCH),
            changed: os::changed(metadata),
        }
    }
}
