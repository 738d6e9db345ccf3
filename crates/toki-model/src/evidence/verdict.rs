//! The rule that derives a verdict from test records.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TestOutcome, TestRun};
use crate::{Ending, Exit, text::words};

words! {
    /// The overall result of a command that runs tests.
    Verdict {
        /// Every selected test reported, at least one passed, none failed, and the command exited 0.
        Passed = "passed",
        /// A test or the build failed, or the command exited with another code than 0.
        Failed = "failed",
        /// No test failed, but results are missing or the command was killed.
        Incomplete = "incomplete",
        /// The command exited 0 without running any test.
        NoTests = "no-tests",
    }
    unknown = Incomplete;
}

impl Verdict {
    /// Returns the verdict that the records support, for a command that ended with `exit`.
    pub(super) fn of(run: &TestRun, exit: Exit) -> Self {
        let reconciled = Reconciliation::of(run);
        let is_complete = run.evidence_gaps().is_empty() && reconciled.is_exact();
        let counts = reconciled.counts;
        if counts.failed > 0 || run.build_failed {
            Self::Failed
        } else if exit.ending != Ending::Exited || !is_complete {
            Self::Incomplete
        } else if !exit.is_success() {
            Self::Failed
        } else if counts.passed == 0 {
            Self::NoTests
        } else {
            Self::Passed
        }
    }

    /// Turns the JSON of any verdict but `failed` into `incomplete`.
    pub(crate) fn withdraw_pass(json: &mut serde_json::Value) {
        if json.as_str().is_some_and(|word| word != Self::Failed.as_str()) {
            *json = Self::Incomplete.as_str().into();
        }
    }
}

/// The number of a run's tests with each outcome. The four outcomes add up to `selected`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// The tests that the runner or the selection manifest selected.
    pub selected: usize,
    /// Those that passed.
    pub passed: usize,
    /// Those that failed.
    pub failed: usize,
    /// Those that the runner skipped.
    pub skipped: usize,
    /// Those that did not report exactly one result.
    pub missing: usize,
}

/// The comparison of a run's records with the tests that were selected.
pub(super) struct Reconciliation<'a> {
    pub(super) counts: Counts,
    /// The suite and name of each test that lacks a result. That includes skipped tests which the
    /// selection manifest requires.
    pub(super) unreported: Vec<(&'a str, &'a str)>,
    /// How many more records there are than selected tests.
    pub(super) surplus: usize,
}

impl TestRun {
    /// Returns whether each selected or required test has exactly one result.
    pub(crate) fn is_reconciled(&self) -> bool {
        Reconciliation::of(self).is_exact()
    }
}

impl<'a> Reconciliation<'a> {
    fn is_exact(&self) -> bool {
        self.counts.missing == 0 && self.unreported.is_empty() && self.surplus == 0
    }

