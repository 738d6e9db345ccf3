//! Works out what is wrong with the bad commit, and the smallest command that shows it.

use std::fmt;

use toki_evidence::narrowing;
use toki_model::{Code, Command, CommitResult, FullReceipt, Probed, Problem, Rate, Result, TestId};

use super::search::Search;
use crate::probe::{Probe, failed_tests, takes_filters, unfinished_suites};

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
    /// This suite crashes or hangs before all its tests have reported.
    Unfinished(String),
    /// The tests do not build.
    Build,
    /// The command fails, and no test or build accounts for that.
    Exit,
}

impl Fault {
    /// Finds the fault of the bad commit, and how often it shows there. The command is run up to
    /// `runs` times until it fails. This also fixes the platform of all later probes. A test in
    /// `preferred` is followed rather than another.
    pub(super) async fn find(
        search: &mut Search<'_>,
        runs: u32,
        preferred: &[TestId],
    ) -> Result<(Self, Rate)> {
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
        let symptom = Self::choose_symptom(search, &receipt, preferred).await?;
        let command = &search.prober.request.command;
        match &symptom {
            Symptom::Test(test) => {
                let alone = || narrowing::to_tests(command, &test.suite, &[&test.name]);
                smaller.extend(takes_filters(&receipt, &test.suite).then(alone));
                smaller.push(narrowing::to_suite(command, &test.suite));
            }
            Symptom::Unfinished(suite) => smaller.push(narrowing::to_suite(command, suite)),
            Symptom::Build | Symptom::Exit => {}
        }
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

    /// Returns the symptom to follow. Of several, that is one that the good commit does not have, and
    /// if possible one that shows again.
    async fn choose_symptom(
        search: &Search<'_>,
        receipt: &FullReceipt,
        preferred: &[TestId],
    ) -> Result<Symptom> {
        let mut tests =
            Vec::from_iter(failed_tests(receipt).map(|(suite, it)| TestId::new(suite, &it.name)));
        if tests.iter().any(|it| preferred.contains(it)) {
            tests.retain(|it| preferred.contains(it));
        }
        let unfinished =
            unfinished_suites(receipt).into_iter().map(|it| Symptom::Unfinished(it.to_owned()));
        let mut symptoms = Vec::from_iter(tests.into_iter().map(Symptom::Test).chain(unfinished));
        for (commit, must_show) in [(0, false), (search.commits.len() - 1, true)] {
            if symptoms.len() > 1
                && let Ok(probe) = search.run(commit, &search.prober.whole_command(), 0).await?
            {
                let is_wanted = |it: &Symptom| {
                    matches!(it.result_in(&probe), CommitResult::Ran(Rate { failures: 1.., .. }))
                        == must_show
                };
                if symptoms.iter().any(is_wanted) {
                    symptoms.retain(is_wanted);
                }
            }
        }
        let build_failed = receipt.evidence.run.as_ref().is_some_and(|it| it.build_failed);
        Ok(symptoms.into_iter().next().unwrap_or(if build_failed {
            Symptom::Build
        } else {
            Symptom::Exit
        }))
    }

    /// Returns the command that shows it.
    pub(super) fn command(&self) -> &Command {
        &self.command
    }

    /// Returns the test that fails, if one does.
    pub(super) fn test(&self) -> Option<&TestId> {
        match &self.symptom {
            Symptom::Test(test) => Some(test),
            Symptom::Unfinished(_) | Symptom::Build | Symptom::Exit => None,
        }
    }

    /// Returns what a probe of its command shows.
    pub(super) fn result_in(&self, probe: &Probe) -> CommitResult {
        self.symptom.result_in(probe)
    }
}

impl Symptom {
    fn result_in(&self, probe: &Probe) -> CommitResult {
        let once =
            |has_failed: bool| CommitResult::Ran(Rate { failures: has_failed.into(), tries: 1 });
        let build_failed = probe.tests().is_some_and(|it| it.build_failed);
        let Ok(receipt) = &probe.receipt else { return CommitResult::Unusable };
        match self {
            Self::Test(test) => match probe.result_of(test) {
                Probed::Ran(record) => CommitResult::Ran(Rate::of(record)),
                Probed::Absent => CommitResult::LacksTest,
                Probed::BuildFailed | Probed::NoResult => CommitResult::Unusable,
            },
            Self::Build => once(build_failed),
            Self::Unfinished(_) | Self::Exit if build_failed => CommitResult::Unusable,
            Self::Unfinished(suite) => once(unfinished_suites(receipt).contains(suite.as_str())),
            Self::Exit => once(!receipt.exit.is_success()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.symptom {
            Symptom::Test(test) => write!(f, "{test} fails"),
            Symptom::Unfinished(suite) => write!(f, "{suite} crashes or hangs"),
            Symptom::Build => f.write_str("the build fails"),
            Symptom::Exit => f.write_str("the command fails"),
        }
    }
}
