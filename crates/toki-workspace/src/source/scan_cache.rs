//! Moves the scan of a large source out of a run's time, into the worker's idle time.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::Result;

use super::{record::SourceRecord, scan::Scan, watcher::Watcher};

/// A scan that was taken while the workspace was idle, and the watcher that says whether it holds.
#[derive(Default)]
pub(crate) struct ScanCache {
    watcher: Option<Watcher>,
    scan: Option<Scan>,
}

impl ScanCache {
    /// Scans an idle workspace, unless that is done or its folders cannot be watched.
    pub(crate) fn fill(&mut self, base: &Path, record: &SourceRecord) {
        if self.scan.is_some() {
            return;
        }
        if self.written_paths().is_none() {
            self.watcher = Watcher::start(base, record);
        }
        if self.watcher.is_some() {
            self.scan = Scan::of_all(base, record).ok();
        }
    }

    /// Returns all that has happened to the files since the last preparation.
    pub(crate) fn scan_before_run(&mut self, base: &Path, record: &SourceRecord) -> Result<Scan> {
        let is_quiet = self.written_paths().is_some_and(|paths| paths.is_empty());
        match self.scan.take().filter(|_| is_quiet) {
            Some(scan) => Ok(scan),
            None => Scan::of_all(base, record),
        }
    }

    /// Notes that the files are as recorded. The watcher stops if the folders may have changed.
    pub(crate) fn begin_run(&mut self, has_other_folders: bool) {
        self.watcher.take_if(|_| has_other_folders);
        self.written_paths();
    }

    /// Returns what the run wrote, to tell its user. A write through a hard link may be missing.
    pub(crate) fn scan_after_run(&mut self, base: &Path, record: &SourceRecord) -> Result<Scan> {
        let is_folder = |path: &PathBuf| record.folders.contains(path.as_path());
        match self.written_paths().filter(|paths| !paths.iter().any(is_folder)) {
            Some(paths) => Scan::of_paths(base, record, paths),
            None => Scan::of_all(base, record),
        }
    }

    /// Returns about how many bytes the source takes, and the paths of all else in the base, if the
    /// cache is filled.
    pub(crate) fn extent(&self, base: &Path, record: &SourceRecord) -> Option<(u64, Vec<PathBuf>)> {
        const BLOCK: u64 = 4096;
        let files = record.files.values().map(|file| file.stamp.size.next_multiple_of(BLOCK));
        let left = self.scan.as_ref().map(|scan| scan.strays.iter().chain(&scan.modified))?;
        let folders = record.outputs.keys().chain(&record.metadata.folders).map(|path| &**path);
        let rest = folders.chain(left.map(PathBuf::as_path)).map(|path| base.join(path));
        Some((files.sum::<u64>() + BLOCK * record.folders.len() as u64, rest.collect()))
    }

    fn written_paths(&mut self) -> Option<BTreeSet<PathBuf>> {
        let paths = self.watcher.as_ref()?.written_paths();
        self.watcher.take_if(|_| paths.is_none());
        paths
    }
}
