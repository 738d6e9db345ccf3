//! Describes the command whose evidence is collected.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
};

use globset::{Glob, GlobSet};
use toki_cargo::Invocation;
use toki_contain::Mount;
use toki_model::{Code, Digest, Environment, Problem, Result, Selection, Stream, SuiteHistory};

use crate::ShardPlan;

/// A command that is about to start. Every path is absolute and real, except in `environment`.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The command, resolved against the folder in which it starts.
    pub invocation: &'a Invocation,
    /// The repository's root.
    pub root: &'a Path,
    /// The folder that holds the repository, and the path dependencies that were sent with it.
    pub source_folder: &'a Path,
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
    /// How the suites run, and which may be left out.
    pub suites: &'a SuitePlan,
    /// An empty folder for this attempt, which the caller removes afterwards.
    pub scratch: &'a Path,
    /// A lasting folder for what is learnt about toolchains and files.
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

    /// Whether a suite has a required test, so that none of it may be left out.
    pub(crate) fn requires_test_of(&self, suite: &str) -> bool {
        self.selection.is_some_and(|it| it.tests.iter().any(|test| test.suite == suite))
    }

    /// Returns the path at which the command sees the helper.
    pub(crate) fn seen_helper(&self) -> PathBuf {
        self.mount.map_or_else(|| self.helper.to_owned(), Mount::executable)
    }

    /// Returns the gap for hooks whose files could not be written.
    pub(crate) fn cannot_set_up_hooks(&self, error: &io::Error) -> String {
        format!("cannot set up hooks in {}: {error}", self.scratch.display())
    }

    /// Returns the path at which the command sees `real`.
    pub(crate) fn seen(&self, real: &Path) -> PathBuf {
        self.mount.map_or_else(|| real.to_owned(), |mount| mount.inside(real))
    }
}

/// How the suites of a command run, and which may be left out. By default, all run as Cargo runs them.
#[derive(Default)]
pub struct SuitePlan {
    /// The suites that start exactly as Cargo starts them, from [`suite_globs`].
    pub plain: GlobSet,
    /// Whether the suites run at once.
    pub parallel: bool,
    /// The suites that then never overlap one another.
    pub serial: GlobSet,
    /// Whether the tests that `history` gives as passed are left out.
    pub failed: bool,
    /// If suites are observed, and unchanged ones left out: the digest of the platform and the tools.
    pub changed: Option<Digest>,
    /// Whether the runner goes on after a failure, whatever the command says.
    pub runs_to_the_end: bool,
    /// The command's part in a sharded run, if it has one.
    pub shard: Option<ShardPlan>,
    /// Whether the command is a custom one, which runs with no hooks.
    pub is_custom: bool,
    /// Whether its results are to come from [reports](crate::Collector::add_report).
    pub has_reports: bool,
    /// What earlier runs say of the suites.
    pub history: SuiteHistory,
}

impl SuitePlan {
    /// Returns whether any test may be left out.
    pub(crate) fn leaves_out(&self) -> bool {
        self.failed || self.changed.is_some() || self.shard.is_some()
    }
}

/// Compiles globs of suites' names, in which `*` also matches `/` and `::`.
pub fn suite_globs(globs: impl IntoIterator<Item: AsRef<str>>) -> Result<GlobSet> {
    let globs: Result<Vec<_>, _> = globs.into_iter().map(|glob| Glob::new(glob.as_ref())).collect();
    globs.and_then(GlobSet::new).map_err(|error| {
        let hint = "give a suite's name or a pattern, such as shop::cli or 'shop::*'";
        Problem::new(Code::InvalidRequest, format!("cannot use a glob of suites: {error}"), hint)
    })
}

/// A function that takes the command's output, as the plain command would have printed it.
pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_separators_and_a_bad_glob_is_named() {
        let globs = suite_globs(["shop*", "bank::cli"]).unwrap();
        for suite in ["shop", "shop::bin/shop", "bank::cli"] {
            assert!(globs.is_match(suite), "{suite}");
        }
        assert!(!globs.is_match("bank::cli2"));
        assert!(suite_globs(["shop::["]).unwrap_err().message.contains("'shop::['"));
    }
}
