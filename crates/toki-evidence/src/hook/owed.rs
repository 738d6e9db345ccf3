//! Narrows a suite to the tests that `--failed` still owes.

use std::{collections::BTreeSet, ffi::OsString};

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
    let identity = |name| if is_doctests { doctest_identity(name) } else { name };
    let is_owed = passed.owed(&Vec::from_iter(listed.iter().copied().map(identity)));
    let all = listed.iter().zip(&is_owed);
    let owed = Vec::from_iter(all.filter(|(_, is_owed)| **is_owed).map(|(name, _)| *name));
    if owed.len() == listed.len() {
        return Owed::All;
    } else if owed.is_empty() {
        return Owed::Nothing { tests: listed.len() };
    }

    // A word that selects a doctest could also select one that the user's own filter leaves out.
    if !matches!(source, Source::Log(_)) || is_doctests && suite.arguments().filters {
        return Owed::All;
    }
    let Filters { wanted, skipped, selected } = match is_doctests {
        true => Filters::of_doctests(&listed, &is_owed),
        false => Filters { wanted: owed.clone(), skipped: Vec::new(), selected: owed },
    };
    if wanted.iter().chain(&skipped).map(|it| it.len() + 1).sum::<usize>() > MAX_FILTER_BYTES {
        return Owed::All;
    }
    let mut args = with_filters(&suite.args, &wanted, !is_doctests);
    args.extend(skipped.iter().flat_map(|word| ["--skip", word]).map(OsString::from));
    let left_out = listed.len() - selected.len();
    *source = Source::Log(Some(selected.into_iter().map(str::to_owned).collect()));
    Owed::Part { args, left_out }
}

/// libtest's filters, and the tests that they select.
struct Filters<'a> {
    wanted: Vec<&'a str>,
    skipped: Vec<&'a str>,
    selected: Vec<&'a str>,
}

impl<'a> Filters<'a> {
    /// Returns filters for the owed doctests, and for as few others as can be. rustdoc splits its
    /// arguments at spaces, so a doctest is selected or skipped by one word of its name.
    fn of_doctests(listed: &[&'a str], is_owed: &[bool]) -> Self {
        let tests = listed.iter().copied().zip(is_owed);
        let owed = Vec::from_iter(tests.filter(|(_, is_owed)| **is_owed).map(|(name, _)| name));
        let wanted = Vec::from_iter(owed.iter().map(|name| word_of(doctest_identity(name))));
        let has_any = |name: &str, words: &[&str]| words.iter().any(|word| name.contains(word));
        let mut selected = Vec::from_iter(listed.iter().copied().filter(|it| has_any(it, &wanted)));

        let is_safe =
            |word: &&str| !word.starts_with('-') && !owed.iter().any(|it| it.contains(word));
        let words = selected.iter().filter_map(|name| name.split_whitespace().find(is_safe));
        let skipped = Vec::from_iter(BTreeSet::from_iter(words));
        selected.retain(|name| !has_any(name, &skipped));
        Self { wanted, skipped, selected }
    }
}

/// Returns a doctest's name without its line number.
fn doctest_identity(name: &str) -> &str {
    split_doctest(name).map_or(name, |(identity, _)| identity)
}

/// Returns the longest word of a doctest's item, or its file if it has no item.
fn word_of(identity: &str) -> &str {
    let item = identity.split_once(" - ").map_or(identity, |(_, item)| item);
    let words = item.split_whitespace().filter(|word| !word.starts_with('-'));
    words.max_by_key(|word| word.len()).unwrap_or(identity)
}

#[test]
fn a_doctest_whose_name_holds_that_of_an_owed_one_is_skipped() {
    let listed = [
        "a.rs - read (line 1)",
        "a.rs - read_dir (line 9)",
        "b.rs - read (line 1)",
        "a.rs - (line 20)",
    ];
    let selected = |is_owed: [bool; 4]| Filters::of_doctests(&listed, &is_owed).selected;
    assert_eq!(selected([true, false, false, false]), [listed[0]]);
    assert_eq!(selected([false, false, true, false]), [listed[2]]);
    // Each word of the first is also in one that is owed, so it runs with them.
    assert_eq!(selected([false, false, true, true]), [listed[0], listed[2], listed[3]]);
}
