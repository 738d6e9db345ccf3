//! One suite as Cargo asked for it to be run.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    path::PathBuf,
    process::Command,
};

use serde::{Deserialize, Serialize};

use super::Context;
use crate::{
    libtest::{Arguments, run_options},
    setup::unit_hash,
};

/// A suite, with the command line that plain Cargo would have run for it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Suite {
    pub(super) name: String,
    pub(super) harness: Harness,
    /// Whether it matches `plain-suites`.
    pub(super) is_plain: bool,
    /// Whether it matches `serial-suites`.
    pub(super) is_serial: bool,
    /// The options with which Cargo runs only this suite.
    pub(super) cargo_options: String,
    /// The program of the user's own runner, if there is one.
    pub(super) runner: Option<String>,
    pub(super) program: PathBuf,
    /// The arguments that are not the harness's: the runner's with the test binary, or rustdoc's.
    pub(super) leading_args: Vec<OsString>,
    /// The harness's arguments.
    pub(super) args: Vec<OsString>,
}

/// The code that runs a suite's tests.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Harness {
    /// libtest, in a test binary.
    Libtest { executable: PathBuf },
    /// The `main` of a target with `harness = false`.
    Own { executable: PathBuf, target: String },
    /// libtest, in rustdoc.
    Rustdoc {
        /// Whether the command line is too long for the system, and goes in a file.
        needs_argument_file: bool,
    },
}

impl Suite {
    /// Returns the test binary; none for doctests.
    pub(super) fn executable(&self) -> Option<&PathBuf> {
        match &self.harness {
            Harness::Libtest { executable } | Harness::Own { executable, .. } => Some(executable),
            Harness::Rustdoc { .. } => None,
        }
    }

    pub(super) fn arguments(&self) -> Arguments {
        Arguments::parse(self.args.iter().map(|arg| arg.to_string_lossy()))
    }

    /// Returns the words that describe how it was built and is started.
    pub(super) fn start(&self) -> Vec<String> {
        let text = |word: &OsString| word.to_string_lossy().into_owned();
        let mut words = Vec::from_iter(self.runner.clone());
        match self.executable() {
            Some(executable) => {
                words.extend(self.leading_args.iter().filter(|it| *it != executable).map(text));
                words.push(unit_hash(executable));
            }
            None => {
                let libraries =
                    self.leading_args.array_windows().filter(|[it, _]| it == "--extern");
                words.extend(libraries.map(|[_, library]| unit_hash(library.as_ref())));
            }
        }
        words.extend(run_options(&self.args).iter().map(text));
        // With one thread, libtest runs the tests in order.
        words.extend((self.arguments().schedule().threads == 1).then(|| "serial".to_owned()));
        words
    }

    /// Returns the target's name, if it has `harness = false`.
    pub(super) fn own_harness(&self) -> Option<&str> {
        match &self.harness {
            Harness::Own { target, .. } => Some(target),
            Harness::Libtest { .. } | Harness::Rustdoc { .. } => None,
        }
    }

    /// Returns a command that gives the harness Toki's `options` and then `args`, which may
    /// include `--`.
    pub(super) fn command(
        &self,
        context: &Context<'_>,
        options: &[&OsStr],
        args: &[OsString],
    ) -> io::Result<Command> {
        let mut words = Vec::from_iter(self.leading_args.iter().map(OsString::as_os_str));
        for arg in options.iter().copied().chain(args.iter().map(OsString::as_os_str)) {
            if matches!(self.harness, Harness::Rustdoc { .. }) {
                words.push("--test-args".as_ref());
            }
            words.push(arg);
        }
        let mut command = context.test_command(&self.program);
        if matches!(self.harness, Harness::Rustdoc { needs_argument_file: true }) {
            let file = context.own_file("args");
            fs::write(&file, words.join(OsStr::new("\n")).as_encoded_bytes())?;
            command.arg([OsStr::new("@"), file.as_ref()].join(OsStr::new("")));
        } else {
            command.args(words);
        }
        Ok(command)
    }
}
