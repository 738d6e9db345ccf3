//! Finds the tests that are failing on each branch and platform, and since when.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::{FailureRecord, Flake, RecordedRun, TestKey, Timeline, TimelineEntry};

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

impl Timeline {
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