    pub(super) fn of(run: &'a TestRun) -> Self {
        use TestOutcome::{Failed, Missing, Passed, Skipped};

        let mut outcomes = HashMap::new();
        for (suite, test) in run.records() {
            // A test with two records counts as missing, unless one of them is a failure.
            let merge = |first: &mut _| {
                *first = if *first == Failed || test.outcome == Failed { Failed } else { Missing }
            };
            outcomes.entry((suite, test.name.as_str())).and_modify(merge).or_insert(test.outcome);
        }
        let nameless = run.selected.saturating_sub(outcomes.len());
        let surplus = run.records().count().saturating_sub(run.selected);

        let required = (run.selection.iter().flat_map(|selection| &selection.tests))
            .map(|test| (test.suite.as_str(), test.name.as_str()));
        let mut unreported: Vec<_> = required
            .filter(|id| matches!(outcomes.entry(*id).or_insert(Missing), Missing | Skipped))
            .collect();
        let recorded = run.records().map(|(suite, test)| (suite, test.name.as_str()));
        unreported.extend(recorded.filter(|id| outcomes[id] == Missing));
        let mut seen = HashSet::new();
        unreported.retain(|id| seen.insert(*id));

        let count = |wanted| outcomes.values().filter(|outcome| **outcome == wanted).count();
        let counts = Counts {
            selected: outcomes.len().saturating_add(nameless),
            passed: count(Passed),
            failed: count(Failed),
            skipped: count(Skipped),
            missing: count(Missing).saturating_add(nameless),
        };
        Self { counts, unreported, surplus }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::{prelude::*, sample::Index};

    use super::{TestOutcome::*, *};
    use crate::{Durations, Evidence, Selection, Suite, TestId, TestRecord};

    /// Returns a run of one suite `s`, whose tests are `t0`, `t1` and so on.
    pub(in crate::evidence) fn run_of(outcomes: &[TestOutcome]) -> TestRun {
        let record = |(index, outcome): (_, &_)| TestRecord::new(format!("t{index}"), *outcome);
        let tests = outcomes.iter().enumerate().map(record).collect();
        let suites = vec![Suite { name: "s".to_owned(), durations: Durations::Measured, tests }];
        TestRun { selected: outcomes.len(), suites, ..TestRun::default() }
    }

    fn judge(run: TestRun, exit: Exit) -> Verdict {
        let stored = Some(Verdict::Passed);
        Evidence { verdict: stored, run: Some(run), ..Evidence::default() }.judge(exit).unwrap()
    }

    #[test]
    fn the_first_rule_that_applies_gives_the_verdict() {
        for (outcomes, exit, expected) in [
            (&[Failed, Missing][..], Exit::TIMED_OUT, Verdict::Failed),
            (&[Failed], Exit::exited(0), Verdict::Failed),
            (&[Passed], Exit::TIMED_OUT, Verdict::Incomplete),
            (&[Passed], Exit::signalled(9), Verdict::Incomplete),
            (&[Passed, Missing], Exit::exited(0), Verdict::Incomplete),
            (&[Passed, Missing], Exit::exited(101), Verdict::Incomplete),
            (&[Passed], Exit::exited(1), Verdict::Failed),
            (&[], Exit::exited(1), Verdict::Failed),
            (&[], Exit::exited(0), Verdict::NoTests),
            (&[Skipped], Exit::exited(0), Verdict::NoTests),
            (&[Passed, Skipped], Exit::exited(0), Verdict::Passed),
        ] {
            assert_eq!(judge(run_of(outcomes), exit), expected, "{outcomes:?} {exit:?}");
        }
    }

    #[test]
    fn a_stored_verdict_without_records_counts_for_nothing() {
        let evidence = Evidence { verdict: Some(Verdict::Passed), ..Evidence::default() };
        assert_eq!(evidence.judge(Exit::exited(0)), None);
    }

    #[test]
    fn a_gap_is_incomplete_unless_the_build_failed() {
        let run = TestRun { gaps: vec!["no records".to_owned()], ..run_of(&[Passed]) };
        assert_eq!(judge(run.clone(), Exit::exited(0)), Verdict::Incomplete);
        assert_eq!(judge(TestRun { build_failed: true, ..run }, Exit::exited(1)), Verdict::Failed);
    }

    #[test]
    fn a_test_in_the_selection_manifest_must_have_run() {
        let requiring = |name| {
            let selection = Some(Selection { tests: vec![TestId::new("s", name)] });
            judge(TestRun { selection, ..run_of(&[Passed, Skipped]) }, Exit::exited(0))
        };
        assert_eq!(requiring("t0"), Verdict::Passed);
        assert_eq!(requiring("t1"), Verdict::Incomplete);
        assert_eq!(requiring("absent"), Verdict::Incomplete);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn dropping_or_doubling_records_never_passes(
            rest in prop::collection::vec(prop::sample::select(&[Passed, Skipped][..]), 1..8),
            (drop, double) in any::<(Option<Index>, Option<Index>)>(),
        ) {
            let mut run = run_of(&[&[Passed], &rest[..]].concat());
            let tests = &mut run.suites[0].tests;
            if let Some(index) = drop {
                tests.remove(index.index(tests.len()));
            }
            if let Some(index) = double {
                tests.push(index.get(tests).clone());
            }
            let untouched = drop.is_none() && double.is_none();
            let expected = if untouched { Verdict::Passed } else { Verdict::Incomplete };
            prop_assert_eq!(judge(run, Exit::exited(0)), expected);
        }
    }
}
