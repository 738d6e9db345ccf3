//! Narrows a test command to one suite or to some of its tests, for `toki triage` and `toki bisect`.
//!
//! The packages that the command selects stay as they are, since they decide which features Cargo
//! resolves. Only Cargo's own commands are narrowed; any other stays whole.

use std::{collections::BTreeSet, ffi::OsString};

use toki_cargo::{CargoArgs, Subcommand};
use toki_model::Command;

use crate::{
    cargo::{TARGET_OPTIONS, without_fail_fast},
    libtest::{MAX_FILTER_BYTES, with_filters},
};

/// Returns the command that runs all its suites, even if one fails.
pub fn to_the_end(command: &Command) -> Command {
    test_args(command).map_or_else(|| command.clone(), |args| with_args(command, &args))
}

/// Returns the command that builds and runs as little as can be besides `suite`.
pub fn to_suite(command: &Command, suite: &str) -> Command {
    let Some(args) = test_args(command) else { return command.clone() };
    let target = match package_and_target(suite).1 {
        None => "--lib".to_owned(),
        Some(("doc", _)) => "--doc".to_owned(),
        Some((kind, name)) => format!("--{kind}={name}"),
    };
    let args = args.without(|it| it.is("--doc") || TARGET_OPTIONS.iter().any(|name| it.is(name)));
    with_args(command, &args.with_options(&[&target]))
}

/// Returns the command that runs as little as can be besides these `tests` of `suite`.
pub fn to_tests(command: &Command, suite: &str, tests: &[&str]) -> Command {
    let command = to_suite(command, suite);
    let Some(args) = test_args(&command) else { return command };
    let is_doctests = args.has("--doc");
    // rustdoc splits its arguments at spaces, so doctests are selected by their files.
    let filter = |name: &&'_ str| match is_doctests {
        true => name.split(' ').next().unwrap_or(name).to_owned(),
        false => (*name).to_owned(),
    };
    let filters = BTreeSet::from_iter(tests.iter().map(filter));
    let is_usable = filters.iter().all(|it| !it.starts_with('-'))
        && filters.iter().map(|it| it.len() + 1).sum::<usize>() <= MAX_FILTER_BYTES;
    if !is_usable {
        return command;
    }
    // A partition would be taken of the filtered tests.
    let args = args.without(|it| it.is("--partition"));
    let trailing = Vec::from_iter(args.trailing_words().iter().map(OsString::from));
    let filters = Vec::from_iter(filters.iter().map(String::as_str));
    let trailing = with_filters(&trailing, &filters, !is_doctests);
    let own = args.words().iter().take_while(|word| *word != "--").cloned();
    let trailing = trailing.iter().map(|word| word.to_string_lossy().into_owned());
    Command { args: own.chain(["--".to_owned()]).chain(trailing).collect(), ..command }
}

/// Returns whether Cargo's `error` says that the source lacks the package or the target of `suite`.
pub fn lacks_suite(error: &str, suite: &str) -> bool {
    let (package, target) = package_and_target(suite);
    let lacks_target =
        |(kind, name)| error.starts_with(&format!("no {kind} target named `{name}`"));
    error.starts_with(&format!("package ID specification `{package}` did not match"))
        || target.is_some_and(lacks_target)
}

/// Splits a suite's name into its package and, unless it is the library, its target's kind and name.
fn package_and_target(suite: &str) -> (&str, Option<(&str, &str)>) {
    match suite.split_once("::") {
        Some((package, target)) => {
            (package, Some(target.split_once('/').unwrap_or(("test", target))))
        }
        None => (suite, None),
    }
}

/// Returns the arguments of `cargo test` or `cargo nextest run`, set to run on after a failure.
fn test_args(command: &Command) -> Option<CargoArgs> {
    let args = CargoArgs::parse(command.args.clone());
    let is_test = matches!(args.subcommand(), Some(Subcommand::Test | Subcommand::NextestRun));
    (command.program == "cargo" && is_test && !args.has("--archive-file"))
        .then(|| without_fail_fast(&args))
}

fn with_args(command: &Command, args: &CargoArgs) -> Command {
    Command { program: command.program.clone(), args: args.words().to_vec() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(line: &str, suite: &str, tests: &[&str]) -> String {
        let (program, args) = line.split_once(' ').unwrap();
        let command = to_tests(&Command::new(program, args.split(' ')), suite, tests);
        format!("{} {}", command.program, command.args.join(" "))
    }

    #[test]
    fn the_packages_and_the_harnesss_options_stay() {
        assert_eq!(
            narrowed(
                "cargo test --workspace --all-targets -- --test-threads 1 old",
                "a::it",
                &["x"]
            ),
            "cargo test --workspace --test=it --no-fail-fast -- --test-threads 1 --exact x"
        );
        assert_eq!(
            narrowed("cargo nextest run --max-fail 2 --partition hash:1/2", "a::bin/b", &["x"]),
            "cargo nextest run --bin=b --no-fail-fast -- --exact x"
        );
        assert_eq!(
            narrowed("cargo t", "a::doc/a", &["src/a.rs - f", "src/a.rs - g"]),
            "cargo t --doc --no-fail-fast -- src/a.rs"
        );
        assert_eq!(narrowed("node --test", "a.test.js", &["x"]), "node --test");
    }
}
