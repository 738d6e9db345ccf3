//! A request's options beyond the fields of the first release. This type can grow.

mod with_options;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_cargo_args::CargoArgs;

pub use self::with_options::WithOptions;
use crate::{
    AllowedBy, ArtifactFilter, Code, Command, CommitPrefix, Environment, MAX_SHARDS, Malformed,
    Member, Operation, Problem, QuarantineEntry, RelativePath, Result, VariableClass,
    WorkspaceMode, inputs::is_absolute,
};

/// The protocol version that introduced `options`.
const FIRST_PROTOCOL_WITH_OPTIONS: u32 = 2;

/// The later options of a request. A coordinator or worker that is too old for one that is set
/// refuses the request with `version_unsupported`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RequestOptions {
    /// The names of the variables in the request's `env` that are for the tests, and are withheld
    /// from the build. A usual test variable, such as `UPDATE_EXPECT`, needs no newer coordinator or
    /// worker: an older one gives it to the whole command.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub runtime_env: BTreeSet<String>,
    /// The ignored paths that a warm workspace keeps between runs, from the repository's root.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub keep: BTreeSet<RelativePath>,
    /// False if the command must see its workspace's real path, and run in no namespace of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_path: Option<bool>,
    /// Globs of the suites that start exactly as Cargo starts them, with no added argument or
    /// descriptor. `*` also matches `/` and `::`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub plain_suites: BTreeSet<String>,
    /// Whether `cargo test` runs its test binaries and doctests at once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parallel: bool,
    /// Globs of the suites that never overlap one another under `parallel` or `shards`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub serial_suites: BTreeSet<String>,
    /// Whether to leave out the tests that passed in the checkout's last run of the same command.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Whether to leave out the suites that were observed to pass with the same inputs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub changed: bool,
    /// The number of workers to spread the tests over, from 2 to 64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<u32>,
    /// Present for a command that Toki does not accept by itself: whose list allows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<AllowedBy>,
    /// Globs of the JUnit reports that such a command writes, which give its verdict.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub junit: BTreeSet<String>,
    /// The project's quarantined tests, which the summary names if they fail. Without
    /// `allowQuarantined`, they need no newer coordinator or worker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quarantine: Vec<QuarantineEntry>,
    /// Whether the exit status is 0 if all that fails is quarantined. The runner then does not stop at
    /// a failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_quarantined: bool,
    /// Whether the run is an experiment, whose results are kept out of test history.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub probe: bool,
    /// The nearest ancestors of the source's commit, nearest first, on which history looks for a
    /// failed test's earlier failures. They need no newer coordinator or worker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<CommitPrefix>,
    /// The request's job in a sharded run. Only the coordinator sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub member: Option<Member>,
}

impl RequestOptions {
    /// Returns whether no option is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns whether these options need to know what earlier runs say of the suites.
    #[doc(hidden)]
    pub fn needs_suite_history(&self) -> bool {
        self.parallel || self.failed || self.changed || self.member.is_some()
    }

    /// Returns whether the request is a sharded run as a whole, which no worker takes.
    #[doc(hidden)]
    pub fn is_group(&self) -> bool {
        self.shards.is_some() && self.member.is_none()
    }

