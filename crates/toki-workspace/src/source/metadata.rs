//! Keeps the version control system's own folders, such as `.git`, true to the source.

use std::{
    collections::BTreeMap,
    fs, mem,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, IoContext, Result};
use toki_source::Tree;
use walkdir::WalkDir;

use super::change::{Change, ChangeKind};
use crate::files::{Stamp, StoredPath, content_digest, disk, os};

/// The metadata folders as Toki last wrote them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct MetadataRecord {
    pub(crate) folders: Vec<StoredPath>,
    key: Option<Digest>,
    /// Every file and folder in them.
    entries: BTreeMap<StoredPath, MetadataEntry>,
}

#[derive(Serialize, Deserialize)]
struct MetadataEntry {
    stamp: Stamp,
    /// None for a folder.
    contents: Option<Digest>,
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
        let recorded = self.entries.iter().map(|(path, entry)| (path, &entry.stamp));
        self.describes(tree) && recorded.eq(&self.read_stamps(base))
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

        let mut earlier = mem::take(&mut self.entries);
        let mut changes = Vec::new();
        for (path, stamp) in self.read_stamps(base) {
            let old = earlier.remove(&path);
            let entry = MetadataEntry::read(&base.join(&*path), stamp, old.as_ref())?;
            changes.extend(match old {
                None => Some(entry.change(&path, ChangeKind::Added)),
                Some(old) if old.contents == entry.contents => None,
                Some(_) => Some(entry.change(&path, ChangeKind::Edited)),
            });
            self.entries.insert(path, entry);
        }
        changes.extend(earlier.iter().map(|(path, old)| old.change(path, ChangeKind::Removed)));
        Ok(changes)
    }

    fn read_stamps(&self, base: &Path) -> BTreeMap<StoredPath, Stamp> {
        let walk =
            |folder: &StoredPath| WalkDir::new(base.join(&**folder)).follow_root_links(false);
        (self.folders.iter().flat_map(walk).flatten())
            .filter_map(|entry| {
                let path = entry.path().strip_prefix(base).ok()?;
                Some((path.into(), Stamp::of(&entry.metadata().ok()?)))
            })
            .collect()
    }
}

impl MetadataEntry {
    /// Describes what is at a path now. A file that was written again with its `old` contents gets
    /// its old time back, so that Cargo sees no edit.
    fn read(path: &Path, mut stamp: Stamp, old: Option<&Self>) -> Result<Self> {
        let contents = match old {
            Some(old) if old.stamp == stamp => return Ok(Self { stamp, contents: old.contents }),
            _ if path.is_dir() => None,
            _ => content_digest(path),
        };
        if let Some(old) = old.filter(|old| contents.is_some() && old.contents == contents) {
            let restored = os::set_modified(path, old.stamp.modified);
            stamp = Stamp::of(&restored.and_then(|()| fs::metadata(path)).at("change", path)?);
        }
        Ok(Self { stamp, contents })
    }

    fn change(&self, path: &Path, kind: ChangeKind) -> Change {
        Change { path: path.to_owned(), kind, is_folder: self.contents.is_none() }
    }
}
