//! Makes a workspace's files the source's, rewriting only what differs.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
    fs::{self, Metadata},
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_model::{Digest, IoContext, Result};
use toki_source::{Entry, Kind, Tree};

use super::{
    change::{Change, ChangeKind},
    listing::Listing,
    packages::is_lock,
    record::{SourceFile, SourceRecord},
    scan::Scan,
};
use crate::files::{Stamp, content_digest, disk, modified, os};

/// The size up to which a file that a run rewrote is compared with the source's.
const LARGEST_COMPARED: u64 = 16 << 20;

/// What an update did.
#[derive(Default)]
pub(crate) struct Update {
    /// The differences between the last source and this one: files first, by path, then folders.
    pub(crate) changes: Vec<Change>,
    /// The files that were written, restored ones included.
    pub(crate) written: Vec<PathBuf>,
}

/// Undoes what the scan found, and applies the `listing` if the source is another than before.
/// `built_from` is when the last run began to build, if it did.
pub(crate) fn update(
    base: &Path,
    tree: &dyn Tree,
    record: &mut SourceRecord,
    scan: &Scan,
    listing: Option<&Listing>,
    built_from: Option<SystemTime>,
) -> Result<Update> {
    let disturbed: HashSet<&Path> = scan.paths().collect();
    let mut changes = Vec::new();
    let mut folders: BTreeSet<PathBuf> = scan.missing.iter().cloned().collect();
    let mut wanted = Vec::new();
    if let Some(listing) = listing {
        changes = differences(record, listing);
        folders.extend(listing.folders.difference(&record.folders).map(|new| new.to_path_buf()));
        let is_right = |entry: &&Entry| {
            record.files.get(&*entry.path).is_some_and(|file| file.matches(entry))
                && !disturbed.contains(&*entry.path)
        };
        wanted.extend(listing.files.iter().filter(|entry| !is_right(entry)).cloned());
    }
    if listing.is_none_or(|listing| !listing.is_whole) {
        let listed: HashSet<_> = wanted.iter().map(|entry| entry.path.clone()).collect();
        let others = disturbed.iter().filter(|path| !listed.contains(**path));
        wanted.extend(others.filter_map(|path| Some(record.files.get(*path)?.entry(path))));
    }

    // A stray link must go before anything is done by a path that could lead through it.
    let is_real = |path: &Path| !path.ancestors().any(|above| base.join(above).is_symlink());
    let touched: HashSet<_> = scan.modified.iter().chain(&scan.strays).collect();
    let rewritten: Vec<_> = (wanted.iter().map(|entry| &entry.path))
        .filter(|path| (touched.contains(path) || is_lock(path)) && is_real(path))
        .filter_map(|path| Some((path, FileVersion::at(&base.join(path))?)))
        .collect();
    for stray in &scan.strays {
        disk::remove(&base.join(stray))?;
    }
    if let Some(listing) = listing {
        remove_old_entries(base, record, listing, &changes)?;
    }
    let mut created = HashSet::new();
    for folder in folders.iter().filter(|folder| record.folders.contains(folder.as_path())) {
        let absolute = base.join(folder);
        if !fs::symlink_metadata(&absolute).is_ok_and(|metadata| metadata.is_dir()) {
            disk::remove(&absolute)?;
            fs::create_dir(&absolute).at("create", &absolute)?;
            created.insert(folder.as_path());
        }
    }
    write_files(base, tree, record, &wanted, &disturbed, &created)?;

    for (path, version) in rewritten {
        // Cargo writes its lock file before it builds, so builds may have seen this one already.
        let is_seen = is_lock(path) && built_from.is_some_and(|start| version.modified <= start);
        if version.restore_time_if_same(&base.join(path))? && is_seen {
            changes.retain(|change| change.path != *path);
        }
    }
    let mut written = Vec::new();
    for Entry { path, kind, content, object } in wanted {
        let absolute = base.join(&path);
        // A restored file is no edit to Cargo. A unit that saw it otherwise is stale for that reason.
        let restored =
            record.files.get(&*path).filter(|it| it.content == content && it.kind == kind);
        if let Some(file) = restored {
            set_modified(&absolute, file.stamp.modified)?;
        }
        let stamp = Stamp::of(&fs::symlink_metadata(&absolute).at("inspect", &absolute)?);
        record.files.insert((&path).into(), SourceFile { kind, content, object, stamp });
        written.push(path);
    }
    backdate_restored_folders(base, record, scan, &changes)?;
    record.identity = Some(tree.placed().identity);
    Ok(Update { changes, written })
}

/// Keeps Cargo from taking a folder that was made again, with the same names in it, for an edit.
fn backdate_restored_folders(
    base: &Path,
    record: &SourceRecord,
    scan: &Scan,
    changes: &[Change],
) -> Result<()> {
    let is_entry_change = |change: &&Change| change.kind != ChangeKind::Edited;
    let changed: HashSet<_> =
        changes.iter().filter(is_entry_change).filter_map(|it| it.path.parent()).collect();
    let oldest = LazyCell::new(|| record.files.values().map(|file| file.stamp.modified).min());
    (scan.missing.iter().map(PathBuf::as_path))
        .filter(|path| record.folders.contains(*path) && !changed.contains(path))
        .try_for_each(|path| oldest.map_or(Ok(()), |time| set_modified(&base.join(path), time)))
}

