//! Decides which packages' output can no longer be trusted, and says why.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    time::SystemTime,
};

use memchr::memmem;
use toki_cargo::Unit;
use toki_model::Result;

use crate::{
    activity::Activity,
    disk,
    listing::shown,
    packages::{Packages, Role},
    placing::{Change, How},
    record::{Askers, Readers, Record},
};

/// What a program that can learn the commit must contain: it names Git's files,
const NAMES_OF_GITS: [&str; 2] = ["HEAD", ".git"];
/// or it starts another program. The linker drops the standard library's code for that from those that
/// never do. The message is from that code, and outlasts stripping; with a dynamically linked standard
/// library there is no telling.
const MEANS_TO_START_GIT: [&str; 5] =
    ["execvp", "popen", "CreateProcess", "nul byte found in provided data", "libstd-"];

pub(crate) struct Invalidation<'a> {
    /// The repository's root, from the base.
    root: &'a Path,
    units: &'a [Unit],
    built: BTreeSet<&'a str>,
    /// Each package to redo, and the first cause found for it.
    packages: BTreeMap<String, String>,
    /// The first cause that reaches every local package.
    everything: Option<String>,
}

impl<'a> Invalidation<'a> {
    pub(crate) fn new(root: &'a Path, units: &'a [Unit]) -> Self {
        let built = units.iter().map(Unit::package).collect();
        Self { root, units, built, packages: BTreeMap::new(), everything: None }
    }

    pub(crate) fn package(&mut self, name: &str, cause: &str) {
        if self.built.contains(name) && !self.packages.contains_key(name) {
            self.packages.insert(name.to_owned(), cause.to_owned());
        }
    }

    /// The source changed. `packages` are those before and after.
    pub(crate) fn changes(&mut self, changes: &[Change], packages: [&Packages; 2]) {
        // A new workspace has every file to add, and nothing to lose.
        if !self.units.is_empty() {
            changes.iter().for_each(|change| self.change(change, packages));
        }
        self.reach(packages[0]);
    }

    fn change(&mut self, change: &Change, packages: [&Packages; 2]) {
        let Change { path, how, readers } = change;
        let verb = match how {
            How::Added => "was added",
            How::Removed => "was removed",
            How::Edited | How::Reshaped => "changed",
        };
        let cause = &format!("{} {verb}", shown(path, self.root));
        let vendored: Vec<_> = (packages.iter().flat_map(|packages| packages.around(path)))
            .filter(|package| package.is_vendored)
            .collect();
        if !vendored.is_empty() {
            return vendored.iter().for_each(|package| self.package(&package.name, cause));
        }
        match readers {
            Readers::Known(readers) => readers.iter().for_each(|name| self.package(name, cause)),
            Readers::Unknown => self.everything(cause),
        }
        let folder = path.parent().unwrap_or(path);
        match (Role::of(path), how) {
            (_, How::Reshaped) => self.everything(cause),
            // Members inherit from the root's manifest.
            (Role::Manifest, _) if packages.iter().any(|all| all.is_workspace_root(folder)) => {
                self.everything(cause);
            }
            (Role::Lock, _) => self.scripts(packages[1], cause),
            (Role::Manifest, _) | (Role::Rust, How::Added | How::Removed) => {
                packages.iter().for_each(|packages| self.holder(packages, path, cause));
            }
            // Cargo knows whether rustc read it, and `readers` whether anything else did.
            (_, How::Edited) => {}
            // Listing a folder or asking whether a file exists leaves no trace.
            (_, How::Added | How::Removed) => self.everything(cause),
        }
    }

