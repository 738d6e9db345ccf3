//! The hooks' folder, and the settings that the worker leaves there for them.

use std::{
    collections::BTreeSet,
    env::consts::EXE_SUFFIX,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, Problem, Result};

use super::side_outputs::SideOutputs;
use crate::files::{StoredPath, storage};

// The launcher knows the first two names too.
pub(super) const RUSTC_HOOK: &str = "toki-rustc";
pub(super) const SCRIPT_HOOK: &str = "toki-script";
/// The program that serves the processes that outlive a traced one.
pub(super) const RESPONDER: &str = "toki-responder";
/// The program of which a copy takes the place of each build script.
pub(super) const LAUNCHER: &str = "launcher";

pub(super) const WRAPPER_VARIABLE: &str = "RUSTC_WRAPPER";

/// The folder that holds a workspace's hooks and their files.
pub(super) struct HookFolder(pub(super) PathBuf);

impl HookFolder {
    pub(super) fn program(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}{EXE_SUFFIX}"))
    }

    /// Returns the links to Toki's own executable.
    pub(super) fn hooks(&self) -> [PathBuf; 3] {
        [RUSTC_HOOK, SCRIPT_HOOK, RESPONDER].map(|name| self.program(name))
    }

    /// Returns whether it has everything without which a build fails. A link may lead somewhere only
    /// as the command sees it, so none is followed.
    pub(super) fn is_complete(&self) -> bool {
        let mut needed =
            self.hooks().into_iter().chain([self.settings(), self.traces(), self.marks()]);
        needed.all(|path| path.symlink_metadata().is_ok())
    }

    pub(super) fn settings(&self) -> PathBuf {
        self.0.join("settings")
    }

    /// Returns the library that spares the tracer most of a compilation's calls.
    pub(super) fn preload(&self) -> PathBuf {
        self.0.join("preload.so")
    }

    pub(super) fn traces(&self) -> PathBuf {
        self.0.join("traces")
    }

    /// Returns the folder of the files that [`HookFolder::macro_free_mark`] names.
    pub(super) fn marks(&self) -> PathBuf {
        self.0.join("macro-free")
    }

    /// Returns the file that exists if no procedural macro can be reached through this crate.
    pub(super) fn macro_free_mark(&self, crate_id: &Path) -> PathBuf {
        self.marks().join(file_name(crate_id))
    }

    /// Returns a folder for the incremental state of a crate that must not reuse any.
    pub(super) fn incremental_state(&self, crate_id: &Path) -> PathBuf {
        self.0.join("incremental").join(file_name(crate_id))
    }
}

fn file_name(crate_id: &Path) -> String {
    Digest::of(crate_id.as_os_str().as_encoded_bytes()).to_string()
}

/// What the hooks need to know about their workspace.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HookSettings {
    /// The workspace's base, as the absolute path at which the command sees it.
    pub(super) base: StoredPath,
    pub(super) real_base: StoredPath,
    /// The output folders, relative to the base. Units that are built elsewhere are left alone.
    pub(super) outputs: Vec<StoredPath>,
    /// Why nothing can be traced; none if tracing works.
    pub(super) cannot_trace: Option<String>,
    /// The ids of the crates whose assembly may include files.
    pub(super) assembly_crates: BTreeSet<StoredPath>,
    /// The user's own wrapper of rustc.
    pub(super) wrapper: Option<StoredPath>,
    /// The user's own value of `RUSTC_WRAPPER`.
    pub(super) wrapper_variable: Option<OsString>,
    pub(super) side_outputs: Vec<SideOutputs>,
}

impl HookSettings {
    pub(super) fn load(folder: &HookFolder) -> Result<Self> {
        let path = folder.settings();
        storage::load(&path)
            .ok_or_else(|| Problem::internal(format!("{} is missing or damaged", path.display())))
    }

    /// Returns an absolute path relative to the base. One outside it is unchanged.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&*self.base).unwrap_or(path)
    }

    /// Returns the part of an absolute path below the output folder that holds it, if one does.
    pub(super) fn below_output<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let path = path.strip_prefix(&*self.base).ok()?;
        self.outputs.iter().find_map(|output| path.strip_prefix(&**output).ok())
    }
}

/// Gives a command this value of `RUSTC_WRAPPER`, in place of the hook's path.
pub(super) fn set_wrapper_variable(command: &mut Command, value: Option<&OsStr>) {
    match value {
        Some(value) => command.env(WRAPPER_VARIABLE, value),
        None => command.env_remove(WRAPPER_VARIABLE),
    };
}
