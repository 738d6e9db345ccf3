//! Makes a workspace's files the source's, rewriting only what differs.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, Metadata},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use toki_model::{Digest, IoContext, Result};
use toki_source::{Entry, Kind, Tree};

use crate::{
    aftermath::LARGEST_FILE,
    clock::modified,
    disk,
    listing::Listing,
    os,
    packages::Role,
    record::{File, Readers, Record, Stamp},
    survey::Survey,
};

const COARSEST_TICK: Duration = Duration::from_secs(2);

/// One way in which the new source differs from the last.
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) how: How,
    /// Who may have read the file that was there.
    pub(crate) readers: Readers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum How {
    Added,
    Removed,
    /// Only its contents changed.
    Edited,
    /// Its mode or kind changed, or a link points elsewhere.
    Reshaped,
}

#[derive(Default)]
pub(crate) struct Placed {
    /// In the order of their paths.
    pub(crate) changes: Vec<Change>,
    pub(crate) written: Vec<PathBuf>,
    /// The files that the last run left just as this source has them.
    pub(crate) already_right: HashSet<PathBuf>,
}

impl Placed {
    /// The paths that Cargo will find changed.
    pub(crate) fn news(&self) -> Vec<&Path> {
        let removed = self.changes.iter().filter(|change| change.how == How::Removed);
        let rewritten = self.written.iter().filter(|path| !self.already_right.contains(*path));
        rewritten.chain(removed.map(|change| &change.path)).map(PathBuf::as_path).collect()
    }
}

/// Undoes what the survey found, and applies the `listing` if the source is another than before.
pub(crate) fn place(
    base: &Path,
    tree: &dyn Tree,
    record: &mut Record,
    survey: &Survey,
    listing: Option<&Listing>,
    now: SystemTime,
) -> Result<Placed> {
    let disturbed: HashSet<&Path> = survey
        .touched
        .iter()
        .chain(&survey.missing)
        .chain(&survey.strays)
        .map(|path| &**path)
        .collect();
    let mut placed = Placed::default();
    let mut folders: BTreeSet<PathBuf> = survey.missing.iter().cloned().collect();
    let mut wanted = Vec::new();
    if let Some(listing) = listing {
        placed.changes = changes(record, listing);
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
    let left: Vec<_> = (wanted.iter().map(|entry| &entry.path))
        .filter(|path| {
            (disturbed.contains(&***path) || Role::of(path) == Role::Lock) && is_real(path)
        })
        .filter_map(|path| Some((path, Left::at(&base.join(path))?)))
        .collect();
    for stray in &survey.strays {
        disk::remove(&base.join(stray))?;
    }
    if let Some(listing) = listing {
        retire(base, record, listing, &placed.changes)?;
    }
    for folder in folders.iter().filter(|folder| record.folders.contains(folder.as_path())) {
        let folder = base.join(folder);
        if !fs::symlink_metadata(&folder).is_ok_and(|metadata| metadata.is_dir()) {
            disk::remove(&folder)?;
            fs::create_dir(&folder).at("create", &folder)?;
        }
    }
    for entry in &wanted {
        disk::remove(&base.join(&entry.path))?;
    }
    if !wanted.is_empty() {
        tree.write(base, &wanted.iter().collect::<Vec<_>>())?;
    }

    // `git status` reads every file that is from the same second as the index, which would make a
    // build seem to depend on it. For Cargo a file need only be later than the last build.
    let earlier = now - Duration::from_secs(1);
    if earlier > record.built_until + COARSEST_TICK {
        for entry in wanted.iter().filter(|entry| entry.kind != Kind::Link) {
            set_modified(&base.join(&entry.path), earlier)?;
        }
    }
    for (path, left) in left {
        if left.restore_time_if_same(&base.join(path))? {
            placed.already_right.insert(path.clone());
        }
    }
    for entry in wanted {
        let path = base.join(&entry.path);
        let stamp = Stamp::of(&fs::symlink_metadata(&path).at("inspect", &path)?);
        let (compiled, readers) = (record.files.remove(&*entry.path))
            .map_or((false, Readers::NONE), |file| (file.compiled, file.readers));
        let Entry { path, kind, content, object } = entry;
        record
            .files
            .insert((&path).into(), File { kind, content, object, stamp, compiled, readers });
        placed.written.push(path);
    }
    // Cargo writes its lock before it builds, so one that comes back with the source is no news.
    placed.changes.retain(|change| {
        Role::of(&change.path) != Role::Lock || !placed.already_right.contains(&change.path)
    });
    Ok(placed)
}

fn changes(record: &Record, listing: &Listing) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut note = |path: &Path, how, readers: &Readers| {
        changes.push(Change { path: path.to_owned(), how, readers: readers.clone() });
    };
    let mut kept = 0;
    for entry in &listing.files {
        let Some(file) = record.files.get(&*entry.path) else {
            note(&entry.path, How::Added, &Readers::NONE);
            continue;
        };
        kept += 1;
        if !file.matches(entry) {
            let is_edit = file.kind == entry.kind && file.kind != Kind::Link;
            note(&entry.path, if is_edit { How::Edited } else { How::Reshaped }, &file.readers);
        }
    }
    if listing.is_whole && kept < record.files.len() {
        let wanted: HashSet<&Path> = listing.files.iter().map(|entry| &*entry.path).collect();
        for (path, file) in record.files.iter().filter(|(path, _)| !wanted.contains(&***path)) {
            note(path, How::Removed, &file.readers);
        }
    }
    // A folder that comes or goes with its files is explained by them.
    let explained: HashSet<_> = changes.iter().flat_map(|change| change.path.ancestors()).collect();
    let empty = (listing.folders.symmetric_difference(&record.folders))
        .filter(|folder| !explained.contains(&***folder))
        .map(|folder| Change {
            path: folder.to_path_buf(),
            how: How::Reshaped,
            readers: Readers::NONE,
        });
    let empty: Vec<_> = empty.collect();
    changes.extend(empty);
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    changes
}

