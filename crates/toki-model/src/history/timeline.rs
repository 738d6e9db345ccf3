//! Finds flaky and failing tests in the runs of a period.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    AggregateOutcome, FailureCounts, FailureHistory, FailureRecord, Rate, RecordedRun, RunNumber,
    TestKey,
};
use crate::Platform;

/// One run in a [`Timeline`]. A test that ran in it and has no failure record passed.
#[derive(Clone, Debug)]
pub struct TimelineEntry {
    /// The run's sequence number in history.
    pub number: RunNumber,
    /// Its source, platform and other conditions.
    pub run: RecordedRun,
    /// Whether its suites ran beside one another, or beside another run of its project.
    pub overlapped: bool,
    /// How many tests passed or failed.
    pub ran: u64,
    /// The tests that ran, sorted by key. It may hold only those that the timeline is asked about.
    pub tests_run: Arc<[TestKey]>,
    /// The tests that failed or flaked, sorted by key.
    pub failure_records: Vec<FailureRecord>,
}

impl TimelineEntry {
    fn failure_counts(&self) -> FailureCounts {
        FailureCounts::of(&self.failure_records, self.ran)
    }

    /// Returns the outcome of `test` in this run, or `None` if it did not run.
    fn outcome(&self, test: TestKey) -> Option<AggregateOutcome> {
        match FailureRecord::find(&self.failure_records, test) {
            Some(record) if record.passed_in == Some(self.number) => Some(AggregateOutcome::Flaked),
            Some(_) => Some(AggregateOutcome::Failed),
            None => self.tests_run.binary_search(&test).ok().map(|_| AggregateOutcome::Passed),
        }
    }
}

/// A test that both passed and failed under the same conditions.
#[derive(Clone, Debug)]
pub struct Flake<'a> {
    /// The proven flakes as a share of those flakes and all passes, on the platforms where the test
    /// flakes. A failure with no pass under the same conditions may be real, so it is not counted.
    pub rate: Rate,
    /// The platforms on which it has flaked. `None` stands for runs whose platform is unknown.
    pub platforms: BTreeSet<Option<Platform>>,
    /// The latest run in which it failed although it also passed under the same conditions.
    pub failed_in: &'a TimelineEntry,
    /// The run in which it passed under those conditions.
    pub passed_in: RunNumber,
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
    /// Returns the tests that both passed and failed under the same conditions. A failure in a run
    /// that overlapped another proves nothing, since the two may have clashed.
    pub fn flakes(&self) -> BTreeMap<TestKey, Flake<'_>> {
        let mut flakes = BTreeMap::new();
        let entries = self.0.iter().zip(self.outages());
        for (failed_in, is_outage) in entries.filter(|(entry, _)| !entry.overlapped) {
            for record in &failed_in.failure_records {
                // A pass on a retry shows that the machine was not down.
                let is_proof = |passed_in: &_| !is_outage || *passed_in == failed_in.number;
                let Some(passed_in) = record.passed_in.filter(is_proof) else { continue };
                let (rate, platforms) = Default::default();
                let flake = (flakes.entry(record.test)).or_insert(Flake {
                    rate,
                    platforms,
                    failed_in,
                    passed_in,
                });
                flake.rate.failures += record.failures;
                flake.platforms.insert(failed_in.run.platform);
            }
        }
        for (&test, flake) in &mut flakes {
            let outcomes = self.outcomes(test, |run| flake.platforms.contains(&run.platform));
            let passes = outcomes.filter(|(_, outcome)| outcome.has_passed()).count();
            flake.rate.tries = flake.rate.failures + passes as u32;
        }
        flakes
    }

    /// Returns for each run whether its machine had an outage. The reports of one CI job are judged
    /// both singly and together.
    fn outages(&self) -> impl Iterator<Item = bool> {
        let mut jobs = HashMap::<_, FailureCounts>::new();
        for entry in self.0.iter().filter(|entry| entry.run.run_id.is_some()) {
            *jobs.entry(entry.run.job()).or_default() += entry.failure_counts();
        }
        self.0.iter().map(move |entry| {
            entry.failure_counts().is_outage()
                || jobs.get(&entry.run.job()).is_some_and(FailureCounts::is_outage)
        })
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
        if breakage.last_good.is_none() {
            let lane = breakage.latest.run.lane();
            let lane = by_change(self.0.iter().filter(|entry| entry.run.lane() == lane).collect());
            if let Some(traced) = self.breakage(breakage.test, &lane) {
                *breakage = traced;
            }
        }
    }

    /// Returns the failure history of each of `tests`, which failed in `run`.
    pub fn failure_histories(&self, run: &RecordedRun, tests: &[TestKey]) -> Vec<FailureHistory> {
        let flakes = self.flakes();
        let (same_branch, elsewhere): (Vec<_>, Vec<_>) = (self.0.iter())
            .filter(|entry| {
                entry.run.platform == run.platform && !entry.run.shares_source_with(run)
            })
            .partition(|entry| entry.run.branch == run.branch);
        let (same_branch, elsewhere) = (by_change(same_branch), by_change(elsewhere));
        let history_of = |&test: &TestKey| {
            let is_known_here = same_branch.iter().any(|entry| entry.outcome(test).is_some());
            let before = self.breakage(test, if is_known_here { &same_branch } else { &elsewhere });
            FailureHistory {
                flaky: flakes.get(&test).map(|flake| flake.rate),
                already_failing: (before.filter(|breakage| !breakage.is_explained_by(&flakes)))
                    .map(|breakage| (&breakage.first_bad.run).into()),
            }
        };
        tests.iter().map(history_of).collect()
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
        flakes.get(&self.test).is_some_and(|flake| {
            flake.platforms.contains(&self.latest.run.platform)
                && flake.rate.explains(self.failures)
        })
    }
}
