//! Narrows a suite to the tests that `--failed` still owes.

use std::ffi::OsString;

use toki_model::PassedTests;

use super::{
    Source,
    suite::{Harness, Suite},
};
use crate::libtest::{MAX_FILTER_BYTES, split_doctest, with_filters};

/// What must run of a suite.
pub(super) enum Owed {
    All,
    /// The tests that the harness selects with these arguments, which leave out this many.
    Part {
        args: Vec<OsString>,
        left_out: usize,
    },
    /// Nothing, since each of its tests has passed.
    Nothing {
        tests: usize,
    },
}

/// Returns what must run of a suite, and takes the tests that need not out of its listing.
///
/// Only a suite with libtest's log is run in part, since other harnesses read filters in other ways.
pub(super) fn narrow(suite: &Suite, source: &mut Source, passed: &PassedTests) -> Owed {
    if passed.is_empty() {
        return Owed::All;
    }
    let is_doctests = matches!(suite.harness, Harness::Rustdoc { .. });
    let listed = match &*source {
        Source::Log(Some(names)) => Vec::from_iter(names.iter().map(String::as_str)),
        Source::Output(Some(listing)) => listing.names.iter().map(String::as_str).collect(),
        Source::ExitStatus => suite.own_harness().into_iter().collect(),
        Source::Log(None) | Source::Output(None) | Source::Nothing(_) => Vec::new(),
    };
    let identity = |name| split_doctest(name).filter(|_| is_doctests).map_or(name, |it| it.0);
    let identities = Vec::from_iter(listed.iter().copied().map(identity));
    let all = identities.iter().zip(passed.owed(&identities));
    let owed = Vec::from_iter(all.filter(|(_, is_owed)| *is_owed).map(|(name, _)| *name));
    if owed.len() == listed.len() {
        return Owed::All;
    } else if owed.is_empty() {
        return Owed::Nothing { tests: listed.len() };
    }

    // rustdoc splits its arguments at spaces, so a doctest is selected by one word of its name, and
    // that may select tests which the user's own filter leaves out.
    let filters =
        Vec::from_iter(owed.iter().map(|name| if is_doctests { word_of(name) } else { name }));
    let is_too_long = filters.iter().map(|it| it.len() + 1).sum::<usize>() > MAX_FILTER_BYTES;
    if !matches!(source, Source::Log(_)) || is_too_long || is_doctests && suite.arguments().filters
    {
        return Owed::All;
    }
    let is_selected = |name: &&str| match is_doctests {
        true => filters.iter().any(|word| name.contains(word)),
        false => filters.contains(name),
    };
    let selected = Vec::from_iter(listed.iter().copied().filter(is_selected).map(str::to_owned));
    let left_out = listed.len() - selected.len();
    let args = with_filters(&suite.args, &filters, !is_doctests);
    *source = Source::Log(Some(selected));
    Owed::Part { args, left_out }
}

/// Returns the longest word of a doctest's item, or its file if it has no item.
fn word_of(identity: &str) -> &str {
    let item = identity.split_once(" - ").map_or(identity, |(_, item)| item);
    let words = item.split_whitespace().filter(|word| !word.starts_with('-'));
    words.max_by_key(|word| word.len()).unwrap_or(identity)
}
