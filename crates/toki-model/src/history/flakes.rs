//! Finds the flaky tests of a period, and tells their failures from those of an outage.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::AddAssign,
};

use super::{FailureRecord, Rate, RecordedRun, RunNumber, TestKey, Timeline, TimelineEntry};
use crate::Platform;

/// The fewest tests that are taken to share an outside cause if they only ever fail together.
pub const LEAST_SHARING_A_CAUSE: usize = 3;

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

impl Flake<'_> {
    /// Returns whether the test is flaky enough on the run's platform to fail so often in a row.
    pub(super) fn explains(&self, failures_in_a_row: u32, run: &RecordedRun) -> bool {
        self.platforms.contains(&run.platform) && self.rate.explains(failures_in_a_row)
    }
}

/// A failure of a test that also passed under the same conditions.
struct Reversal<'a> {
    entry: &'a TimelineEntry,
    failures: u32,
    passed_in: RunNumber,
    /// The first of the runs that make up its CI job, or else its own run.
    job: RunNumber,
}

impl Reversal<'_> {
    /// Returns whether the test passed on a retry, which shows that nothing was down.
    fn is_retry(&self) -> bool {
        self.passed_in == self.entry.number
    }
}

impl Timeline {
    /// Returns the tests that both passed and failed under the same conditions.
    pub fn flakes(&self) -> BTreeMap<TestKey, Flake<'_>> {
        let mut reversals = self.reversals();
        drop_shared_causes(&mut reversals);
        let flakes = reversals.into_iter().filter_map(|(test, reversals)| {
            let Reversal { entry, passed_in, .. } = *reversals.first()?;
            let platforms = BTreeSet::from_iter(reversals.iter().map(|it| it.entry.run.platform));
            let outcomes = self.outcomes(test, |run| platforms.contains(&run.platform));
            let passes = outcomes.filter(|(_, outcome)| outcome.has_passed()).count() as u32;
            let failures = reversals.iter().map(|it| it.failures).sum();
            let rate = Rate { failures, tries: failures + passes };
            Some((test, Flake { rate, platforms, failed_in: entry, passed_in }))
        });
        flakes.collect()
    }

    /// Returns each test's reversals, newest first. A failure proves nothing in a run that overlapped
    /// another, since the two may have clashed, nor in one with very many failures.
    fn reversals(&self) -> BTreeMap<TestKey, Vec<Reversal<'_>>> {
        // The reports of one CI job are judged both singly and together.
        let mut jobs = HashMap::new();
        for entry in self.0.iter().filter(|entry| entry.run.run_id.is_some()) {
            let job =
                jobs.entry(entry.run.job()).or_insert((entry.number, FailureCounts::default()));
            job.1 += FailureCounts::of(entry);
        }
        let mut reversals = BTreeMap::<_, Vec<_>>::new();
        for entry in self.without_discarded_edits().filter(|entry| !entry.run.details.overlapped) {
            let own = FailureCounts::of(entry);
            let (job, of_job) = jobs.get(&entry.run.job()).copied().unwrap_or((entry.number, own));
            for &FailureRecord { test, failures, passed_in, .. } in &entry.failure_records {
                let Some(passed_in) = passed_in else { continue };
                let reversal = Reversal { entry, failures, passed_in, job };
                if reversal.is_retry() || !(own.is_outage() || of_job.is_outage()) {
                    reversals.entry(test).or_default().push(reversal);
                }
            }
        }
        reversals
    }

    /// Returns the runs, newest first, but for those on edits after which their lane went back to the
    /// clean commit.
    fn without_discarded_edits(&self) -> impl Iterator<Item = &TimelineEntry> {
        let (mut went_back, mut kept) = (HashSet::new(), HashSet::new());
        self.0.iter().filter(move |&entry| {
            let (run, place) = (&entry.run, (entry.run.lane(), &entry.run.commit));
            if !run.uncommitted && !run.ingested {
                went_back.insert(place);
            } else if run.uncommitted && went_back.contains(&place) {
                return kept.contains(&run.source);
            }
            kept.insert(run.source);
            true
        })
    }
}

/// Drops the reversals of tests that have failed in exactly the same runs as several others. Flakes
/// fail independently; tests that use a service that was not started do not.
fn drop_shared_causes(reversals: &mut BTreeMap<TestKey, Vec<Reversal<'_>>>) {
    let mut by_jobs = HashMap::<BTreeSet<_>, Vec<_>>::new();
    for of_test in reversals.values_mut() {
        let jobs = of_test.iter().filter(|it| !it.is_retry()).map(|it| it.job);
        by_jobs.entry(jobs.collect()).or_default().push(of_test);
    }
    let shared = by_jobs.into_values().filter(|tests| tests.len() >= LEAST_SHARING_A_CAUSE);
    for of_test in shared.flatten() {
        of_test.retain(Reversal::is_retry);
    }
}

/// The counts by which a run is judged to have suffered an outage of its machine.
#[derive(Clone, Copy, Default)]
struct FailureCounts {
    /// The failures that are not known to repeat. Those that always repeat are caused by the source,
    /// and must not hide a flake among them.
    unrepeated: u64,
    /// The tests that passed or failed.
    ran: u64,
}

impl FailureCounts {
    fn of(entry: &TimelineEntry) -> Self {
        let is_unrepeated =
            |record: &&FailureRecord| record.passed_in.is_some() || !record.repeated;
        let unrepeated = entry.failure_records.iter().filter(is_unrepeated).count() as u64;
        Self { unrepeated, ran: entry.ran }
    }

    /// Returns whether so many tests failed at once that the machine is the likely cause: 5 of 12,
    /// 15 of 100, or 100 of 5,000.
    fn is_outage(&self) -> bool {
        self.unrepeated >= 5 && self.unrepeated * self.unrepeated >= 2 * self.ran
    }
}

impl AddAssign for FailureCounts {
    fn add_assign(&mut self, other: Self) {
        self.unrepeated += other.unrepeated;
        self.ran += other.ran;
    }
}
