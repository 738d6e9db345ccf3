//! Compares a workspace's files with its record, by their metadata alone.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, Metadata},
    io::ErrorKind,
    mem,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread::{self, ScopedJoinHandle},
    time::SystemTime,
};

use toki_model::{IoContext, Problem, Result};

use crate::{
    disk, os, reads,
    record::{Record, Stamp},
};

/// Fewer are listed sooner than a thread starts.
const FOLDERS_PER_THREAD: usize = 64;

/// What has happened to the files since they were prepared. Paths start from the base.
#[derive(Default)]
pub(crate) struct Survey {
    /// Files of the source that were written, replaced or re-moded.
    pub(crate) touched: Vec<PathBuf>,
    /// Files and folders of the source that are gone.
    pub(crate) missing: Vec<PathBuf>,
    /// What is neither source nor output. A folder stands for all that it holds.
    pub(crate) strays: Vec<PathBuf>,
    /// Files of the source that were read, and when.
    pub(crate) read: Vec<(PathBuf, SystemTime)>,
}

impl Survey {
    /// Also gives folders their permissions back, without which they could not be listed.
    pub(crate) fn take(base: &Path, record: &Record) -> Result<Self> {
        let walk = Walk::new(base, record)?;
        let top = fs::symlink_metadata(base).at("inspect", base)?;
        if !top.is_dir() {
            return Err(Problem::io("list", base, &ErrorKind::NotADirectory.into()));
        }
        let mut all = Findings::default();
        walk.sort(PathBuf::new(), top, &mut all);
        let Findings { present, mut survey, .. } = walk.descend(all)?;
        if present.len() < record.files.len() + record.folders.len() {
            let present: HashSet<_> = present.into_iter().collect();
            let all = record.files.keys().chain(&record.folders).map(|place| &**place);
            survey.missing =
                all.filter(|path| !present.contains(path)).map(Path::to_owned).collect();
        }
        Ok(survey)
    }

    /// Looks only at these paths, of which none is a folder of the source.
    pub(crate) fn of_paths(base: &Path, record: &Record, paths: BTreeSet<PathBuf>) -> Result<Self> {
        let (walk, mut all) = (Walk::new(base, record)?, Findings::default());
        for path in paths {
            let found = fs::symlink_metadata(base.join(&path));
            if record.holds(&path) && !found.as_ref().is_ok_and(|it| !it.is_dir()) {
                all.survey.missing.push(path.clone());
            }
            found.into_iter().for_each(|metadata| walk.sort(path.clone(), metadata, &mut all));
        }
        walk.descend(all).map(|all| all.survey)
    }

    pub(crate) fn is_undisturbed(&self) -> bool {
        self.touched.is_empty() && self.missing.is_empty() && self.strays.is_empty()
    }
}

#[derive(Default)]
struct Findings<'a> {
    survey: Survey,
    /// The record's files and folders that were seen.
    present: Vec<&'a Path>,
    /// The folders still to be listed.
    folders: Vec<(PathBuf, Metadata)>,
}

impl Findings<'_> {
    fn absorb(&mut self, other: Self) {
        self.survey.touched.extend(other.survey.touched);
        self.survey.strays.extend(other.survey.strays);
        self.survey.read.extend(other.survey.read);
        self.present.extend(other.present);
        self.folders.extend(other.folders);
    }
}

struct Walk<'a> {
    base: &'a Path,
    record: &'a Record,
    /// A folder that no command works in, and so has the permissions of a new one.
    usual: Metadata,
}

impl<'a> Walk<'a> {
    fn new(base: &'a Path, record: &'a Record) -> Result<Self> {
        let usual = fs::metadata(base.parent().unwrap_or(base)).at("inspect", base)?;
        Ok(Self { base, record, usual })
    }

    /// Lists the folders that are still to be listed, and all below them.
    fn descend(&self, mut all: Findings<'a>) -> Result<Findings<'a>> {
        while !all.folders.is_empty() {
            for part in self.share_out(&mem::take(&mut all.folders)) {
                all.absorb(part?);
            }
        }
        Ok(all)
    }

    /// Lists one level of folders, on several threads if it is large.
    fn share_out(&self, folders: &[(PathBuf, Metadata)]) -> Vec<Result<Findings<'a>>> {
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
            if os::mode(metadata) != os::mode(&self.usual) {
                fs::set_permissions(&absolute, self.usual.permissions()).at("unlock", &absolute)?;
            }
            for child in disk::children(&absolute)? {
                let metadata = child.metadata().at("inspect a file in", &absolute)?;
                self.sort(folder.join(child.file_name()), metadata, &mut findings);
            }
        }
        Ok(findings)
    }

    fn sort(&self, path: PathBuf, metadata: Metadata, findings: &mut Findings<'a>) {
        let (record, Findings { survey, present, folders }) = (self.record, findings);
        if metadata.is_dir() {
            let place = record.folders.get(path.as_path());
            if place.is_none() && record.outputs.contains_key(path.as_path()) {
                return;
            }
            if place.is_some() || record.leads_to_output(&path) || path.as_os_str().is_empty() {
                present.extend(place.map(|place| &**place));
                return folders.push((path, metadata));
            }
        } else if let Some((place, file)) = record.files.get_key_value(path.as_path()) {
            present.push(place);
            if Stamp::of(&metadata) != file.stamp {
                survey.touched.push(path.clone());
            }
            return survey.read.extend(reads::mark(&metadata).map(|time| (path, time)));
        }
        let is_history = record.history.folders.iter().any(|folder| **folder == path);
        let is_output = path.ancestors().skip(1).any(|above| record.outputs.contains_key(above));
        if !is_history && !is_output {
            survey.strays.push(path);
        }
    }
}