    /// Returns why this command's tests cannot be spread over workers, if they cannot.
    #[doc(hidden)]
    pub fn why_not_shardable(command: &Command) -> Option<String> {
        if !matches!(command.operation(), Ok(Operation::CargoTest | Operation::CargoNextest)) {
            return Some(format!("`{command}` is neither `cargo test` nor `cargo nextest run`"));
        }
        let args = CargoArgs::parse(command.args.clone());
        let given = |options: &[&'static str]| options.iter().copied().find(|it| args.has(it));
        let is_listing = |word: &&String| ["--list", "--help", "-h"].contains(&word.as_str());
        let listing = args.trailing_words().iter().find(is_listing).map(String::as_str);
        if let Some(option) = given(&["--no-run", "--help", "--unit-graph"]).or(listing) {
            return Some(format!("a command with {option} runs no tests"));
        }
        given(&["--partition", "--rerun"]).map(|it| format!("nextest's {it} chooses tests itself"))
    }

    /// Refuses `allowed_by` and `junit` for a command that Toki accepts by itself, whose evidence
    /// they must not replace.
    pub(crate) fn check_custom(&self, command: &Command) -> Result<()> {
        if !command.is_custom() && (self.allowed_by.is_some() || !self.junit.is_empty()) {
            return Err(Problem::new(
                Code::InvalidRequest,
                format!(
                    "Toki judges `{command}` itself, so it takes neither JUnit reports nor `allowedBy`"
                ),
                "leave out --junit; `toki show REQ --junit` prints a run's results as a report",
            ));
        }
        ArtifactFilter { globs: self.junit.iter().cloned().collect(), pull: false }.check()
    }

    /// Refuses `shards` where it cannot apply.
    pub(crate) fn check_shards(&self, command: &Command) -> Result<()> {
        let Some(shards) = self.shards else { return Ok(()) };
        let (message, hint) = if !(2..=MAX_SHARDS).contains(&shards) {
            (format!("a run cannot have {shards} shards"), format!("give from 2 to {MAX_SHARDS}"))
        } else if let Some(why) = Self::why_not_shardable(command) {
            (format!("--shards cannot be used, since {why}"), "leave out --shards".to_owned())
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::InvalidRequest, message, hint))
    }

    /// Returns the oldest protocol version that can carry these options; none if any can.
    ///
    /// A release that adds an option also adds a protocol version, and returns it here.
    #[doc(hidden)]
    pub fn protocol(&self) -> Option<u32> {
        (!self.is_empty()).then_some(FIRST_PROTOCOL_WITH_OPTIONS)
    }

    /// Returns these options without what an older coordinator or worker may go without: the
    /// withholding of the usual test variables, and what only adds notes to the summary.
    #[doc(hidden)]
    pub fn essential(&self) -> Self {
        let mut essential = self.clone();
        essential.runtime_env.retain(|name| !VariableClass::TestOnly.includes(name));
        essential.ancestors.clear();
        if !self.allow_quarantined {
            essential.quarantine.clear();
        }
        essential
    }

    /// Divides the `declared` variables into those that the whole command gets, and those that only
    /// its tests get. Nothing stands between a custom command's builds and its tests.
    #[doc(hidden)]
    pub fn split_variables(&self, declared: &Environment) -> (Environment, Environment) {
        let is_for_tests = |name: &str| {
            self.allowed_by.is_none()
                && self.runtime_env.contains(name)
                && !VariableClass::RunTime.includes(name)
        };
        let (tests, command) =
            declared.0.clone().into_iter().partition(|(name, _)| is_for_tests(name));
        (Environment(command), Environment(tests))
    }

    /// Refuses `failed` and `changed` where they cannot apply.
    pub(crate) fn check_leaving_out(
        &self,
        command: &Command,
        workspace: WorkspaceMode,
    ) -> Result<()> {
        use Operation::{CargoNextest, CargoTest, NodeTest};
        let option = match (self.failed, self.changed) {
            (true, _) => "--failed",
            (_, true) => "--changed",
            _ => return Ok(()),
        };
        let (message, hint) = if workspace == WorkspaceMode::Fresh {
            (
                format!("{option} relies on earlier runs, and a fresh run relies on none"),
                format!("leave out {option}, or run with --warm in place of --fresh"),
            )
        } else if self.allowed_by.is_some() {
            (
                format!("{option} leaves out tests, and Toki cannot choose those of `{command}`"),
                format!("leave out {option}"),
            )
        } else if !matches!(command.operation(), Ok(CargoTest | CargoNextest | NodeTest)) {
            (
                format!("{option} leaves out tests, and `{command}` runs none"),
                format!("leave out {option}"),
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::InvalidRequest, message, hint))
    }