/// Removes what the last source had and this one lacks.
fn retire(base: &Path, record: &mut Record, listing: &Listing, changes: &[Change]) -> Result<()> {
    for change in changes.iter().filter(|change| change.how == How::Removed) {
        record.files.remove(&*change.path);
        disk::remove(&base.join(&change.path))?;
    }
    let takes_place_of =
        |output: &Path| changes.iter().any(|change| output.starts_with(&change.path));
    let orphans = (record.outputs).extract_if(.., |folder, output| {
        !listing.folders.contains(&output.owner) || takes_place_of(folder)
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
    Ok(())
}

/// A file as the last run left it.
struct Left {
    contents: (Digest, bool),
    modified: SystemTime,
}

impl Left {
    fn at(path: &Path) -> Option<Self> {
        let is_small = |metadata: &Metadata| metadata.is_file() && metadata.len() <= LARGEST_FILE;
        let metadata = fs::symlink_metadata(path).ok().filter(is_small)?;
        let contents = (Digest::of(&fs::read(path).ok()?), os::is_executable(&metadata));
        // A program can backdate a file, but not its ctime.
        Some(Self { contents, modified: modified(&metadata).max(os::changed(&metadata)) })
    }

    /// Keeps Cargo from taking a rewrite with the same bytes for an edit.
    fn restore_time_if_same(&self, path: &Path) -> Result<bool> {
        let is_same = Self::at(path).is_some_and(|now| now.contents == self.contents);
        if is_same {
            set_modified(path, self.modified)?;
        }
        Ok(is_same)
    }
}

fn set_modified(path: &Path, time: SystemTime) -> Result<()> {
    let file = fs::File::options().write(true).open(path);
    file.and_then(|file| file.set_modified(time)).at("set the time of", path)
}
