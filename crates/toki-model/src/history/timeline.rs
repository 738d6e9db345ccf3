//! The rules that call a test flaky or failing, over the runs of a period.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    AggregateOutcome, FailureHistory, FailureRecord, Rate, RecordedRun, RunNumber, TestKey, Toll,
};
use crate::Platform;

/// All that the rules need of one run. A test that ran and had no setback passed.
#[derive(Clone, Debug)]
pub struct TimelineEntry {
    pub number: RunNumber,
    pub run: RecordedRun,
    /// How many tests passed or failed.
    pub ran: u64,
    /// In order, those of them that the rules will be asked about.
    pub roster: Arc<[TestKey]>,
    pub setbacks: Vec<FailureRecord>,
}

impl TimelineEntry {
    fn toll(&self) -> Toll {
        Toll::of(&self.setbacks, self.ran)
    }

    fn showing(&self, test: TestKey) -> Option<AggregateOutcome> {
        match FailureRecord::find(&self.setbacks, test) {
            Some(setback) if setback.passed_in == Some(self.number) => {
                Some(AggregateOutcome::Flaked)
            }
            Some(_) => Some(AggregateOutcome::Failed),
            None => self.roster.binary_search(&test).ok().map(|_| AggregateOutcome::Passed),
        }
    }
}

/// A test that both passed and failed under the same conditions.
#[derive(Clone, Debug)]
pub struct Flake<'a> {
    /// Proven failures among those and all passes, on the platforms where it flakes. A failure
    /// that nothing has contradicted may be the source's, so it counts as neither.
    pub rate: Rate,
    pub platforms: BTreeSet<Option<Platform>>,
    /// The latest proof.
    pub failed_in: &'a TimelineEntry,
    pub passed_in: RunNumber,
}

/// A test that fails on the latest source of one branch and platform.
#[derive(Clone, Debug)]
pub struct Breakage<'a> {
    pub test: TestKey,
    /// How many tries have failed since `first_bad`.
    pub failures: u32,
    pub last_good: Option<&'a TimelineEntry>,
    pub first_bad: &'a TimelineEntry,
    pub latest: &'a TimelineEntry,
}

/// Runs, newest first, none of them cut short.
#[derive(Clone, Debug)]
pub struct Timeline(pub Vec<TimelineEntry>);

