//! Stores files as Git objects byte for byte, with a cache so that unchanged ones are not read
//! again.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    path::{Path, PathBuf},
    time::SystemTime,
};

use bstr::{BString, ByteSlice};
use toki_model::{Code, Digest, Digester, IoContext, ObjectId, Result};

use crate::{
    Kind,
    file_metadata::{changed, is_older_than_margin, kind_of, link_text},
    git,
    listing::TreeItem,
    object_cache::{ObjectCache, save_metadata},
};

/// A writer of unfiltered blobs and trees. It caches each object's id under a digest of its input:
/// a file's metadata, or a tree's items.
pub(super) struct RawFileWriter {
    cache_file: PathBuf,
    /// The entries that were loaded from the cache file.
    known: HashMap<Digest, ObjectId>,
    /// The entries that this snapshot has used or added.
    used: HashMap<Digest, ObjectId>,
}

impl RawFileWriter {
    pub(super) fn load(cache_file: PathBuf) -> Self {
        let entry = |line: &str| {
            let (key, object) = line.strip_suffix(';')?.split_once(' ')?;
            Some((key.parse().ok()?, object.parse().ok()?))
        };
        let known =
            fs::read_to_string(&cache_file).unwrap_or_default().lines().filter_map(entry).collect();
        Self { cache_file, known, used: HashMap::new() }
    }

    /// Saves the entries that this snapshot used.
    pub(super) fn save(self) {
        if self.used != self.known {
            let text: String = self.used.iter().map(|(key, id)| format!("{key} {id};\n")).collect();
            save_metadata(&self.cache_file, &text);
        }
    }

    /// Stores each file or link, and returns it as an item under the path that it is paired with.
    pub(super) fn files(
        &mut self,
        cache: &ObjectCache,
        files: impl Iterator<Item = (PathBuf, BString)>,
    ) -> Result<Vec<TreeItem>> {
        let (mut items, mut unread, mut names) = (Vec::new(), Vec::new(), String::new());
        let started = SystemTime::now();
        for (file, path) in files {
            let status = file.symlink_metadata().at("read", &file)?;
            let (kind, key) = (kind_of(&status), cache_key(&file, &status, started));
            if let Some(object) = key.and_then(|key| self.cached(key)) {
                items.push(TreeItem { path, kind, object });
            } else if kind == Kind::Link {
                let object = cache.store_blob(link_text(&file)?)?;
                self.used.extend(key.map(|key| (key, object.clone())));
                items.push(TreeItem { path, kind, object });
            } else {
                names += &(git::quoted(&file) + "\n");
                unread.push((path, kind, key));
            }
        }
        if !unread.is_empty() {
            let git = cache.own_git().call("hash-object -w --no-filters --stdin-paths");
            let (what, hint) =
                ("a file cannot be sent", "make it readable by this user, or remove it");
            let output = git.input(names).run().map_err(git::reclassify(
                Code::SourceUnavailable,
                what,
                hint,
            ))?;
            let mut lines = output.lines();
            for (path, kind, key) in unread {
                let object = git::object_id(lines.next().unwrap_or_default())?;
                self.used.extend(key.map(|key| (key, object.clone())));
                items.push(TreeItem { path, kind, object });
            }
        }
        Ok(items)
    }

    /// Stores `items` as a Git tree, and returns its id.
    pub(super) fn tree(
        &mut self,
        cache: &ObjectCache,
        mut items: Vec<TreeItem>,
    ) -> Result<ObjectId> {
        items.sort_by(|a, b| a.path.cmp(&b.path));
        let record = |TreeItem { path, kind, object }: &TreeItem| {
            [format!("{:o} {object}\t", kind.mode()).as_bytes(), path, b"\0"].concat()
        };
        let records: Vec<_> = items.iter().flat_map(record).collect();
        let key = Digester::new("tree").field(&records).finish();
        if let Some(tree) = self.cached(key) {
            return Ok(tree);
        }
        let folder = cache.temporary_folder()?;
        let git = || cache.own_git().index(&folder.path().join("index"));
        // Otherwise Git silently leaves out the names that Windows cannot hold.
        let update = git().set("core.protectNTFS", "false").call("update-index -z --index-info");
        update.input(records).run()?;
        let tree = git().call("write-tree --missing-ok").object()?;
        self.used.insert(key, tree.clone());
        Ok(tree)
    }

    /// Adds an object that was stored in another way.
    pub(super) fn insert(&mut self, key: Digest, object: ObjectId) {
        self.used.insert(key, object);
    }

    /// Looks `key` up in the cache, and marks the entry as used.
    pub(super) fn cached(&mut self, key: Digest) -> Option<ObjectId> {
        let object = self.known.get(&key)?.clone();
        self.used.insert(key, object.clone());
        Some(object)
    }
}

/// Returns a cache key that changes whenever the file does, or `None` if the file changed too
/// recently to guarantee that.
pub(super) fn cache_key(file: &Path, status: &Metadata, now: SystemTime) -> Option<Digest> {
    let (modified, changed) = (status.modified().ok()?, changed(status)?);
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(status);
    #[cfg(not(unix))]
    let inode = 0;
    is_older_than_margin(status, now).then(|| {
        (Digester::new("file").field(file.as_os_str().as_encoded_bytes()))
            .field(format!("{modified:?} {changed:?} {inode} {}", status.len()))
            .finish()
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::file_metadata::TIMESTAMP_MARGIN;

    #[test]
    fn a_fresh_file_has_no_cache_key_and_a_restored_time_hides_no_edit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let status = || file.path().metadata().unwrap();
        let write = |text| {
            fs::write(file.path(), text).unwrap();
            file.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        };
        let (now, later) = (SystemTime::now(), SystemTime::now() + 1000 * TIMESTAMP_MARGIN);
        write("pass");
        assert_eq!(cache_key(file.path(), &status(), now), None);
        let first = cache_key(file.path(), &status(), later).unwrap();
        // File times advance in ticks, so the edit is repeated until a tick has passed.
        while cache_key(file.path(), &status(), later) == Some(first) {
            assert!(now.elapsed().unwrap() < 30 * TIMESTAMP_MARGIN, "the edit went unnoticed");
            write("fail");
        }
    }
}
