//! Collects the files that a command changed, to send them back to its user.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use toki_cargo::is_profile;
use toki_model::{ChangedFile, Digest, IoContext, RelativePath, Result};
use toki_source::{Kind, Tree};
use walkdir::WalkDir;

use crate::{
    files::{Slot, disk, os},
    output::{is_cargo_state, may_hold_profiles},
    source::{Scan, SourceRecord, is_lock},
};

const MOST_FILES: usize = 1000;
const LARGEST_FILE: u64 = 16 << 20;
const MOST_BYTES: u64 = 64 << 20;

/// What a command changed in its workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunChanges {
    /// How many packages Cargo compiled any part of.
    pub compiled: u32,
    /// The milliseconds for which it was compiling.
    pub build_ms: u64,
    /// The files of the source that the run wrote, created or deleted, by path.
    pub changed: Vec<ChangedFile>,
    /// How many more there were, past the limits on their number and size.
    pub omitted: u32,
    /// Some of the files and folders that it left and that are no source, from the repository's root.
    pub left: Vec<RelativePath>,
    /// Whether the command failed, and the disk is full.
    pub disk_full: bool,
}

impl RunChanges {
    /// Adds those of `paths` that are below `root` to the ones that the run left.
    pub(crate) fn note_left<'a>(
        &mut self,
        root: &Path,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) {
        self.left
            .extend(paths.into_iter().filter_map(|path| from_root(path, root)).take(MOST_FILES));
    }

    /// Lists the changed files, and copies each one's contents to `copies/<digest>`.
    pub(crate) fn collect(
        &mut self,
        slot: &Slot,
        record: &SourceRecord,
        scan: &Scan,
        tree: &dyn Tree,
        copies: &Path,
    ) -> Result<()> {
        let base = slot.base();

        let (created, ignored) = created(&base, tree, &scan.strays)?;
        let ignored = ignored.iter().flat_map(|path| without_builds(base.join(path)));
        self.note_left(&base.join(tree.root()), &Vec::from_iter(ignored));
        let is_file = |path: &&PathBuf| {
            record.files.get(path.as_path()).is_some_and(|file| file.kind != Kind::Link)
        };
        // A missing folder may have a new file in its place.
        let missing: HashSet<_> = scan.missing.iter().filter(is_file).collect();
        let mut paths: Vec<_> = (scan.modified.iter().chain(&scan.missing).filter(is_file))
            .chain(created.iter().filter(|path| !record.files.contains_key(path.as_path())))
            .filter_map(|path| Some((path, from_root(path, tree.root())?)))
            .collect();
        // Whatever else is left out, a lock file must come back.
        paths.sort_by_key(|(path, _)| (!is_lock(path), *path));

        let mut room = MOST_BYTES;
        let mut paths = paths.as_slice();
        while !paths.is_empty() && self.changed.len() < MOST_FILES {
            let batch;
            (batch, paths) = paths.split_at(paths.len().min(MOST_FILES - self.changed.len()));
            let touched =
                batch.iter().map(|(path, _)| *path).filter(|path| !missing.contains(path));
            let originals = write_originals(slot, record, tree, touched)?;
            for (place, path) in batch {
                let file = record.files.get(place.as_path());
                let mut changed = ChangedFile {
                    path: path.clone(),
                    before: file.and_then(|file| file.object.clone()),
                    after: None,
                    executable: file.is_some_and(|file| file.kind == Kind::Executable),
                };
                if !missing.contains(place) {
                    let Some((bytes, executable)) =
                        contents(&base.join(place), LARGEST_FILE.min(room))?
                    else {
                        self.omitted += 1;
                        continue;
                    };
                    let original = contents(&originals.join(place), LARGEST_FILE)?;
                    if original
                        .is_some_and(|original| (&original.0, original.1) == (&bytes, executable))
                    {
                        continue;
                    }
                    room -= bytes.len() as u64;
                    changed.after = Some(store_copy(copies, &bytes)?);
                    changed.executable = executable || cfg!(windows) && changed.executable;
                }
                self.changed.push(changed);
            }
            disk::remove(&originals)?;
        }
        self.omitted += paths.len() as u32;
        self.changed.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }
}

