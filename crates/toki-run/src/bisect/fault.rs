//! Works out what is wrong with the bad commit, and the smallest command that shows it.

use std::fmt;

use toki_evidence::narrowing;
use toki_model::{Code, Command, CommitResult, FullReceipt, Probed, Problem, Rate, Result, TestId};

use super::search::Search;
use crate::probe::{Probe, failed_tests, takes_filters};

/// How many runs on the bad commit, from the first that fails, estimate the fault's rate.
const RATE_RUNS: u32 = 5;

/// What is searched for.
pub(super) struct Fault {
    symptom: Symptom,
    command: Command,
}

enum Symptom {
    /// This test fails.
    Test(TestId),
    /// The tests do not build.
    Build,
    /// The command fails, and no test or build accounts for that.
    Exit,
}

impl Fault {
    /// Finds the fault of the bad commit, and how often it shows there. The command is run up to
    /// `runs` times until it fails. This also fixes the platform of all later probes.
    pub(super) async fn find(search: &mut Search<'_>, runs: u32) -> Result<(Self, Rate)> {
        let (bad, whole) = (search.commits.len() - 1, search.prober.whole_command());
        search.prober.note(format!("running the bad commit, {:.10}", search.commits[bad]));
        let mut failed = None;
        for _ in 0..runs {
            let receipt = search.run(bad, &whole, 0).await??.receipt?;
            search.prober.request.required_platform = Some(receipt.platform.platform);
            if !receipt.exit.is_success() || failed_tests(&receipt).next().is_some() {
                failed = Some(receipt);
                break;
            }
        }
        let receipt = failed.ok_or_else(|| {
            Problem::new(
                Code::CannotBisect,
                format!("the command never failed in {runs} runs on the bad commit, {:.10}", search.commits[bad]),
                "commit the edits that make it fail, give another --bad, or raise --runs for a rare flake",
            )
        })?;

        let mut smaller = Vec::new();
        let symptom = match Self::choose_test(search, &receipt).await? {
            Some(test) => {
                let command = &search.prober.request.command;
                let alone = || narrowing::to_tests(command, &test.suite, &[&test.name]);
                smaller.extend(takes_filters(&receipt, &test.suite).then(alone));
                smaller.push(narrowing::to_suite(command, &test.suite));
                Symptom::Test(test)
            }
            None if receipt.evidence.run.as_ref().is_some_and(|it| it.build_failed) => {
                Symptom::Build
            }
            None => Symptom::Exit,
        };
        smaller.push(whole.clone());
        smaller.dedup();
        let mut fault = Self { symptom, command: whole.clone() };
        // A test may fail only after another of its suite, or of an earlier suite.
        for command in smaller {
            let is_whole = command == whole;
            fault.command = command;
            let mut rate = if is_whole { Rate { failures: 1, tries: 1 } } else { Rate::default() };
            let mut left = if is_whole { RATE_RUNS - 1 } else { runs };
            while left > 0 {
                let CommitResult::Ran(more) =
                    fault.result_in(&search.run(bad, &fault.command, 0).await??)
                else {
                    break;
                };
                left =
                    if rate.failures == 0 && more.failures > 0 { RATE_RUNS - 1 } else { left - 1 };
                rate += more;
            }
            if rate.failures > 0 {
                search
                    .prober
                    .note(format!("{fault} there in {} of {} runs", rate.failures, rate.tries));
                return Ok((fault, rate));
            }
        }
        unreachable!("the whole command has failed")
    }

    /// Returns the failed test to follow. Of several, that is one that the good commit does not fail,
    /// and if possible one that fails again.
    async fn choose_test(search: &Search<'_>, receipt: &FullReceipt) -> Result<Option<TestId>> {
        let mut tests =
            Vec::from_iter(failed_tests(receipt).map(|(suite, it)| TestId::new(suite, &it.name)));
        for (commit, must_fail) in [(0, false), (search.commits.len() - 1, true)] {
            if tests.len() > 1
                && let Ok(probe) = search.run(commit, &search.prober.whole_command(), 0).await?
            {
                let has_failed = |test: &TestId| {
                    Self::rate_of(probe.result_of(test)).is_some_and(|it| it.failures > 0)
                };
                let kept =
                    Vec::from_iter(tests.iter().filter(|it| has_failed(it) == must_fail).cloned());
                tests = if kept.is_empty() { tests } else { kept };
            }
        }
        Ok(tests.into_iter().next())
    }

    fn rate_of(result: Probed<'_>) -> Option<Rate> {
        match result {
            Probed::Ran(record) => Some(Rate::of(record)),
            Probed::Absent | Probed::BuildFailed | Probed::NoResult => None,
        }
    }

    /// Returns the command that shows it.
    pub(super) fn command(&self) -> &Command {
        &self.command
    }

    /// Returns the test that fails, if one does.
    pub(super) fn test(&self) -> Option<&TestId> {
        match &self.symptom {
            Symptom::Test(test) => Some(test),
            Symptom::Build | Symptom::Exit => None,
        }
    }

    /// Returns what a probe of its command shows.
    pub(super) fn result_in(&self, probe: &Probe) -> CommitResult {
        let once =
            |has_failed: bool| CommitResult::Ran(Rate { failures: has_failed.into(), tries: 1 });
        let build_failed = probe.tests().is_some_and(|it| it.build_failed);
        match &self.symptom {
            Symptom::Test(test) => match probe.result_of(test) {
                Probed::Absent => CommitResult::LacksTest,
                result => Self::rate_of(result).map_or(CommitResult::Unusable, CommitResult::Ran),
            },
            Symptom::Build => once(build_failed),
            Symptom::Exit if build_failed => CommitResult::Unusable,
            Symptom::Exit => once(probe.receipt.as_ref().is_ok_and(|it| !it.exit.is_success())),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.symptom {
            Symptom::Test(test) => write!(f, "{test} fails"),
            Symptom::Build => f.write_str("the build fails"),
            Symptom::Exit => f.write_str("the command fails"),
        }
    }
}
