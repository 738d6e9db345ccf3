//! Collects the paths that a suite uses, each with what was there before the suite touched it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, mem,
    path::{Path, PathBuf},
};

use toki_contain::{PathEvent, PathUse, Resolver, is_port_unused};
use toki_model::{Digest, PathAccess, ReadSet};

use super::states::States;
use crate::hook::ChangedSettings;

/// The folders whose files are the running system's state.
const SYSTEM_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// The folder among those that holds ordinary files.
const SHARED_MEMORY: &str = "/dev/shm";
/// The most paths in a read set. Every run with `--changed` downloads all of its project's sets.
const MAX_PATHS: usize = 10_000;

/// The paths that one suite has used so far. Each is noted while the call that uses it is stopped.
pub(super) struct Recorder<'a> {
    states: &'a States,
    settings: &'a ChangedSettings,
    hooks_folder: &'a Path,
    resolver: Resolver,
    read: BTreeMap<PathBuf, (PathAccess, Digest)>,
    /// The paths at which there was nothing until the suite wrote there. All below them is its own.
    created: BTreeSet<PathBuf>,
    /// The other paths that it wrote.
    overwritten: BTreeSet<PathBuf>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        states: &'a States,
        settings: &'a ChangedSettings,
        hooks_folder: &'a Path,
    ) -> Self {
        let (resolver, read, created, overwritten) = Default::default();
        Self { states, settings, hooks_folder, resolver, read, created, overwritten }
    }

    pub(super) fn note(&mut self, event: &PathEvent) {
        if event.path.starts_with(self.hooks_folder) {
            return;
        }
        let path = self.resolver.resolve(&event.path, event.follows_link);
        for link in mem::take(&mut self.resolver.passed) {
            self.note_read(link, PathAccess::Lookup);
        }
        match event.usage {
            PathUse::Lookup => self.note_read(path, PathAccess::Lookup),
            PathUse::Read => self.note_read(path, PathAccess::Read),
            PathUse::List => self.note_read(path, PathAccess::List),
            PathUse::Create if exists(&path) => self.note_read(path, PathAccess::Lookup),
            PathUse::Create | PathUse::Write | PathUse::RenameTo => {
                self.note_write(path);
                // A link may have been made, moved or removed.
                if !event.follows_link {
                    self.resolver.forget();
                }
            }
        }
    }

    fn note_read(&mut self, path: PathBuf, access: PathAccess) {
        if self.is_input(&path) && self.read.get(&path).is_none_or(|(known, _)| *known < access) {
            let state = self.states.at(&path, access);
            self.read.insert(path, (access, state));
        }
    }

    fn note_write(&mut self, path: PathBuf) {
        if !self.is_input(&path) {
            return;
        }
        // Creating a file fails without its folder.
        if let Some(folder) = path.parent() {
            self.note_read(folder.to_owned(), PathAccess::Lookup);
        }
        self.note_read(path.clone(), PathAccess::Read);
        if self.overwritten.contains(&path) || exists(&path) {
            self.overwritten.insert(path);
        } else {
            self.created.insert(path);
        }
    }

    /// Whether a path is neither the system's state nor something that the suite made.
    fn is_input(&self, path: &Path) -> bool {
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        (!is_system || path.starts_with(SHARED_MEMORY))
            && !path.ancestors().any(|folder| self.created.contains(folder))
    }

    /// Returns what the suite read, or why it must always run: leaving out a suite that changes
    /// files would be noticed by the user, or by the suites after it.
    pub(super) fn finish(self, unused_ports: BTreeSet<u16>) -> Result<ReadSet, String> {
        // What is inside a folder that was moved away and back has been read under other names.
        let is_changed = |path: &&PathBuf| {
            let is_same = |(access, state): &(_, _)| self.states.at(path, *access) == *state;
            path.is_dir() || !self.read.get(*path).is_some_and(is_same)
        };
        let left = self.created.iter().find(|path| exists(path));
        if let Some(path) = left.or_else(|| self.overwritten.iter().find(is_changed)) {
            return Err(format!("it changed {}", self.settings.shown(path)));
        }
        if let Some(port) = unused_ports.iter().find(|port| !is_port_unused(**port)) {
            return Err(format!("it reached the port {port}, which another program has opened"));
        }
        if self.read.len() > MAX_PATHS {
            return Err(format!("it used more than {MAX_PATHS} paths"));
        }
        let as_text = |(path, state): (PathBuf, _)| match path.to_str() {
            Some(text) => Ok((text.to_owned(), state)),
            None => Err(format!("it used {path:?}, whose name is not Unicode")),
        };
        let paths = self.read.into_iter().map(as_text).collect::<Result<_, _>>()?;
        Ok(ReadSet { version: ReadSet::VERSION, paths, unused_ports })
    }
}

fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}