/// Writes these entries. One that differs only in its mode keeps its time, as under `chmod`. The
/// `created` folders are new, and so hold no files.
fn write_files(
    base: &Path,
    tree: &dyn Tree,
    record: &SourceRecord,
    entries: &[Entry],
    disturbed: &HashSet<&Path>,
    created: &HashSet<&Path>,
) -> Result<()> {
    let is_in_new_folder =
        |entry: &&Entry| entry.path.parent().is_some_and(|it| created.contains(it));
    let (mut new, others): (Vec<_>, Vec<_>) = entries.iter().partition(is_in_new_folder);
    for entry in others {
        let path = base.join(&entry.path);
        let has_contents = |file: &SourceFile| {
            file.content == entry.content && ![file.kind, entry.kind].contains(&Kind::Link)
        };
        if record.files.get(&*entry.path).is_some_and(has_contents)
            && !disturbed.contains(&*entry.path)
        {
            os::set_executable(&path, entry.kind == Kind::Executable).at("change", &path)?;
        } else {
            disk::remove(&path)?;
            new.push(entry);
        }
    }
    if new.is_empty() { Ok(()) } else { tree.write(base, &new) }
}

/// Lists what differs between the placed source and the listed one.
pub(crate) fn differences(record: &SourceRecord, listing: &Listing) -> Vec<Change> {
    let change = |path: &Path, kind, is_folder| Change { path: path.to_owned(), kind, is_folder };
    let mut changes = Vec::new();
    let mut shared = 0;
    for entry in &listing.files {
        let file = record.files.get(&*entry.path);
        shared += usize::from(file.is_some());
        let kind = match file {
            None => ChangeKind::Added,
            Some(file) if file.matches(entry) => continue,
            Some(file) if [file.kind, entry.kind].contains(&Kind::Link) => ChangeKind::Replaced,
            Some(file) if file.kind == entry.kind => ChangeKind::Edited,
            Some(_) => ChangeKind::ModeChanged,
        };
        changes.push(change(&entry.path, kind, false));
    }
    if listing.is_whole {
        if shared < record.files.len() {
            let wanted: HashSet<&Path> = listing.files.iter().map(|entry| &*entry.path).collect();
            let removed = record.files.keys().filter(|path| !wanted.contains(&***path));
            changes.extend(removed.map(|path| change(path, ChangeKind::Removed, false)));
        }
        let (old, new) = (&record.folders, &listing.folders);
        changes.extend(new.difference(old).map(|path| change(path, ChangeKind::Added, true)));
        changes.extend(old.difference(new).map(|path| change(path, ChangeKind::Removed, true)));
    }
    changes.sort_by(|a, b| (a.is_folder, &a.path).cmp(&(b.is_folder, &b.path)));
    changes
}

/// Removes what the last source had and this one lacks, and the output folders that went with it.
fn remove_old_entries(
    base: &Path,
    record: &mut SourceRecord,
    listing: &Listing,
    changes: &[Change],
) -> Result<()> {
    let files = changes.iter().filter(|change| !change.is_folder);
    for change in files.clone().filter(|change| change.kind == ChangeKind::Removed) {
        record.files.remove(&*change.path);
        disk::remove(&base.join(&change.path))?;
    }
    let is_displaced = |output: &Path| files.clone().any(|file| output.starts_with(&file.path));
    let orphans = (record.outputs).extract_if(.., |folder, output| {
        !listing.folders.contains(&output.owner) || is_displaced(folder)
    });
    for (folder, _) in orphans {
        disk::remove(&base.join(&*folder))?;
    }
    for folder in record.folders.difference(&listing.folders) {
        if !record.leads_to_output(folder) {
            disk::remove(&base.join(&**folder))?;
        }
    }
    record.folders.clone_from(&listing.folders);
    record.left_out.clone_from(&listing.left_out);
    Ok(())
}

/// A file's contents and time, as the last run left them.
struct FileVersion {
    contents: Digest,
    modified: SystemTime,
}

impl FileVersion {
    fn at(path: &Path) -> Option<Self> {
        let is_small = |file: &Metadata| file.is_file() && file.len() <= LARGEST_COMPARED;
        let metadata = fs::symlink_metadata(path).ok().filter(is_small)?;
        // A program can backdate a file, but not its ctime.
        let modified = modified(&metadata).max(os::changed(&metadata));
        Some(Self { contents: content_digest(path)?, modified })
    }

    /// Keeps Cargo from taking a rewrite with the same bytes for an edit. Returns whether it was one.
    fn restore_time_if_same(&self, path: &Path) -> Result<bool> {
        let is_same = Self::at(path).is_some_and(|now| now.contents == self.contents);
        if is_same {
            set_modified(path, self.modified)?;
        }
        Ok(is_same)
    }
}

fn set_modified(path: &Path, time: SystemTime) -> Result<()> {
    os::set_modified(path, time).at("set the time of", path)
}
