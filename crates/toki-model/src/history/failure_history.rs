//! What history says of a test that has just failed: that it is flaky, or was already failing.

use std::collections::BTreeMap;

use super::{
    AggregateOutcome, FailureHistory, FailureRecord, Flake, RecordedRun, TestKey, Timeline,
    TimelineEntry,
};
use crate::{
    ObjectId,
    text::{checked_string, is_lower_hex},
};

checked_string!(
    /// The first twelve digits of a commit's name.
    CommitPrefix, "twelve hexadecimal digits", |text| text.len() == 12 && is_lower_hex(text)
);

impl From<&ObjectId> for CommitPrefix {
    fn from(commit: &ObjectId) -> Self {
        Self(commit.as_str()[..12].to_owned())
    }
}

/// The runs that bear on the failures of one run.
pub struct FailureContext<'a> {
    timeline: &'a Timeline,
    run: &'a RecordedRun,
    flakes: BTreeMap<TestKey, Flake<'a>>,
    /// The runs on each ancestor of the source, or on edits of it, nearest first.
    ancestors: Vec<Vec<&'a TimelineEntry>>,
}

impl<'a> FailureContext<'a> {
    /// Finds the runs for `run`, given its commit's nearest `ancestors`, nearest first.
    pub fn new(timeline: &'a Timeline, run: &'a RecordedRun, ancestors: &[CommitPrefix]) -> Self {
        let edited = run.commit.as_ref().filter(|_| run.uncommitted).map(CommitPrefix::from);
        let runs_on = |commit: &CommitPrefix| {
            let is_on_it = |entry: &&TimelineEntry| {
                let RecordedRun { commit: checked_out, platform, .. } = &entry.run.base;
                let is_at_it = |it: &ObjectId| it.as_str().starts_with(commit.as_str());
                *platform == run.platform && checked_out.as_ref().is_some_and(is_at_it)
            };
            timeline.0.iter().filter(is_on_it).collect()
        };
        let ancestors = edited.iter().chain(ancestors).map(runs_on).collect();
        Self { timeline, run, flakes: timeline.flakes(), ancestors }
    }

    /// Returns every run on a clean ancestor.
    pub fn runs_on_ancestors(&self) -> impl Iterator<Item = &'a TimelineEntry> {
        self.ancestors.iter().flatten().copied().filter(|entry| !entry.run.uncommitted)
    }

    /// Returns the history of a test that failed. `is_alike` says whether a run on an ancestor ran
    /// the test's suite in the same way.
    pub fn of(&self, test: TestKey, is_alike: impl Fn(&TimelineEntry) -> bool) -> FailureHistory {
        let flake = self.flakes.get(&test);
        let is_explained = |failures| flake.is_some_and(|it| it.explains(failures, self.run));
        let on_source = self.failures_in_a_row(test, |it| it.shares_source_with(self.run));
        let in_a_row =
            on_source.max(self.failures_in_a_row(test, |it| it.lane() == self.run.lane()));

        let (mut first_bad, mut failures) = (None, 0);
        for runs in &self.ancestors {
            let alike = Vec::from_iter(runs.iter().filter(|entry| is_alike(entry)));
            // Edits that passed may since have been committed, so they too end the series.
            if alike.iter().any(|it| it.outcome(test).is_some_and(AggregateOutcome::has_passed)) {
                break;
            }
            let clean = alike.into_iter().filter(|entry| !entry.run.uncommitted);
            for entry in clean.filter(|entry| entry.outcome(test).is_some()) {
                first_bad = Some((&entry.run.base).into());
                failures += failures_in(entry, test);
            }
        }
        FailureHistory {
            flaky: flake.map(|it| it.rate).filter(|_| is_explained(in_a_row)),
            already_failing: first_bad.filter(|_| !is_explained(failures)),
        }
    }

    /// Returns how often a test has failed since it last passed, in the runs that are `wanted`.
    fn failures_in_a_row(&self, test: TestKey, wanted: impl Fn(&RecordedRun) -> bool) -> u32 {
        let failed = self.timeline.outcomes(test, wanted).take_while(|it| !it.1.has_passed());
        failed.map(|(entry, _)| failures_in(entry, test)).sum()
    }
}

fn failures_in(entry: &TimelineEntry, test: TestKey) -> u32 {
    FailureRecord::find(&entry.failure_records, test).map_or(0, |record| record.failures)
}
