//! Compares a workspace's files with its record, by their metadata alone.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    io::ErrorKind,
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_model::{IoContext, Problem, Result};

use crate::{
    disk, os, reads,
    record::{Record, Stamp},
};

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
        let usual = fs::metadata(base.parent().unwrap_or(base)).at("inspect", base)?;
        let mut walk = Walk { base, record, usual, found: Vec::new(), survey: Self::default() };
        let top = fs::symlink_metadata(base).at("inspect", base)?;
        if !top.is_dir() {
            return Err(Problem::io("list", base, &ErrorKind::NotADirectory.into()));
        }
        walk.visit(PathBuf::new(), &top)?;

        let Walk { found, mut survey, .. } = walk;
        if found.len() < record.files.len() + record.folders.len() {
            let found: HashSet<_> = found.into_iter().collect();
            let all = record.files.keys().chain(&record.folders).map(|place| &**place);
            survey.missing = all.filter(|path| !found.contains(path)).map(Path::to_owned).collect();
        }
        Ok(survey)
    }

    pub(crate) fn is_undisturbed(&self) -> bool {
        self.touched.is_empty() && self.missing.is_empty() && self.strays.is_empty()
    }
}

struct Walk<'a> {
    base: &'a Path,
    record: &'a Record,
    /// A folder that no command works in, and so has the permissions of a new one.
    usual: Metadata,
    found: Vec<&'a Path>,
    survey: Survey,
}

impl Walk<'_> {
    fn visit(&mut self, path: PathBuf, metadata: &Metadata) -> Result<()> {
        let record = self.record;
        if metadata.is_dir() {
            if let Some(place) = record.folders.get(path.as_path()) {
                self.found.push(place);
                return self.enter(&path, metadata);
            }
            if record.outputs.contains_key(path.as_path()) {
                return Ok(());
            }
            if record.leads_to_output(&path) || path.as_os_str().is_empty() {
                return self.enter(&path, metadata);
            }
        } else if let Some((place, file)) = record.files.get_key_value(path.as_path()) {
            self.found.push(place);
            if Stamp::of(metadata) != file.stamp {
                self.survey.touched.push(path.clone());
            }
            self.survey.read.extend(reads::mark(metadata).map(|time| (path, time)));
            return Ok(());
        }
        let is_history = record.history.folders.iter().any(|folder| **folder == path);
        let is_output = path.ancestors().skip(1).any(|above| record.outputs.contains_key(above));
        if !is_history && !is_output {
            self.survey.strays.push(path);
        }
        Ok(())
    }

    fn enter(&mut self, folder: &Path, metadata: &Metadata) -> Result<()> {
        let absolute = self.base.join(folder);
        if os::mode(metadata) != os::mode(&self.usual) {
            fs::set_permissions(&absolute, self.usual.permissions()).at("unlock", &absolute)?;
        }
        for child in disk::children(&absolute)? {
            let metadata = child.metadata().at("inspect a file in", &absolute)?;
            self.visit(folder.join(child.file_name()), &metadata)?;
        }
        Ok(())
    }
}
