//! The environment in which tools are searched for and run.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// A borrowed list of environment variables, in which later entries override earlier ones.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a>(pub(crate) &'a [(OsString, OsString)]);

impl<'a> Environment<'a> {
    /// Returns a variable's value. An empty value counts as unset.
    pub(crate) fn get(self, name: &str) -> Option<&'a OsStr> {
        toki_cargo::variable(self.0, name).filter(|value| !value.is_empty())
    }

    /// Returns the absolute folders of the `PATH`. Relative ones would point into the source.
    pub(crate) fn path(self) -> Vec<PathBuf> {
        let folders = self.get("PATH").into_iter().flat_map(env::split_paths);
        folders.filter(|folder| folder.is_absolute()).collect()
    }

    /// Finds `program` in the folders of [`Environment::path`].
    pub(crate) fn which(self, program: &str) -> Option<PathBuf> {
        let path = env::join_paths(self.path()).ok().filter(|path| !path.is_empty());
        which::which_in(executable(Path::new(""), program), path, ".").ok()
    }

    /// Returns the folder in the variable `name`, or else the folder `default` in the user's home.
    pub(crate) fn home(self, name: &str, default: &str) -> Option<PathBuf> {
        toki_cargo::tool_home(self.0, name, default)
    }

    /// Returns a command with only these variables. It runs in the file system's root, so that no
    /// project's toolchain file applies.
    pub(crate) fn command(self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.0.iter().cloned()).env("RUSTUP_AUTO_INSTALL", "0");
        command.current_dir(program.ancestors().last().unwrap_or(program)).stdin(Stdio::null());
        command
    }
}

/// Returns the path of the program `name` in `folder`, with `.exe` on Windows.
pub(crate) fn executable(folder: &Path, name: &str) -> PathBuf {
    let suffix = env::consts::EXE_SUFFIX;
    folder.join(format!("{}{suffix}", name.strip_suffix(suffix).unwrap_or(name)))
}
