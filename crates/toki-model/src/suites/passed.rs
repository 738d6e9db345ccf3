//! The rule of `--failed`: which tests have passed, so that every other one is owed.
//!
//! Tests of one name are told apart only by their order, which an edit can change. So they are a
//! *group*, which has passed only if each of them has.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Evidence, NotRun, NotRunReason, RunDetails, TestOutcome, TestRecord, Verdict,
    evidence::group_of,
};

/// The groups of one suite that have passed, each with its number of tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PassedTests(BTreeMap<String, usize>);

impl PassedTests {
    /// Returns whether no test has passed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the names of the passed tests that have no namesake.
    pub fn unique_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, size)| **size == 1).map(|(name, _)| name.as_str())
    }

    /// Returns whether the name of a passed test starts with `prefix`.
    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.0.range(prefix.to_owned()..).next().is_some_and(|(name, _)| name.starts_with(prefix))
    }

    /// Given the names of all the tests that a suite has now, returns whether each is owed.
    pub fn owed(&self, names: &[&str]) -> Vec<bool> {
        let mut sizes = HashMap::<_, usize>::new();
        for name in names {
            *sizes.entry(group_of(name)).or_default() += 1;
        }
        let groups = names.iter().map(|name| group_of(name));
        groups.map(|group| self.0.get(group) != sizes.get(group)).collect()
    }
}

/// The results of a checkout's runs of one command. Add them newest first, up to and including the
/// first that did not have `--failed`.
#[derive(Default)]
pub struct EarlierRuns(BTreeMap<String, SuiteResults>);

#[derive(Default)]
struct SuiteResults {
    /// Each group's size in the newest run that has it; none unless all of it passed there.
    groups: BTreeMap<String, Option<usize>>,
    /// Whether older runs no longer count.
    is_final: bool,
}

impl EarlierRuns {
    /// Adds a run's results for the suites that are `wanted`.
    pub fn add(
        &mut self,
        evidence: &Evidence,
        details: &RunDetails,
        wanted: impl Fn(&str) -> bool,
    ) {
        let Evidence { run: Some(run), verdict, .. } = evidence else { return };
        // A suite runs once for each target, and its records do not say for which.
        if run.configuration.targets.len() > 1 {
            return;
        }
        let is_bad =
            |test: &TestRecord| matches!(test.outcome, TestOutcome::Failed | TestOutcome::Missing);
        // If no test or suite accounts for a failure, such as a crash on exit, any may have caused it.
        let is_run_explained = matches!(verdict, Some(Verdict::Passed | Verdict::NoTests))
            || run.records().any(|(_, test)| is_bad(test))
            || details.suites.values().any(|suite| suite.failed);
        let records: HashMap<_, _> = run.suites.iter().map(|it| (&it.name, &*it.tests)).collect();
        let names: BTreeSet<_> = records.keys().copied().chain(details.suites.keys()).collect();

        for name in names.into_iter().filter(|name| wanted(name)) {
            let results = self.0.entry(name.clone()).or_default();
            if results.is_final {
                continue;
            }
            let tests = records.get(name).copied().unwrap_or_default();
            if !is_run_explained
                || details.suites.get(name).is_some_and(|suite| suite.failed_itself)
            {
                results.is_final = true;
                continue;
            }
            for (group, size) in passed_groups(tests) {
                results.groups.entry(group.to_owned()).or_insert(size);
            }
            let is_narrowed =
                |it: &NotRun| it.suite == *name && it.reason == NotRunReason::PassedBefore;
            results.is_final = !details.not_run.iter().any(is_narrowed);
        }
    }

    /// Returns each suite's name and the tests that have passed.
    pub fn into_passed(self) -> impl Iterator<Item = (String, PassedTests)> {
        self.0.into_iter().map(|(suite, results)| {
            let groups = results.groups.into_iter();
            (suite, PassedTests(groups.filter_map(|(name, size)| Some((name, size?))).collect()))
        })
    }
}

