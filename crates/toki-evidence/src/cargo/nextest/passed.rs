//! Leaves out, for `--failed`, the tests that have passed, by adding filtersets.

use std::collections::{BTreeMap, BTreeSet};

use toki_cargo::CargoArgs;

use crate::{Run, libtest::MAX_FILTER_BYTES};

/// The most bytes of all filtersets. Linux limits one argument to far less than it does all of them.
const MAX_BYTES: usize = if cfg!(windows) { MAX_FILTER_BYTES } else { 5 * MAX_FILTER_BYTES };

/// The names of the tests that are left out, by suite.
#[derive(Default)]
pub(super) struct LeftOut(BTreeMap<String, BTreeSet<String>>);

impl LeftOut {
    /// Returns the arguments that leave out passed tests, as many as fit, and those tests.
    pub(super) fn add_to(args: &CargoArgs, run: &Run<'_>) -> (CargoArgs, Self) {
        // A filter would move tests between partitions, and one that is owed could leave this one.
        if args.has("--partition") || args.has("--rerun") {
            return (args.clone(), Self::default());
        }
        // nextest runs what matches any filterset, so each new one includes the user's.
        let users = Vec::from_iter(args.values("--filterset").map(|it| format!("({it})")));
        let users = if users.is_empty() { "all()".to_owned() } else { users.join("|") };
        let (mut left_out, mut filtersets, mut bytes) = (Self::default(), Vec::new(), 0);
        for (suite, past) in &run.suites.history.suites {
            let names = BTreeSet::from_iter(past.passed.unique_names().map(str::to_owned));
            let (binary, tests) = (any_of([suite]), any_of(&names));
            let filterset = format!("--filterset=({users})&binary_id({binary})&!test({tests})");
            let fits = filterset.len() <= MAX_FILTER_BYTES.min(MAX_BYTES - bytes);
            if fits && !names.is_empty() && !run.requires_test_of(suite) {
                bytes += filterset.len();
                filtersets.push(filterset);
                left_out.0.insert(suite.clone(), names);
            }
        }
        if left_out.0.is_empty() {
            return (args.clone(), left_out);
        }
        filtersets.push(format!("--filterset=({users})&!binary_id({})", any_of(left_out.0.keys())));
        let words = filtersets.iter().map(String::as_str).chain(["--no-tests=pass"]);
        let args = args.without(|option| option.is("--filterset") || option.is("--no-tests"));
        (args.with_options(&Vec::from_iter(words)), left_out)
    }

    pub(super) fn has(&self, suite: &str, name: &str) -> bool {
        self.0.get(suite).is_some_and(|names| names.contains(name))
    }
}

/// Returns a filterset's matcher for exactly these names.
fn any_of<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let escaped = |c: char| match c.is_ascii_alphanumeric() || "_:".contains(c) {
        true => c.to_string(),
        false => format!("\\x{{{:x}}}", u32::from(c)),
    };
    let patterns = names.into_iter().map(|name| String::from_iter(name.chars().map(escaped)));
    format!("/^(?:{})$/", Vec::from_iter(patterns).join("|"))
}
