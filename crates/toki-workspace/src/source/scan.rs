//! Compares a workspace's files with its record, by their metadata alone.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, Metadata},
    io::ErrorKind,
    mem,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread::{self, ScopedJoinHandle},
};

use toki_model::{IoContext, Problem, Result};

use super::record::SourceRecord;
use crate::files::{Stamp, disk, os};

/// The least number of folders for a thread. Fewer are listed sooner than a thread starts.
const FOLDERS_PER_THREAD: usize = 64;

/// What has happened to the files since they were prepared. Paths are relative to the base.
#[derive(Default)]
pub(crate) struct Scan {
    /// Files of the source that were written, replaced or given another mode.
    pub(crate) modified: Vec<PathBuf>,
    /// Files and folders of the source that are gone.
    pub(crate) missing: Vec<PathBuf>,
    /// What is neither source nor in an output folder. A folder stands for all that it holds.
    pub(crate) strays: Vec<PathBuf>,
}

impl Scan {
    /// Scans the whole base. It gives folders their permissions back, so that they can be listed.
    pub(super) fn of_all(base: &Path, record: &SourceRecord) -> Result<Self> {
        Self::by(&Walk::new(base, record)?)
    }

    /// Scans the whole base of a workspace whose command may be running, and changes nothing. What
    /// cannot be read counts as missing.
    pub(crate) fn of_busy(base: &Path, record: &SourceRecord) -> Result<Self> {
        Self::by(&Walk { is_busy: true, ..Walk::new(base, record)? })
    }

    fn by(walk: &Walk) -> Result<Self> {
        let Walk { base, record, .. } = *walk;
        let top = fs::symlink_metadata(base).at("inspect", base)?;
        if !top.is_dir() {
            return Err(Problem::io("list", base, &ErrorKind::NotADirectory.into()));
        }
        let mut all = Findings::default();
        walk.classify(PathBuf::new(), top, &mut all);
        let Findings { present, mut scan, .. } = walk.descend(all)?;
        if present.len() < record.files.len() + record.folders.len() {
            let present: HashSet<_> = present.into_iter().collect();
            let all = record.files.keys().chain(&record.folders).map(|recorded| &**recorded);
            scan.missing = all.filter(|path| !present.contains(path)).map(Path::to_owned).collect();
        }
        Ok(scan)
    }

    /// Scans only these paths, of which none is a folder of the source.
    pub(super) fn of_paths(
        base: &Path,
        record: &SourceRecord,
        paths: BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let (walk, mut all) = (Walk::new(base, record)?, Findings::default());
        for path in paths {
            let found = fs::symlink_metadata(base.join(&path));
            if record.holds(&path) && !found.as_ref().is_ok_and(|it| !it.is_dir()) {
                all.scan.missing.push(path.clone());
            }
            if let Ok(metadata) = found {
                walk.classify(path, metadata, &mut all);
            }
        }
        walk.descend(all).map(|all| all.scan)
    }

    /// Returns every path that is not as it was prepared.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.modified.iter().chain(&self.missing).chain(&self.strays).map(PathBuf::as_path)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths().next().is_none()
    }
}

/// The state of a scan in progress.
#[derive(Default)]
struct Findings<'a> {
    scan: Scan,
    /// The record's files and folders that were seen.
    present: Vec<&'a Path>,
    /// The folders still to be listed.
    folders: Vec<(PathBuf, Metadata)>,
}

impl Findings<'_> {
    fn merge(&mut self, other: Self) {
        self.scan.modified.extend(other.scan.modified);
        self.scan.strays.extend(other.scan.strays);
        self.present.extend(other.present);
        self.folders.extend(other.folders);
    }
}

/// What every thread of a scan needs.
struct Walk<'a> {
    base: &'a Path,
    record: &'a SourceRecord,
    /// The metadata of a folder that no command works in, which has the permissions of a new one.
    usual: Metadata,
    is_busy: bool,
}

impl<'a> Walk<'a> {
    fn new(base: &'a Path, record: &'a SourceRecord) -> Result<Self> {
        let usual = fs::metadata(base.parent().unwrap_or(base)).at("inspect", base)?;
        Ok(Self { base, record, usual, is_busy: false })
    }

    /// Lists the folders that are still to be listed, and all below them.
    fn descend(&self, mut all: Findings<'a>) -> Result<Findings<'a>> {
        while !all.folders.is_empty() {
            for part in self.list_level(&mem::take(&mut all.folders)) {
                all.merge(part?);
            }
        }
        Ok(all)
    }

    /// Lists one level of folders, on several threads if it is large.
    fn list_level(&self, folders: &[(PathBuf, Metadata)]) -> Vec<Result<Findings<'a>>> {
        if folders.len() <= FOLDERS_PER_THREAD {
            return vec![self.list(folders)];
        }
        let threads = thread::available_parallelism().map_or(1, usize::from);
        let shares = folders.chunks(folders.len().div_ceil(threads).max(FOLDERS_PER_THREAD));
        thread::scope(|scope| {
            let threads: Vec<_> = shares.map(|share| scope.spawn(|| self.list(share))).collect();
            let join = |thread: ScopedJoinHandle<_>| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            };
            threads.into_iter().map(join).collect()
        })
    }

    fn list(&self, folders: &[(PathBuf, Metadata)]) -> Result<Findings<'a>> {
        let mut findings = Findings::default();
        for (folder, metadata) in folders {
            let absolute = self.base.join(folder);
            if self.is_busy {
                for child in fs::read_dir(absolute).into_iter().flatten().flatten() {
                    if let Ok(metadata) = child.metadata() {
                        self.classify(folder.join(child.file_name()), metadata, &mut findings);
                    }
                }
                continue;
            }
            if os::mode(metadata) != os::mode(&self.usual) {
                fs::set_permissions(&absolute, self.usual.permissions()).at("unlock", &absolute)?;
            }
            for child in disk::children(&absolute)? {
                let metadata = child.metadata().at("inspect a file in", &absolute)?;
                self.classify(folder.join(child.file_name()), metadata, &mut findings);
            }
        }
        Ok(findings)
    }

    fn classify(&self, path: PathBuf, metadata: Metadata, findings: &mut Findings<'a>) {
        let (record, Findings { scan, present, folders }) = (self.record, findings);
        if metadata.is_dir() {
            let recorded = record.folders.get(path.as_path());
            if recorded.is_none() && record.outputs.contains_key(path.as_path()) {
                return;
            }
            if recorded.is_some() || record.leads_to_output(&path) || path.as_os_str().is_empty() {
                present.extend(recorded.map(|recorded| &**recorded));
                return folders.push((path, metadata));
            }
        } else if let Some((recorded, file)) = record.files.get_key_value(path.as_path()) {
            present.push(recorded);
            if Stamp::of(&metadata) != file.stamp {
                scan.modified.push(path);
            }
            return;
        }
        let is_metadata = record.metadata.folders.iter().any(|folder| **folder == path);
        let is_output = path.ancestors().skip(1).any(|above| record.outputs.contains_key(above));
        if !is_metadata && !is_output {
            scan.strays.push(path);
        }
    }
}