/// Returns the files among and below the strays that Git would add, with lock files, and then the
/// paths that it ignores.
fn created(
    base: &Path,
    tree: &dyn Tree,
    strays: &[PathBuf],
) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let mut all_ignored = Vec::new();
    let mut unignored = |mut paths: Vec<PathBuf>| -> Result<Vec<PathBuf>> {
        let asked: Vec<_> = paths.iter().filter(|path| !is_lock(path)).cloned().collect();
        if !asked.is_empty() {
            let ignored: HashSet<_> = tree.ignored(base, &asked)?.into_iter().collect();
            all_ignored.extend(paths.extract_if(.., |path| ignored.contains(path)));
        }
        Ok(paths)
    };
    let strays = strays.iter().filter(|path| path.starts_with(tree.root())).cloned().collect();
    let is_folder =
        |path: &PathBuf| fs::symlink_metadata(base.join(path)).is_ok_and(|found| found.is_dir());
    let (folders, mut files): (Vec<_>, Vec<_>) =
        unignored(strays)?.into_iter().partition(is_folder);
    // Caches and repositories that a test made are nobody's source.
    let is_apart =
        |folder: &Path| ["CACHEDIR.TAG", ".git"].iter().any(|name| folder.join(name).exists());
    let within = (folders.iter())
        .flat_map(|folder| {
            WalkDir::new(base.join(folder))
                .into_iter()
                .filter_entry(|entry| !is_apart(entry.path()))
        })
        .filter_map(|entry| entry.ok().filter(|entry| entry.file_type().is_file()))
        .filter_map(|entry| Some(entry.path().strip_prefix(base).ok()?.to_owned()));
    files.extend(unignored(within.collect())?);
    Ok((files, all_ignored))
}

/// Returns a path or, if it is a target folder that Toki did not know of, what it has besides builds.
fn without_builds(path: PathBuf) -> Vec<PathBuf> {
    if is_profile(&path) || path.file_name().is_some_and(is_cargo_state) {
        Vec::new()
    } else if may_hold_profiles(&path) {
        disk::children(&path)
            .into_iter()
            .flatten()
            .flat_map(|it| without_builds(it.path()))
            .collect()
    } else {
        vec![path]
    }
}

/// Writes these files as the source has them, to tell a real change from a rewrite.
fn write_originals<'a>(
    slot: &Slot,
    record: &SourceRecord,
    tree: &dyn Tree,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> Result<PathBuf> {
    let scratch = slot.scratch();
    disk::remove(&scratch)?;
    let entries: Vec<_> =
        paths.filter_map(|path| Some(record.files.get(path.as_path())?.entry(path))).collect();
    let folders: BTreeSet<_> = entries.iter().filter_map(|entry| entry.path.parent()).collect();
    for folder in folders.iter().map(|folder| scratch.join(folder)) {
        fs::create_dir_all(&folder).at("create", &folder)?;
    }
    if !entries.is_empty() {
        tree.write(&scratch, &entries.iter().collect::<Vec<_>>())?;
    }
    Ok(scratch)
}

/// Reads a plain file of at most `limit` bytes, and whether it is executable.
fn contents(path: &Path, limit: u64) -> Result<Option<(Vec<u8>, bool)>> {
    let metadata = fs::symlink_metadata(path).ok();
    let Some(metadata) = metadata.filter(|found| found.is_file() && found.len() <= limit) else {
        return Ok(None);
    };
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        // A process that outlived the command may still be writing.
        Ok(bytes) if bytes.len() as u64 > limit => Ok(None),
        bytes => Ok(Some((bytes.at("read", path)?, os::is_executable(&metadata)))),
    }
}

fn store_copy(copies: &Path, bytes: &[u8]) -> Result<Digest> {
    let digest = Digest::of(bytes);
    let copy = copies.join(digest.to_string());
    fs::create_dir_all(copies).and_then(|()| fs::write(&copy, bytes)).at("write", &copy)?;
    Ok(digest)
}

pub(super) fn from_root(path: &Path, root: &Path) -> Option<RelativePath> {
    let parts: Option<Vec<_>> =
        path.strip_prefix(root).ok()?.iter().map(|part| part.to_str()).collect();
    parts?.join("/").parse().ok()
}
