//! Builds the stat cache's folders, and checks that they are complete: every name is in the tree,
//! is ignored, is build output, or is a folder that is cached too.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

use bstr::BString;
use toki_model::ObjectId;

use super::folders::{CachedFolder, MAX_EDITS, Stamp, StatCacheEntry, in_parallel, list};
use crate::{
    Kind,
    file_metadata::{changed, is_older_than_margin, kind_of},
    git,
    listing::{self, join, to_native},
    object_cache::ObjectCache,
    repository::Repository,
};

const RULE_FILES: [&[u8]; 2] = [b".gitignore", b".gitattributes"];

/// The files of the tree, by folder and name.
type SentFiles<'a> = BTreeMap<&'a [u8], HashMap<&'a [u8], Kind>>;

/// Lists the folders to cache. Returns `None` unless the working tree still equals `tree`, apart
/// from a few edits. Git read it after `since`, and did not find the `absent` files of its index.
/// The `build_output` folders are treated as ignored.
pub(super) fn folders(
    object_cache: &ObjectCache,
    repository: &Repository,
    tree: &ObjectId,
    absent: &[BString],
    build_output: &BTreeSet<BString>,
    since: SystemTime,
) -> Option<Vec<CachedFolder>> {
    let items = listing::items(object_cache.git(), tree).ok()?;
    let mut sent = SentFiles::from([(&b""[..], HashMap::new())]);
    for item in &items {
        let (folder, name) = listing::split(&item.path);
        if !sent.contains_key(folder) {
            for ancestor in listing::folders(&item.path) {
                sent.entry(ancestor).or_default();
            }
        }
        sent.get_mut(folder)?.insert(name, item.kind);
    }
    // If an absent file reappears, Git records it even in an ignored folder.
    for folder in absent.iter().flat_map(|path| listing::folders(path)) {
        if repository.folder().join(to_native(folder)).is_dir() {
            sent.entry(folder).or_default();
        }
    }

    let mut folders = Vec::new();
    let mut unlisted: Vec<BString> = sent.keys().map(|&folder| folder.into()).collect();
    while !unlisted.is_empty() {
        let listed =
            in_parallel(&unlisted, |it| record_folder(repository.folder(), it, &sent, since))?;
        let mut unsent = BTreeMap::new();
        for CachedFolder { path, entries } in &listed {
            for (name, cached) in entries {
                let is_folder = match *cached {
                    StatCacheEntry::Other { is_folder } => is_folder,
                    StatCacheEntry::Fixed { is_sent: false, .. } => false,
                    StatCacheEntry::Editable { .. } | StatCacheEntry::Fixed { .. } => continue,
                };
                unsent.insert(join(path, name), is_folder);
            }
        }
        unsent.retain(|path, _| path != ".git" && !sent.contains_key(path.as_slice()));
        let ignored = ignored(repository, unsent.keys())?;
        unsent.retain(|path, _| !ignored.contains(path) && !build_output.contains(path));
        // The remaining folders hold nothing that Git records, but a new file in one would be
        // recorded.
        let folder = |(path, is_folder): (_, bool)| is_folder.then_some(path);
        unlisted = unsent.into_iter().map(folder).collect::<Option<_>>()?;
        folders.extend(listed);
    }
    let entries = folders.iter().flat_map(|folder| &folder.entries);
    let unstamped =
        entries.filter(|(_, it)| matches!(it, StatCacheEntry::Editable { stamp: None, .. }));
    (unstamped.count() <= MAX_EDITS).then_some(folders)
}

/// Lists one folder for the cache. Returns `None` if it lacks one of the tree's files, or if
/// something in it that cannot be patched may have changed since Git read it.
fn record_folder(
    root: &Path,
    path: &[u8],
    sent: &SentFiles<'_>,
    since: SystemTime,
) -> Option<CachedFolder> {
    let (files, mut found) = (sent.get(path), 0);
    let mut entries = Vec::new();
    for (name, entry) in list(root, path)? {
        let kind = files.and_then(|files| files.get(name.as_slice()).copied());
        let is_rules = RULE_FILES.contains(&name.as_slice());
        found += usize::from(kind.is_some());
        let cached = if kind.is_none() && !is_rules {
            StatCacheEntry::Other { is_folder: entry.file_type().ok()?.is_dir() }
        } else {
            let status = entry.metadata().ok().filter(|it| it.is_file() || it.is_symlink())?;
            let stamp = is_older_than_margin(&status, since).then(|| Stamp::of(&status));
            // If the mode differs from the tree's, it has just changed or Git is set to ignore it.
            if status.is_file() && !is_rules && kind == Some(kind_of(&status)) {
                StatCacheEntry::Editable { mode: kind?.mode(), stamp }
            } else {
                StatCacheEntry::Fixed { is_sent: kind.is_some(), stamp: stamp? }
            }
        };
        entries.push((name, cached));
    }
    let is_whole = found == files.map_or(0, HashMap::len);
    (is_whole && is_unchanged_since(&root.join(to_native(path)), since)?)
        .then(|| CachedFolder { path: path.to_vec(), entries })
}

/// Whether a folder is unchanged since `since`. A folder that was moved into place brings files
/// whose own times do not show that. The margin is one clock tick where possible, because many
/// editors change the folder on every save.
fn is_unchanged_since(folder: &Path, since: SystemTime) -> Option<bool> {
    const TICK: Duration = Duration::from_millis(20);
    let status = folder.symlink_metadata().ok().filter(|status| status.is_dir())?;
    let is_fine_grained = status.ctime_nsec() != 0;
    Some(
        is_older_than_margin(&status, since) || is_fine_grained && changed(&status)? + TICK < since,
    )
}

/// Returns those of `paths` that Git's ignore rules match.
fn ignored<'a>(
    repository: &Repository,
    paths: impl Iterator<Item = &'a BString>,
) -> Option<HashSet<BString>> {
    // The leading dot keeps a colon from being read as pathspec magic.
    let command = repository.git().call("check-ignore --no-index -z --stdin");
    let output = command
        .input_records(paths.map(|path| join(".", path)))
        .run_query()
        .ok()?
        .unwrap_or_default();
    git::records(&output).map(|path| path.strip_prefix(b"./").map(BString::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_was_moved_into_place_while_git_read_is_not_cached() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("other")).unwrap();
        let since = SystemTime::now();
        std::fs::rename(root.path().join("other"), root.path().join("data")).unwrap();
        let is_cached =
            |since| record_folder(root.path(), b"data", &SentFiles::new(), since).is_some();
        assert_eq!((is_cached(since), is_cached(since + Duration::from_secs(3600))), (false, true));
    }
}