/// Returns each group among `tests`, with its size if all of it passed.
fn passed_groups(tests: &[TestRecord]) -> HashMap<&str, Option<usize>> {
    let mut groups = HashMap::new();
    for test in tests {
        let size = groups.entry(group_of(&test.name)).or_insert(Some(0));
        *size = size.filter(|_| test.outcome == TestOutcome::Passed).map(|size| size + 1);
    }
    groups
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::{TestOutcome::*, *};
    use crate::{Durations, Exit, Suite, SuiteDetails, TestRun};

    /// One run of the suite `s`, which may have left out tests that had passed, and may have failed
    /// on exit.
    struct Run {
        tests: Vec<TestRecord>,
        is_narrowed: bool,
        has_crashed: bool,
    }

    fn whole(tests: &[(&str, TestOutcome)]) -> Run {
        let tests = tests.iter().map(|(name, outcome)| TestRecord::new(*name, *outcome)).collect();
        Run { tests, is_narrowed: false, has_crashed: false }
    }

    /// Returns those of `names` that are owed after these runs, of which the oldest is first.
    fn owed<'a>(runs: &[Run], names: &[&'a str]) -> Vec<&'a str> {
        let mut earlier = EarlierRuns::default();
        for Run { tests, is_narrowed, has_crashed } in runs.iter().rev() {
            let suite =
                Suite { name: "s".into(), durations: Durations::Inferred, tests: tests.clone() };
            let run = TestRun { selected: tests.len(), suites: vec![suite], ..TestRun::default() };
            let mut details = RunDetails::default();
            let (failed, failed_itself) = (*has_crashed, *has_crashed);
            let suite = SuiteDetails { failed, failed_itself, ..SuiteDetails::default() };
            details.suites.insert("s".into(), suite);
            details
                .not_run
                .extend(is_narrowed.then(|| NotRun::new("s", NotRunReason::PassedBefore)));
            let mut evidence = Evidence { run: Some(run), ..Evidence::default() };
            evidence.verdict = evidence.judge(Exit::exited((*has_crashed).into()));
            earlier.add(&evidence, &details, |_| true);
        }
        let passed = earlier.into_passed().next().unwrap_or_default().1;
        names.iter().zip(passed.owed(names)).filter(|(_, it)| *it).map(|(name, _)| *name).collect()
    }

    #[test]
    fn all_but_a_pass_is_owed() {
        let run = whole(&[("a", Passed), ("b", Failed), ("c", Missing), ("d", Skipped)]);
        assert_eq!(owed(&[run], &["a", "b", "c", "d", "new"]), ["b", "c", "d", "new"]);
    }

    #[test]
    fn namesakes_are_owed_together() {
        assert_eq!(owed(&[whole(&[("a", Passed), ("a #2", Failed)])], &["a"]), ["a"]);
        let both = || [whole(&[("a", Passed), ("a #2", Passed)])];
        assert_eq!(owed(&both(), &["a", "a"]), [""; 0]);
        assert_eq!(owed(&both(), &["a", "a", "a"]), ["a"; 3]);
    }

    #[test]
    fn a_failure_that_no_test_accounts_for_makes_the_whole_suite_owed() {
        let first = whole(&[("a", Passed), ("b", Failed)]);
        let second = Run { is_narrowed: true, has_crashed: true, ..whole(&[("b", Passed)]) };
        assert_eq!(owed(&[first, second], &["a", "b"]), ["a", "b"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_test_is_owed_until_it_has_passed(
            rounds in prop::collection::vec(prop::array::uniform4(select(&[Passed, Failed, Missing, Skipped][..])), 1..6),
        ) {
            let names = ["a", "b", "c", "d"];
            let (mut runs, mut expected) = (Vec::new(), names.to_vec());
            for outcomes in rounds {
                let all = names.into_iter().zip(outcomes);
                let tests: Vec<_> = all.filter(|(name, _)| expected.contains(name)).collect();
                runs.push(Run { is_narrowed: tests.len() < names.len(), ..whole(&tests) });
                expected.retain(|name| !tests.contains(&(name, Passed)));
                prop_assert_eq!(&owed(&runs, &names), &expected);
            }
        }
    }
}