    /// The commit, its tags or the tree's cleanness changed.
    pub(crate) fn commit(&mut self, record: &Record) {
        let cause = "the commit or its uncommitted state changed";
        let is_local = |unit: &&Unit| record.packages.is_local(unit.package());
        let signs = match record.history.askers {
            Askers::Nobody => return,
            Askers::Anybody if !self.units.iter().all(|unit| is_local(&unit)) => {
                return self.everything(cause);
            }
            Askers::Direct => NAMES_OF_GITS.to_vec(),
            Askers::Local | Askers::Anybody => [&NAMES_OF_GITS[..], &MEANS_TO_START_GIT].concat(),
        };
        // Only the first to ask leaves a mark, and that is often Cargo itself.
        let macros: BTreeSet<_> = (record.packages.iter())
            .filter_map(|(_, package)| package.is_macro.then_some(package.name.as_str()))
            .collect();
        for unit in self.units.iter().filter(is_local) {
            let library = || macros.contains(unit.package()).then(|| unit.macro_library())?;
            if unit.script_program().or_else(library).is_some_and(|code| holds_any(&code, &signs)) {
                self.package(unit.package(), cause);
            }
        }
    }

    /// The last run wrote to `path` at these `times`, and that is being undone. A build that did
    /// it must do it again. What a test did after all building was over concerns no package.
    pub(crate) fn undone(
        &mut self,
        path: &Path,
        times: &[SystemTime],
        activity: &Activity,
        record: &Record,
    ) {
        let cause = &format!("the last run wrote {}", shown(path, self.root));
        activity.writers(times, &record.packages).for_each(|name| self.package(name, cause));
        if record.outputs.keys().any(|output| path.starts_with(&**output)) {
            return;
        }
        let Some(holder) = record.packages.holder(path, &self.built) else { return };
        // A file of the source shows only its last write, and a deleted one none.
        let may_be_scripts =
            record.holds(path) && activity.scripts_of(&holder.name).next().is_some();
        if may_be_scripts || times.iter().any(|time| activity.lasted_until(*time)) {
            self.package(&holder.name, cause);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.everything.is_none()
    }

    /// Throws the output away, and returns the reason if there was any.
    pub(crate) fn apply(mut self, record: &mut Record) -> Result<Option<String>> {
        self.reach(&record.packages);
        if self.everything.is_some() {
            record.history.askers = Askers::Nobody;
        }
        for unit in self.units.iter().filter(|unit| self.packages.contains_key(unit.package())) {
            forget(unit)?;
        }
        // What those builds read no longer matters.
        for file in record.files.values_mut() {
            match &mut file.readers {
                Readers::Known(readers) => readers.retain(|name| !self.packages.contains_key(name)),
                Readers::Unknown if self.everything.is_some() => file.readers = Readers::NONE,
                Readers::Unknown => {}
            }
        }
        Ok(self.reason())
    }

    fn reason(&self) -> Option<String> {
        let (name, cause) = self.packages.first_key_value()?;
        Some(match (&self.everything, self.packages.len() - 1) {
            (Some(cause), _) => format!("all local packages: {cause}"),
            (None, 0) => format!("{name}: {cause}"),
            (None, others) => format!("{name} and {others} more: {cause}"),
        })
    }

    fn everything(&mut self, cause: &str) {
        self.everything.get_or_insert_with(|| cause.to_owned());
    }

    /// If all local packages are to be redone, names these among them.
    fn reach(&mut self, packages: &Packages) {
        if let Some(cause) = self.everything.clone() {
            packages.local().for_each(|name| self.package(name, &cause));
        }
    }

    fn scripts(&mut self, packages: &Packages, cause: &str) {
        for unit in self.units {
            let name = unit.package();
            if packages.is_local(name)
                && !self.packages.contains_key(name)
                && unit.out_dir().is_some()
            {
                self.package(name, cause);
            }
        }
    }

    fn holder(&mut self, packages: &Packages, path: &Path, cause: &str) {
        match packages.holder(path, &self.built) {
            Some(package) => self.package(&package.name, cause),
            None if packages.around(path).next().is_none() && Role::of(path) == Role::Rust => {
                self.scripts(packages, cause);
            }
            None => {}
        }
    }
}

/// Makes Cargo do this unit again. Its incremental state stays: rustc checks that by content.
pub(crate) fn forget(unit: &Unit) -> Result<()> {
    unit.folders().into_iter().try_for_each(disk::remove)
}

fn holds_any(program: &Path, signs: &[&str]) -> bool {
    let holds = |code: Vec<u8>| signs.iter().any(|it| memmem::find(&code, it.as_bytes()).is_some());
    fs::read(program).map_or(true, holds)
}
