//! Builds the commands that a hook starts, in the environment that plain Cargo would give them.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use super::{Settings, Tag};
use crate::journal::Journal;

/// The exit code of a Cargo or a libtest that has failed.
pub(super) const CARGO_FAILURE: u8 = 101;

/// What a hook knows of its run.
pub(super) struct Context<'a> {
    pub(super) settings: Settings,
    pub(super) journal: Journal,
    pub(super) folder: &'a Path,
}

impl Context<'_> {
    /// A program in the environment that plain Cargo would have given it.
    pub(super) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        set_variables(&mut command, &self.settings.restored);
        command
    }

    /// Returns a command for a program that runs tests, which gets the tests' variables too.
    pub(super) fn test_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.command(program);
        command.envs(self.settings.test_variables.iter());
        command
    }

    /// Whether a build script started this hook. Only those have all of these variables.
    pub(super) fn is_in_build_script(&self) -> bool {
        ["NUM_JOBS", "CARGO_CFG_TARGET_OS", "CARGO_ENCODED_RUSTFLAGS"]
            .iter()
            .all(|name| env::var_os(name).is_some())
    }

    /// Tells the collector what became of the suite that Cargo has just named.
    pub(super) fn tag(&self, tag: Tag) {
        if self.settings.tags_suites {
            _ = io::stderr().write_all(&tag.bytes(self.folder));
        }
    }

    /// A path in the hooks' folder that no other running hook uses.
    pub(super) fn own_file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", std::process::id()))
    }
}

/// What a runner is asked to start.
pub(super) struct TestBinary<'a> {
    pub(super) context: &'a Context<'a>,
    /// The user's own runner and its arguments, if there is one.
    pub(super) runner: &'a [String],
    pub(super) executable: &'a Path,
    pub(super) args: &'a [OsString],
}

impl TestBinary<'_> {
    /// Returns the command that Cargo would have run.
    pub(super) fn command(&self) -> Command {
        let mut words = self.runner.iter().map(Path::new).chain([self.executable]);
        let mut command = self.context.test_command(words.next().unwrap_or(self.executable));
        command.args(words).args(self.args);
        command
    }
}

/// Sets each of these variables for a command, or removes it if it has no value.
pub(super) fn set_variables(
    command: &mut Command,
    variables: &[(String, Option<impl AsRef<OsStr>>)],
) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// Runs a program to its end, and names it if it cannot start.
pub(super) fn status(mut command: Command) -> io::Result<ExitStatus> {
    command.status().map_err(|error| cannot_start(&command, &error))
}

pub(super) fn cannot_start(command: &Command, error: &io::Error) -> io::Error {
    let program = command.get_program().display();
    io::Error::new(error.kind(), format!("could not execute `{program}`: {error}"))
}
