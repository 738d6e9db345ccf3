//! Runs a unit's program, and collects the paths in the workspace that it uses.

use std::{
    env, fs, mem,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use foldhash::HashMap;
use toki_cargo::is_profile;
use toki_contain::{PathEvent, PathUse, Preload, Resolver};
use toki_model::{IoContext, Result};
use walkdir::WalkDir;

use super::{
    settings::{HookFolder, HookSettings, RESPONDER},
    side_outputs::UnitName,
    trace::{ASSEMBLY_GAP, Access, Compilation, Trace, UsedPath},
};
use crate::{
    files::FileState,
    output::{PROFILE_FOLDERS, is_cargo_state},
};

/// The paths that one unit has used so far.
pub(super) struct Recorder<'a> {
    settings: &'a HookSettings,
    unit: &'a UnitName,
    /// The unit's output folder, as an absolute path.
    out_dir: PathBuf,
    /// The `OUT_DIR` of a compilation's package, in which a macro may keep files.
    script_output: Option<PathBuf>,
    /// The folders in which rustc writes what Cargo asked for, as absolute paths.
    product_folders: Vec<PathBuf>,
    resolver: Resolver,
    /// The access to each resolved path, and whether it was written.
    used: HashMap<PathBuf, (Access, bool)>,
    /// The paths that something was moved to.
    renamed_to: Vec<PathBuf>,
    /// Why some paths may be missing.
    gap: Option<String>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        settings: &'a HookSettings,
        unit: &'a UnitName,
        product_folders: Vec<PathBuf>,
    ) -> Self {
        let (resolver, used, renamed_to) = Default::default();
        let out_dir = settings.base.join(&*unit.out_dir);
        let script_output = env::var_os("OUT_DIR").map(PathBuf::from).filter(|it| *it != out_dir);
        Self {
            settings,
            unit,
            out_dir,
            script_output,
            product_folders,
            resolver,
            used,
            renamed_to,
            gap: None,
        }
    }

    /// Runs a program that may use any path, and traces it where that is possible.
    pub(super) fn run(
        &mut self,
        mut command: Command,
        hooks: &HookFolder,
        preload: Option<&Preload>,
    ) -> Result<ExitStatus> {
        let program = PathBuf::from(command.get_program());
        self.gap.clone_from(&self.settings.cannot_trace);
        if self.gap.is_some() {
            return command.status().at("run", &program);
        }
        let responder = hooks.program(RESPONDER);
        let traced = toki_contain::trace(command, &responder, preload, |event| self.note(&event));
        let traced = traced.at("run", &program)?;
        self.gap = traced.gap;
        Ok(traced.status)
    }

    /// Adds an absolute path that the unit is known to have used.
    pub(super) fn add(&mut self, path: &Path, access: Access) {
        let path = self.resolve(path, true);
        self.insert(path, access, false);
    }

    /// Returns the trace of a unit that has ended.
    pub(super) fn into_trace(mut self, compilation: Option<Compilation>) -> Trace {
        let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
        let paths = self.used_paths();
        let is_untraced_assembly =
            compilation.as_ref().is_some_and(|it| it.is_plain && it.has_assembly_includes);
        let gap = self.gap.or_else(|| is_untraced_assembly.then(|| ASSEMBLY_GAP.to_owned()));
        Trace { package, unit: self.unit.clone(), compilation, paths, gap }
    }

    /// Returns the used paths, each with what is there now.
    fn used_paths(&mut self) -> Vec<UsedPath> {
        for path in mem::take(&mut self.resolver.passed) {
            self.insert(path, Access::Lookup, false);
        }
        // The entries of a listed folder show whether the unit saw something that is not source.
        let listed = (self.used.iter()).filter(|(folder, (access, _))| {
            *access == Access::List && self.settings.below_output(folder).is_none()
        });
        let entries = listed.flat_map(|(folder, _)| fs::read_dir(folder)).flatten().flatten();
        for path in entries.map(|entry| entry.path()).collect::<Vec<_>>() {
            self.insert(path, Access::Entry, false);
        }
        for path in mem::take(&mut self.renamed_to) {
            for entry in WalkDir::new(path).follow_root_links(false).into_iter().flatten() {
                self.insert(entry.into_path(), Access::Read, true);
            }
        }
        let used = mem::take(&mut self.used).into_iter();
        used.filter_map(|(path, (access, is_written))| {
            let state = FileState::at(&path);
            // Cargo's folders come and go with what is built.
            let is_cargos = || self.out_dir.starts_with(&path) || is_profile(&path);
            let is_relevant = match state {
                _ if self.settings.below_output(&path).is_none() => true,
                FileState::Absent => !is_written,
                FileState::Folder => is_written || access == Access::List || !is_cargos(),
                FileState::File(_) => true,
            };
            let path = path.strip_prefix(&*self.settings.base).ok()?.into();
            is_relevant.then_some(UsedPath { path, access, is_written, state })
        })
        .collect()
    }

    /// Whether an event is about one of rustc's products, or a folder above them. Most of a
    /// compilation's are, so this compares bytes and resolves nothing.
    fn is_routine(&self, event: &PathEvent) -> bool {
        let path = event.path.as_os_str().as_encoded_bytes();
        let is_child =
            |rest: &[u8]| rest.starts_with(b"/") && !rest.windows(3).any(|it| it == b"/..");
        self.product_folders.iter().map(|it| it.as_os_str().as_encoded_bytes()).any(|folder| {
            path.strip_prefix(folder).is_some_and(is_child)
                || event.usage == PathUse::Lookup && folder.strip_prefix(path).is_some_and(is_child)
        })
    }

    fn note(&mut self, event: &PathEvent) {
        if self.is_routine(event) {
            return;
        }
        let path = self.resolve(&event.path, event.follows_link);
        let (access, is_written) = match event.usage {
            PathUse::Lookup => (Access::Lookup, false),
            PathUse::Read => (Access::Read, false),
            PathUse::List => (Access::List, false),
            PathUse::Create if fs::symlink_metadata(&path).is_ok() => (Access::Lookup, false),
            PathUse::Create | PathUse::Write | PathUse::RenameTo => (Access::Read, true),
        };
        if is_written && !event.follows_link {
            self.resolver.forget();
        }
        if event.usage == PathUse::RenameTo && self.is_wanted(&path, true) {
            self.renamed_to.push(path.clone());
        }
        self.insert(path, access, is_written);
    }

    /// Resolves a path. A command with the fixed path can still use the real one, which counts alike.
    fn resolve(&mut self, path: &Path, follows_link: bool) -> PathBuf {
        let HookSettings { base, real_base, .. } = self.settings;
        match path.strip_prefix(&**real_base) {
            Ok(rest) if base != real_base => self.resolver.resolve(&base.join(rest), follows_link),
            _ => self.resolver.resolve(path, follows_link),
        }
    }

    fn insert(&mut self, path: PathBuf, access: Access, is_written: bool) {
        if self.is_wanted(&path, is_written) {
            let known = self.used.entry(path).or_insert((access, is_written));
            *known = (known.0.max(access), known.1 || is_written);
        }
    }

    /// Whether a path is in the workspace, and is not one that Cargo keeps track of itself.
    fn is_wanted(&self, path: &Path, is_written: bool) -> bool {
        let Some(below) = self.settings.below_output(path) else {
            return path.starts_with(&*self.settings.base);
        };
        if path.file_name().is_some_and(is_cargo_state) {
            return false;
        }
        if is_written {
            let mut own = self.product_folders.iter().chain([&self.out_dir]);
            return !own.any(|folder| path.starts_with(folder));
        }
        self.script_output.as_ref().is_some_and(|folder| path.starts_with(folder))
            || !below
                .iter()
                .skip(1)
                .any(|name| PROFILE_FOLDERS.iter().any(|folder| name == *folder))
    }
}
