//! Keeps the version control system's own folders, such as `.git`, true to the source.

use std::{
    collections::BTreeMap,
    mem,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, Result};
use toki_source::Tree;
use walkdir::WalkDir;

use super::change::{Change, ChangeKind};
use crate::files::{Stamp, StoredPath, disk};

/// The metadata folders as Toki last wrote them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct MetadataRecord {
    pub(crate) folders: Vec<StoredPath>,
    key: Option<Digest>,
    /// Every file and folder in them.
    entries: BTreeMap<StoredPath, MetadataEntry>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct MetadataEntry {
    stamp: Stamp,
    is_folder: bool,
}

impl MetadataRecord {
    /// Whether this path is a metadata folder or inside one.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| path.starts_with(&**folder))
    }

    /// Whether the folders were written for this tree's commit.
    pub(crate) fn describes(&self, tree: &dyn Tree) -> bool {
        self.key == Some(tree.metadata_key())
            && self.folders.iter().map(|folder| &**folder).eq(&tree.metadata_paths())
    }

    /// Whether the folders describe this tree, and nothing has changed them.
    pub(crate) fn is_current(&self, base: &Path, tree: &dyn Tree) -> bool {
        self.describes(tree) && self.entries == self.read_entries(base)
    }

    /// Writes the folders after the source's files were `written`, and returns what changed in them.
    /// An earlier folder is removed unless the path `is_source`.
    pub(crate) fn write(
        &mut self,
        base: &Path,
        tree: &dyn Tree,
        written: &[PathBuf],
        is_source: impl Fn(&Path) -> bool,
    ) -> Result<Vec<Change>> {
        let folders = tree.metadata_paths().into_iter().map(StoredPath::from).collect();
        for old in mem::replace(&mut self.folders, folders) {
            if !self.folders.contains(&old) && !is_source(&old) {
                disk::remove(&base.join(&*old))?;
            }
        }
        tree.write_metadata(base, written)?;
        self.key = Some(tree.metadata_key());

        let entries = self.read_entries(base);
        let earlier = mem::replace(&mut self.entries, entries);
        let change = |path: &Path, entry: &MetadataEntry, kind| Change {
            path: path.to_owned(),
            kind,
            is_folder: entry.is_folder,
        };
        // A file that is restored, as the index is after `git status`, gets its old time back.
        let version = |entry: &MetadataEntry| (entry.stamp.size, entry.stamp.modified);
        let present = self.entries.iter().filter_map(|(path, entry)| match earlier.get(path) {
            None => Some(change(path, entry, ChangeKind::Added)),
            Some(old) if entry.is_folder || version(old) == version(entry) => None,
            Some(_) => Some(change(path, entry, ChangeKind::Edited)),
        });
        let removed = (earlier.iter().filter(|(path, _)| !self.entries.contains_key(*path)))
            .map(|(path, entry)| change(path, entry, ChangeKind::Removed));
        Ok(present.chain(removed).collect())
    }

    fn read_entries(&self, base: &Path) -> BTreeMap<StoredPath, MetadataEntry> {
        let walk =
            |folder: &StoredPath| WalkDir::new(base.join(&**folder)).follow_root_links(false);
        (self.folders.iter().flat_map(walk).flatten())
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                let (stamp, is_folder) = (Stamp::of(&metadata), metadata.is_dir());
                let path = entry.path().strip_prefix(base).ok()?;
                Some((path.into(), MetadataEntry { stamp, is_folder }))
            })
            .collect()
    }
}
