//! The rule that turns records into a verdict.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, TestOutcome, TestRun};
use crate::{Ending, Exit, text::words};

words! {
    Verdict {
        Passed = "passed",
        Failed = "failed",
        Incomplete = "incomplete",
        NoTests = "no-tests",
    }
}

/// The last four add up to `selected`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub selected: usize,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub missing: usize,
}

impl Evidence {
    /// The verdict that the records support, for a command that ended so. The stored verdict plays
    /// no part.
    pub fn judge(&self, exit: Exit) -> Option<Verdict> {
        let run = self.run.as_ref()?;
        let Tally { counts, unreported, surplus } = Tally::of(run);
        let whole =
            run.gaps.is_empty() && counts.missing == 0 && unreported.is_empty() && surplus == 0;
        Some(if counts.failed > 0 || run.build_failed {
            Verdict::Failed
        } else if exit.ending != Ending::Exited || !whole {
            Verdict::Incomplete
        } else if !exit.is_success() {
            Verdict::Failed
        } else if counts.passed == 0 {
            Verdict::NoTests
        } else {
            Verdict::Passed
        })
    }
}

/// A run's records, checked against what was selected.
pub(super) struct Tally<'a> {
    pub(super) counts: Counts,
    /// Suites and names of the tests that owe a result, a manifest's skipped ones included.
    pub(super) unreported: Vec<(&'a str, &'a str)>,
    /// How many more records there are than selected tests.
    pub(super) surplus: usize,
}

impl<'a> Tally<'a> {
    pub(super) fn of(run: &'a TestRun) -> Self {
        use TestOutcome::{Failed, Missing, Passed, Skipped};

        let mut outcomes = HashMap::new();
        for (suite, test) in run.records() {
            // A second record voids the first, except that a failure always stands.
            let void = |first: &mut _| {
                *first = if *first == Failed || test.outcome == Failed { Failed } else { Missing }
            };
            outcomes.entry((suite, test.name.as_str())).and_modify(void).or_insert(test.outcome);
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
    use crate::{Durations, Selection, Suite, TestId, TestRecord};

    /// One suite `s`, whose tests are `t0`, `t1` and so on.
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
    fn a_manifests_test_must_have_run() {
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
