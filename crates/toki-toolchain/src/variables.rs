//! The environment in which tools are looked for and run.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

#[derive(Clone, Copy)]
pub(crate) struct Variables<'a>(pub(crate) &'a [(OsString, OsString)]);

impl<'a> Variables<'a> {
    /// The last value given, unless it is empty.
    pub(crate) fn get(self, name: &str) -> Option<&'a OsStr> {
        let is = |key: &OsStr| key == name || cfg!(windows) && key.eq_ignore_ascii_case(name);
        let (_, value) = self.0.iter().rfind(|(key, _)| is(key))?;
        Some(value.as_os_str()).filter(|value| !value.is_empty())
    }

    /// Without its relative folders, which lie in the source.
    pub(crate) fn path(self) -> Vec<PathBuf> {
        let folders = self.get("PATH").into_iter().flat_map(env::split_paths);
        folders.filter(|folder| folder.is_absolute()).collect()
    }

    /// The folder that the variable `name` gives, or else `default` in the user's home.
    pub(crate) fn home(self, name: &str, default: &str) -> Option<PathBuf> {
        let user = self.get(if cfg!(windows) { "USERPROFILE" } else { "HOME" });
        self.get(name).map(PathBuf::from).or_else(|| Some(Path::new(user?).join(default)))
    }

    /// It starts at the file system's root, away from any project's toolchain file.
    pub(crate) fn command(self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.0.iter().cloned()).env("RUSTUP_AUTO_INSTALL", "0");
        command.current_dir(program.ancestors().last().unwrap_or(program)).stdin(Stdio::null());
        command
    }
}

/// The file that the program `name` has in `folder`.
pub(crate) fn executable(folder: &Path, name: &str) -> PathBuf {
    let suffix = env::consts::EXE_SUFFIX;
    folder.join(format!("{}{suffix}", name.strip_suffix(suffix).unwrap_or(name)))
}
