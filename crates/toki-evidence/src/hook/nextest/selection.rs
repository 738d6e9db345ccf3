//! The tests that a nextest run is to report, and the filtersets that leave out the others.

use std::{collections::BTreeMap, mem};

use globset::GlobSet;
use serde::{Deserialize, Serialize};
use toki_model::{PassedTests, Portion};

use super::NextestListing;
use crate::{
    ShardPlan,
    libtest::{MAX_FILTER_BYTES, MAX_LINE_BYTES},
};

/// The tests that must report, by suite.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NextestSelection(pub(crate) BTreeMap<String, SuiteSelection>);

/// The tests of one suite that must report.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SuiteSelection {
    /// Those that run.
    pub(crate) selected: Vec<String>,
    /// Those that have `#[ignore]`.
    pub(crate) skipped: Vec<String>,
    /// How many `--failed` leaves out.
    pub(crate) passed_before: usize,
    /// None unless the command is a member of a sharded run.
    pub(crate) portion: Option<Portion>,
    /// How many tests the user's own arguments select.
    listed: usize,
}

impl NextestSelection {
    /// Returns all that the listing selects.
    pub(crate) fn of(listing: &NextestListing) -> Self {
        // nextest does not say whether a filter would have selected an ignored test.
        let is_filtered = listing.is_filtered();
        let suites = listing.rust_suites.iter().map(|(name, binary)| {
            let mut suite = SuiteSelection::default();
            for (name, test) in &binary.testcases {
                match test.is_selected() {
                    true => suite.selected.push(name.clone()),
                    false if is_filtered => {}
                    false => suite.skipped.push(name.clone()),
                }
            }
            (name.clone(), SuiteSelection { listed: suite.selected.len(), ..suite })
        });
        Self(suites.collect())
    }

    /// Keeps only the tests of one member of a sharded run.
    pub(super) fn keep_portions(&mut self, plan: &ShardPlan, serial: &GlobSet) {
        let mut room = MAX_LINE_BYTES;
        for (name, SuiteSelection { selected, skipped, portion, .. }) in &mut self.0 {
            let all = [mem::take(selected), mem::take(skipped)];
            let names = Vec::from_iter(all.iter().flatten().map(String::as_str));
            let is_serial = serial.is_match(name);
            let shards = if is_serial { None } else { plan.divide(name, &names, &mut room) };
            let undivided = plan.undivided(name, is_serial);
            for (place, test) in names.iter().enumerate() {
                if shards.as_ref().map_or(undivided == Portion::Whole, |it| plan.is(it[place])) {
                    let list = if place < all[0].len() { &mut *selected } else { &mut *skipped };
                    list.push((*test).to_owned());
                }
            }
            let part = || Portion::part(&names, selected.len() + skipped.len());
            *portion = Some(if shards.is_some() { part() } else { undivided });
        }
    }

    /// Keeps only the tests that `--failed` owes, as far as their names fit on a command line.
    pub(super) fn keep_owed(&mut self, passed: impl Fn(&str) -> PassedTests) {
        let mut room = MAX_LINE_BYTES;
        for (name, suite) in &mut self.0 {
            let names = Vec::from_iter(suite.selected.iter().map(String::as_str));
            let tests = suite.selected.iter().zip(passed(name).owed(&names));
            let owed = Vec::from_iter(tests.filter(|(_, is_owed)| *is_owed).map(|it| it.0.clone()));
            let left = room.checked_sub(owed.iter().map(|name| name.len() + 1).sum());
            if let Some(left) = left.filter(|_| owed.len() < names.len()) {
                (room, suite.passed_before) = (left, names.len() - owed.len());
                suite.selected = owed;
            }
        }
    }

    /// Returns filtersets that select these tests, given the `users` own; none if those still do. So
    /// it is only when the user's filters select nothing that nextest fails for lack of tests.
    pub(super) fn filtersets(&self, users: &str) -> Option<Vec<String>> {
        let is_narrowed = |suite: &SuiteSelection| suite.selected.len() < suite.listed;
        if !self.0.values().any(is_narrowed) {
            return None;
        }
        let whole = self.0.iter().filter(|(_, suite)| suite.listed > 0 && !is_narrowed(suite));
        let binaries = matchers(whole.map(|(name, _)| name)).into_iter();
        // nextest runs what matches any filterset.
        let mut filtersets = vec!["none()".to_owned()];
        filtersets.extend(binaries.map(|binaries| format!("({users})&binary_id({binaries})")));
        for (name, suite) in self.0.iter().filter(|(_, suite)| is_narrowed(suite)) {
            let binary = matchers([name]).concat();
            let tests = matchers(&suite.selected).into_iter();
            filtersets.extend(tests.map(|tests| format!("binary_id({binary})&test({tests})")));
        }
        Some(filtersets)
    }
}

/// Returns matchers that together match exactly these names, and that each fit in one argument.
fn matchers<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let escaped = |c: char| match c.is_ascii_alphanumeric() || "_:".contains(c) {
        true => c.to_string(),
        false => format!("\\x{{{:x}}}", u32::from(c)),
    };
    let mut lists = Vec::<String>::new();
    for pattern in names.into_iter().map(|name| String::from_iter(name.chars().map(escaped))) {
        match lists.last_mut().filter(|list| list.len() + pattern.len() < MAX_FILTER_BYTES) {
            Some(list) => list.extend(["|", &pattern]),
            None => lists.push(pattern),
        }
    }
    lists.iter().map(|list| format!("/^(?:{list})$/")).collect()
}