impl Timeline {
    pub fn flakes(&self) -> BTreeMap<TestKey, Flake<'_>> {
        let mut flakes = BTreeMap::new();
        for (failed_in, is_outage) in self.0.iter().zip(self.outages()) {
            for setback in &failed_in.setbacks {
                // A pass on a retry shows that the machine was not down.
                let is_proof = |passed_in: &_| !is_outage || *passed_in == failed_in.number;
                let Some(passed_in) = setback.passed_in.filter(is_proof) else { continue };
                let (rate, platforms) = Default::default();
                let flake = (flakes.entry(setback.test)).or_insert(Flake {
                    rate,
                    platforms,
                    failed_in,
                    passed_in,
                });
                flake.rate.failures += setback.failures;
                flake.platforms.insert(failed_in.run.platform);
            }
        }
        for (&test, flake) in &mut flakes {
            let showings = self.showings(test, |run| flake.platforms.contains(&run.platform));
            let passes = showings.filter(|(_, showing)| showing.has_passed()).count();
            flake.rate.tries = flake.rate.failures + passes as u32;
        }
        flakes
    }

    /// For each run, whether its machine was down. The reports of one job are also judged together.
    fn outages(&self) -> impl Iterator<Item = bool> {
        let mut jobs = HashMap::<_, Toll>::new();
        for sheet in self.0.iter().filter(|sheet| sheet.run.run_id.is_some()) {
            *jobs.entry(sheet.run.job()).or_default() += sheet.toll();
        }
        self.0.iter().map(move |sheet| {
            sheet.toll().is_outage() || jobs.get(&sheet.run.job()).is_some_and(Toll::is_outage)
        })
    }

    /// Leaves out what a test's known flakiness could explain.
    pub fn breakages(&self) -> Vec<Breakage<'_>> {
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for sheet in &self.0 {
            lanes.entry(sheet.run.lane()).or_default().push(sheet);
        }
        let flakes = self.flakes();
        let mut breakages = Vec::new();
        for lane in lanes.into_values().map(by_change) {
            let setbacks = lane.iter().flat_map(|sheet| &sheet.setbacks);
            let unexcused = setbacks.filter(|setback| setback.passed_in.is_none());
            let suspects: BTreeSet<_> = unexcused.map(|setback| setback.test).collect();
            let broken = suspects.into_iter().filter_map(|test| self.breakage(test, &lane));
            breakages.extend(broken.filter(|breakage| !breakage.is_explained_by(&flakes)));
        }
        breakages
    }

    /// Follows a breakage with no good source back through this longer timeline.
    pub fn trace<'a>(&'a self, breakage: &mut Breakage<'a>) {
        if breakage.last_good.is_none() {
            let lane = breakage.latest.run.lane();
            let lane = by_change(self.0.iter().filter(|sheet| sheet.run.lane() == lane).collect());
            if let Some(traced) = self.breakage(breakage.test, &lane) {
                *breakage = traced;
            }
        }
    }

    /// What is known of `tests`, which failed in `run`.
    pub fn reputations(&self, run: &RecordedRun, tests: &[TestKey]) -> Vec<FailureHistory> {
        let flakes = self.flakes();
        let (same_branch, elsewhere): (Vec<_>, Vec<_>) = (self.0.iter())
            .filter(|sheet| {
                sheet.run.platform == run.platform && !sheet.run.shares_source_with(run)
            })
            .partition(|sheet| sheet.run.branch == run.branch);
        let (same_branch, elsewhere) = (by_change(same_branch), by_change(elsewhere));
        let reputation = |&test: &TestKey| {
            let is_known_here = same_branch.iter().any(|sheet| sheet.showing(test).is_some());
            let before = self.breakage(test, if is_known_here { &same_branch } else { &elsewhere });
            FailureHistory {
                flaky: flakes.get(&test).map(|flake| flake.rate),
                already_failing: (before.filter(|breakage| !breakage.is_explained_by(&flakes)))
                    .map(|breakage| (&breakage.first_bad.run).into()),
            }
        };
        tests.iter().map(reputation).collect()
    }

    /// How the test did in those runs that are `wanted` and ran it, newest first.
    pub fn showings(
        &self,
        test: TestKey,
        wanted: impl Fn(&RecordedRun) -> bool,
    ) -> impl Iterator<Item = (&TimelineEntry, AggregateOutcome)> {
        let sheets = self.0.iter().filter(move |sheet| wanted(&sheet.run));
        sheets.filter_map(move |sheet| Some((sheet, sheet.showing(test)?)))
    }

    /// Walks back through the lane's sources while they are bad. A source is bad if the test has
    /// only failed on it in some configuration, whatever it did in the others.
    fn breakage<'a>(&'a self, test: TestKey, lane: &[&'a TimelineEntry]) -> Option<Breakage<'a>> {
        let mut found: Option<Breakage<'_>> = None;
        for source in lane.chunk_by(|a, b| a.run.shares_source_with(&b.run)) {
            let mut is_bad = false;
            for &sheet in source {
                let setback = FailureRecord::find(&sheet.setbacks, test);
                let Some(setback) = setback.filter(|it| it.passed_in.is_none()) else { continue };
                let (first_bad, latest) = (sheet, sheet);
                let breakage = found.get_or_insert(Breakage {
                    test,
                    failures: 0,
                    last_good: None,
                    first_bad,
                    latest,
                });
                breakage.failures += setback.failures;
                breakage.first_bad = first_bad;
                is_bad = true;
            }
            if !is_bad && let Some(good) = source.iter().find(|it| it.showing(test).is_some()) {
                return found.map(|breakage| Breakage { last_good: Some(good), ..breakage });
            }
        }
        // It never passed on this branch, which may have been made from one where it did.
        let mut breakage = found?;
        let bad = &breakage.first_bad.run;
        let is_before = |run: &RecordedRun| {
            run.platform == bad.platform && run.at <= bad.at && !run.shares_source_with(bad)
        };
        let good = self.showings(test, is_before).find(|(_, showing)| showing.has_passed());
        breakage.last_good = good.map(|(sheet, _)| sheet);
        Some(breakage)
    }
}

/// Puts CI's rerun of an old commit beside that commit's first run. A revert is a new commit, and
/// a user who goes back to an old one has really gone back.
fn by_change(newest_first: Vec<&TimelineEntry>) -> Vec<&TimelineEntry> {
    let mut first_seen = HashMap::new();
    let mut placed = Vec::new();
    for (place, sheet) in newest_first.into_iter().rev().enumerate() {
        let run = &sheet.run;
        let commit = run.commit.as_ref().filter(|_| run.ingested && !run.uncommitted);
        let first = commit.map_or(place, |commit| *first_seen.entry(commit).or_insert(place));
        placed.push((Reverse((first, place)), sheet));
    }
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, sheet)| sheet).collect()
}

impl Breakage<'_> {
    fn is_explained_by(&self, flakes: &BTreeMap<TestKey, Flake<'_>>) -> bool {
        flakes.get(&self.test).is_some_and(|flake| {
            flake.platforms.contains(&self.latest.run.platform)
                && flake.rate.explains(self.failures)
        })
    }
}
