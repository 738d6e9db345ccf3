//! The runs of a period, and the tests that are failing in them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    AggregateOutcome, FailureRecord, Flake, FullRecordedRun, RecordedRun, RunNumber, TestKey,
};
use crate::Timestamp;

/// One run in a [`Timeline`]. A test that ran in it and has no failure record passed.
#[derive(Clone, Debug)]
pub struct TimelineEntry {
    /// The run's sequence number in history.
    pub number: RunNumber,
    /// Its source, platform and other conditions.
    pub run: FullRecordedRun,
    /// How many tests passed or failed.
    pub ran: u64,
    /// The tests that ran, sorted by key. It may hold only those that the timeline is asked about.
    pub tests_run: Arc<[TestKey]>,
    /// The tests that failed or flaked, sorted by key.
    pub failure_records: Vec<FailureRecord>,
}

impl TimelineEntry {
    /// Returns the outcome of `test` in this run, or `None` if it did not run.
    pub(super) fn outcome(&self, test: TestKey) -> Option<AggregateOutcome> {
        match FailureRecord::find(&self.failure_records, test) {
            Some(record) if record.passed_in == Some(self.number) => Some(AggregateOutcome::Flaked),
            Some(_) => Some(AggregateOutcome::Failed),
            None => self.tests_run.binary_search(&test).ok().map(|_| AggregateOutcome::Passed),
        }
    }
}

/// A test that fails on the latest source of one branch and platform.
#[derive(Clone, Debug)]
pub struct Breakage<'a> {
    /// The failing test.
    pub test: TestKey,
    /// How many tries have failed since `first_bad`.
    pub failures: u32,
    /// The latest run before `first_bad` in which it passed, if the timeline has one.
    pub last_good: Option<&'a TimelineEntry>,
    /// The first run of the current series of failures.
    pub first_bad: &'a TimelineEntry,
    /// The latest run in which it failed.
    pub latest: &'a TimelineEntry,
}

/// The runs of a period, newest first, without those that were cut short.
#[derive(Clone, Debug)]
pub struct Timeline(pub Vec<TimelineEntry>);

impl Timeline {
    /// Drops the failures that `test` had up to the time `until`, as if it had not run then.
    pub fn dismiss(&mut self, test: TestKey, until: Timestamp) {
        for entry in self.0.iter_mut().filter(|entry| entry.run.at <= until) {
            if let Ok(at) = entry.failure_records.binary_search_by_key(&test, |it| it.test) {
                entry.failure_records.remove(at);
                entry.tests_run =
                    entry.tests_run.iter().copied().filter(|it| *it != test).collect();
            }
        }
    }