    /// Refuses a variable that cannot be withheld from the build, a path that cannot be kept, and an
    /// empty glob.
    pub(crate) fn check(&self, declared: &Environment) -> Result<()> {
        if let Some(name) = self.runtime_env.iter().find(|name| declared.get(name).is_none()) {
            let message = format!("the options name the variable {name:?}, which has no value");
            return Err(Problem::new(
                Code::InvalidRequest,
                message,
                "add it to the request's `env`",
            ));
        }
        let is_needed_by_build = |name: &&String| {
            VariableClass::ConfiguresTools.includes(name) && !VariableClass::RunTime.includes(name)
        };
        if let Some(name) = self.runtime_env.iter().find(is_needed_by_build) {
            return Err(Problem::new(
                Code::InvalidRequest,
                format!("{name} configures the build's tools, so it cannot be a run-time variable"),
                "send it with --env or `env`, and take it out of --runtime-env and `runtime-env`",
            ));
        }
        if self.plain_suites.iter().chain(&self.serial_suites).any(|glob| glob.trim().is_empty()) {
            return Err(Problem::new(
                Code::InvalidRequest,
                "a glob in `plain-suites` or `serial-suites` is empty, so it matches no suite",
                "give a suite's name, such as shop::cli, or leave it out",
            ));
        }
        for path in &self.keep {
            kept_path(path.as_str()).map_err(|error| {
                let message = format!("a path in `keep` cannot be used: {error}");
                Problem::new(Code::PathUnsupported, message, "correct it, or leave it out")
            })?;
        }
        Ok(())
    }
}

/// Parses a path for `keep`. It may have `./` at its start and `/` at its end.
pub fn kept_path(text: &str) -> Result<RelativePath, Malformed> {
    let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let expected = if is_absolute(text) || parts.contains(&"..") {
        "a path inside the repository, written from its root without `..`"
    } else if parts.is_empty() {
        "a path below the repository's root, such as target/criterion"
    } else if parts.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
        "a path outside `.git`"
    } else if text.contains(['\\', '*']) {
        "a plain path, with `/` between its parts and no `*`"
    } else {
        return parts.join("/").parse();
    };
    Err(Malformed::new(text, expected))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &[&str]) -> BTreeSet<String> {
        list.iter().map(|&name| name.to_owned()).collect()
    }

    #[test]
    fn only_the_listed_variables_are_withheld_from_the_build() {
        let all = ["BLESS", "MODE", "RUST_LOG", "SERVER", "UPDATE_EXPECT"];
        let options = RequestOptions {
            runtime_env: names(&["RUST_LOG", "SERVER", "UPDATE_EXPECT"]),
            ..RequestOptions::default()
        };
        let (command, tests) =
            options.split_variables(&all.map(|name| (name, "1")).into_iter().collect());
        assert_eq!(Vec::from_iter(command.0.keys()), ["BLESS", "MODE", "RUST_LOG"]);
        assert_eq!(Vec::from_iter(tests.0.keys()), ["SERVER", "UPDATE_EXPECT"]);
        assert_eq!(options.essential().runtime_env, names(&["RUST_LOG", "SERVER"]));
    }

    #[test]
    fn a_run_time_variable_needs_a_value_and_must_not_configure_the_tools() {
        let check = |name: &str, declared: &str| {
            RequestOptions { runtime_env: names(&[name]), ..RequestOptions::default() }
                .check(&[(declared, "1")].into_iter().collect())
        };
        for name in ["SERVER", "CARGO_TERM_COLOR", "RUST_MIN_STACK"] {
            assert_eq!(check(name, name), Ok(()));
        }
        for name in ["RUSTFLAGS", "CARGO_TARGET_DIR", "RUSTUP_TOOLCHAIN", "RUSTC_WRAPPER", "PATH"] {
            assert_eq!(check(name, name).unwrap_err().code, Code::InvalidRequest);
        }
        assert_eq!(check("SERVER", "OTHER").unwrap_err().code, Code::InvalidRequest);
    }

    #[test]
    fn a_kept_path_lies_below_the_root_and_outside_git() {
        for text in ["target/criterion", "./target/criterion/", "target//criterion"] {
            assert_eq!(kept_path(text).unwrap().as_str(), "target/criterion");
        }
        for text in
            ["", ".", "/", "/a", "C:/a", "../a", "a/../b", ".git", "a/.GIT/b", "a\\b", "a/*"]
        {
            assert!(kept_path(text).is_err(), "{text}");
        }
    }
}
