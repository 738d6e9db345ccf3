//! Describes the command whose evidence is collected.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use toki_cargo::Invocation;
use toki_contain::Mount;
use toki_model::{Environment, Selection, Stream};

/// A command that is about to start. Every path is absolute and real, except in `environment`.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The command, resolved against the folder in which it starts.
    pub invocation: &'a Invocation,
    /// The repository's root.
    pub root: &'a Path,
    /// The mount through which a Cargo command sees `root`, if it has one. The process that enters
    /// it must be the program `helper`.
    pub mount: Option<&'a Mount>,
    /// The command's complete environment. Where rustup is in use, its `RUSTUP_TOOLCHAIN` or the
    /// command's `+toolchain` must name the toolchain: `cache` is not keyed by toolchain files.
    pub environment: &'a [(OsString, OsString)],
    /// The variables that the request declared, `test_variables` among them.
    pub declared: &'a Environment,
    /// The variables that tests get, and that `environment` lacks so that the build does not see them.
    pub test_variables: &'a Environment,
    /// The tests that must run and pass, if the request names any.
    pub selection: Option<&'a Selection>,
    /// An empty folder for this attempt, which the caller removes afterwards.
    pub scratch: &'a Path,
    /// A lasting folder for what is learnt about toolchains.
    pub cache: &'a Path,
    /// An executable whose `main` starts with [`intercept`](crate::intercept).
    pub helper: &'a Path,
    /// Whether the command's stdout will be a terminal.
    pub stdout_is_terminal: bool,
    /// Whether the command's stderr will be a terminal.
    pub stderr_is_terminal: bool,
}

impl Run<'_> {
    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        toki_cargo::variable(self.environment, name)
    }

    /// Returns the path at which the command sees `real`.
    pub(crate) fn seen(&self, real: &Path) -> PathBuf {
        self.mount.map_or_else(|| real.to_owned(), |mount| mount.inside(real))
    }
}

/// A function that takes the command's output, as the plain command would have printed it.
pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);
