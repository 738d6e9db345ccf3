//! The record of the files that Toki put in a workspace.

use std::{collections::BTreeMap, path::Path};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use toki_model::{Digest, ObjectId, SourceId};
use toki_source::{Entry, Kind};

use super::metadata::MetadataRecord;
use crate::files::{FileState, Stamp, StoredPath};

/// The number of files from which a source is large. Fewer are scanned and saved in a few
/// milliseconds.
const LARGE: usize = 2500;

/// Everything that belongs in a workspace's base. Paths are relative to the base.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SourceRecord {
    pub(crate) identity: Option<SourceId>,
    pub(crate) files: HashMap<StoredPath, SourceFile>,
    pub(crate) folders: HashSet<StoredPath>,
    pub(crate) metadata: MetadataRecord,
    /// The folders that Cargo builds in.
    pub(crate) outputs: BTreeMap<StoredPath, OutputFolder>,
    /// The source's folders of Cargo's output, which were not placed.
    pub(crate) left_out: Vec<StoredPath>,
}

impl SourceRecord {
    /// Whether the source has a file, link or folder at this path.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.files.contains_key(path) || self.folders.contains(path)
    }

    /// Returns what the source had at this path when it was placed.
    pub(crate) fn state_of(&self, path: &Path) -> FileState {
        match self.files.get(path) {
            Some(file) => FileState::File(file.stamp),
            None if self.folders.contains(path) => FileState::Folder,
            None => FileState::Absent,
        }
    }

    /// Whether this path is an output folder, or a folder above one.
    pub(crate) fn leads_to_output(&self, path: &Path) -> bool {
        self.outputs.keys().any(|output| output.starts_with(path))
    }

    /// Whether this path is an output folder or inside one.
    pub(crate) fn is_in_output(&self, path: &Path) -> bool {
        self.outputs.keys().any(|output| path.starts_with(&**output))
    }

    pub(crate) fn is_large(&self) -> bool {
        self.files.len() >= LARGE
    }
}

/// A file or link of the source.
#[derive(Serialize, Deserialize)]
pub(crate) struct SourceFile {
    #[serde(with = "StoredKind")]
    pub(crate) kind: Kind,
    pub(crate) content: Digest,
    pub(crate) object: Option<ObjectId>,
    pub(crate) stamp: Stamp,
}

impl SourceFile {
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

/// A target or build folder of Cargo's.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OutputFolder {
    /// The root of the Cargo workspace that builds there.
    pub(crate) owner: StoredPath,
    /// The digest of the configuration under which it was filled.
    pub(crate) configuration: Digest,
}