    /// Returns the runs of `last`'s lane that tested a later change, newest first.
    pub fn later_changes<'a>(&'a self, last: &TimelineEntry) -> Vec<&'a TimelineEntry> {
        let mut lane = self.lane_of(&last.run);
        let end = lane.iter().position(|entry| entry.number == last.number);
        lane.truncate(end.unwrap_or(0));
        lane.retain(|entry| !entry.run.shares_source_with(&last.run));
        lane
    }

    /// Returns the runs of this run's lane, by the change that they tested, newest first.
    fn lane_of(&self, run: &RecordedRun) -> Vec<&TimelineEntry> {
        by_change(self.0.iter().filter(|entry| entry.run.lane() == run.lane()).collect())
    }

    /// Returns the tests that are failing in each lane, except where known flakiness explains that.
    pub fn breakages(&self) -> Vec<Breakage<'_>> {
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.0 {
            lanes.entry(entry.run.lane()).or_default().push(entry);
        }
        let flakes = self.flakes();
        let mut breakages = Vec::new();
        for lane in lanes.into_values().map(by_change) {
            let failure_records = lane.iter().flat_map(|entry| &entry.failure_records);
            let unexplained = failure_records.filter(|record| record.passed_in.is_none());
            let suspects: BTreeSet<_> = unexplained.map(|record| record.test).collect();
            let broken = suspects.into_iter().filter_map(|test| self.breakage(test, &lane));
            breakages.extend(broken.filter(|breakage| !breakage.is_explained_by(&flakes)));
        }
        breakages
    }

    /// Looks for the start of a breakage in this longer timeline, if it has no passing run yet.
    pub fn trace<'a>(&'a self, breakage: &mut Breakage<'a>) {
        if breakage.last_good.is_none()
            && let Some(traced) = self.breakage(breakage.test, &self.lane_of(&breakage.latest.run))
        {
            *breakage = traced;
        }
    }

    /// Returns the test's outcome in each run that is `wanted` and ran it, newest first.
    pub fn outcomes(
        &self,
        test: TestKey,
        wanted: impl Fn(&RecordedRun) -> bool,
    ) -> impl Iterator<Item = (&TimelineEntry, AggregateOutcome)> {
        let entries = self.0.iter().filter(move |entry| wanted(&entry.run));
        entries.filter_map(move |entry| Some((entry, entry.outcome(test)?)))
    }

    /// Finds the test's current series of failures by walking back through the lane's sources. A source
    /// is bad if in some configuration the test has only failed on it, whatever it did in the others.
    fn breakage<'a>(&'a self, test: TestKey, lane: &[&'a TimelineEntry]) -> Option<Breakage<'a>> {
        let mut found: Option<Breakage<'_>> = None;
        for source in lane.chunk_by(|a, b| a.run.shares_source_with(&b.run)) {
            let mut is_bad = false;
            for &entry in source {
                let record = FailureRecord::find(&entry.failure_records, test);
                let Some(record) = record.filter(|it| it.passed_in.is_none()) else { continue };
                let (first_bad, latest) = (entry, entry);
                let breakage = found.get_or_insert(Breakage {
                    test,
                    failures: 0,
                    last_good: None,
                    first_bad,
                    latest,
                });
                breakage.failures += record.failures;
                breakage.first_bad = first_bad;
                is_bad = true;
            }
            if !is_bad && let Some(good) = source.iter().find(|it| it.outcome(test).is_some()) {
                return found.map(|breakage| Breakage { last_good: Some(good), ..breakage });
            }
        }
        // It never passed on this branch, which may have been made from one where it did.
        let mut breakage = found?;
        let bad = &breakage.first_bad.run;
        let is_before = |run: &RecordedRun| {
            run.platform == bad.platform && run.at <= bad.at && !run.shares_source_with(bad)
        };
        let good = self.outcomes(test, is_before).find(|(_, outcome)| outcome.has_passed());
        breakage.last_good = good.map(|(entry, _)| entry);
        Some(breakage)
    }
}

/// Sorts runs by the change that they tested, newest first, so that CI's rerun of an old commit is
/// beside that commit's first run. Other runs keep their order: a revert is a new commit, and a user
/// who checks out an old commit is working on it again.
fn by_change(newest_first: Vec<&TimelineEntry>) -> Vec<&TimelineEntry> {
    let mut first_seen = HashMap::new();
    let mut positioned = Vec::new();
    for (position, entry) in newest_first.into_iter().rev().enumerate() {
        let run = &entry.run;
        let commit = run.commit.as_ref().filter(|_| run.ingested && !run.uncommitted);
        let first = commit.map_or(position, |commit| *first_seen.entry(commit).or_insert(position));
        positioned.push((Reverse((first, position)), entry));
    }
    positioned.sort_by_key(|(position, _)| *position);
    positioned.into_iter().map(|(_, entry)| entry).collect()
}

impl Breakage<'_> {
    /// Returns whether the test is flaky enough on this platform to fail so often in a row.
    fn is_explained_by(&self, flakes: &BTreeMap<TestKey, Flake<'_>>) -> bool {
        flakes.get(&self.test).is_some_and(|it| it.explains(self.failures, &self.latest.run))
    }
}
