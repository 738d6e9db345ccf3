//! `toki stress`: repeats a test run on one snapshot, and counts each test's failures.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde::Serialize;
use toki_model::{
    Code, FullSummary, Platform, Problem, Rate, RequestId, Result, SourceId, Summary, TestId,
    TestOutcome, TestRecord, TestRun, Verdict, status,
};
use toki_run::{RunHandle, RunPlan};

use super::Context;
use crate::{
    cli::{RunOptions, StressOptions},
    console::{count, history, table},
    signals::Signals,
};

/// The results of the runs that have ended so far.
#[derive(Default)]
struct StressResults {
    runs: Vec<FullSummary>,
    /// How many of the runs were not cut short, and so have test results that count.
    complete_runs: u32,
    tests: BTreeMap<TestId, TestFailures>,
}

/// The failures of one test.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct TestFailures {
    rate: Rate,
    /// How many of the failures were in runs that overlapped another on their machine.
    overlapped_failures: u32,
    first_failed_in: Option<RequestId>,
}

/// The document that `toki stress` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StressReport<'a> {
    source: Option<SourceId>,
    platform: Option<Platform>,
    runs: usize,
    passed_runs: usize,
    overlapped_runs: usize,
    requests: Vec<&'a RequestId>,
    /// Sorted with the highest failure rate first.
    tests: Vec<TestFailureRate<'a>>,
}

/// One test's entry in the report.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TestFailureRate<'a> {
    #[serde(flatten)]
    test: &'a TestId,
    #[serde(flatten)]
    failures: &'a TestFailures,
}

impl Context {
    /// Repeats the run, prints the report, and returns the first exit status that is not 0. `outer`
    /// holds the run options that came before the word `stress`.
    pub(super) async fn stress(&self, options: StressOptions, outer: RunOptions) -> Result<i32> {
        let StressOptions { runs, until_failure, jobs, line, run } = options;
        let run = run.or(outer);
        if run.key.is_some() || run.detach || run.platform.len() > 1 {
            let message = "`toki stress` makes and follows its own requests, on one platform";
            return Err(Problem::new(
                Code::Usage,
                message,
                "leave out --key, --detach and any second --platform",
            ));
        }
        if run.failed || run.changed {
            let message = "`toki stress` repeats tests that have passed, which --failed and --changed leave out";
            return Err(Problem::new(Code::Usage, message, "give Cargo a filter instead"));
        }
        // `toki.toml` may name several platforms, of which only the first is used.
        let mut plan = self.plan(run, line)?.swap_remove(0);
        plan.submission.silent = true;
        plan.submission.request.low_priority = true;
        plan.submission.origin.terminal = None;

        let signals = Signals::catch()?;
        let (mut results, mut active) = (StressResults::default(), FuturesUnordered::new());
        // The first run goes alone: it sends the source, and fixes the platform.
        let (mut remaining, mut max_active) = (runs.get(), 1);
        loop {
            while remaining > 0 && active.len() < max_active && !signals.first.is_cancelled() {
                active.push(self.stress_once(plan.with_new_key()?, &signals));
                remaining -= 1;
            }
            let Some(Some(ended)) = signals.second.run_until_cancelled(active.next()).await else {
                break;
            };
            let (summary, tests) = match ended {
                Err(_) if signals.first.is_cancelled() => continue,
                ended => ended?,
            };
            if is_pointless_to_repeat(&summary, tests.as_ref())
                || (until_failure && summary.exit_status() != 0)
            {
                remaining = 0;
            } else if results.runs.is_empty() {
                plan.submission.request.required_platform = summary.platform;
                max_active = match jobs {
                    Some(jobs) => jobs.get() as usize,
                    None => self.count_machines(summary.platform).await?.max(1),
                };
            }
            results.add(summary, tests);
        }
        let report = results.report();
        self.console.report(&report, || report.text());
        let mut statuses = results.runs.iter().map(|run| run.exit_status());
        Ok(match statuses.find(|&status| status != 0) {
            _ if signals.first.is_cancelled() => status::CANCELLED,
            Some(status) => status,
            None if results.tests.is_empty() && !plan.submission.origin.allow_no_tests => {
                status::NOT_PROVEN
            }
            None => 0,
        })
    }

    /// Runs the plan, and returns its summary and, unless it was cut short, its test results.
    async fn stress_once(
        &self,
        plan: RunPlan,
        signals: &Signals,
    ) -> Result<(FullSummary, Option<TestRun>)> {
        let summary = self.run_and_print(&plan, String::new(), signals, &|_| ()).await?.summary;
        if summary.result.receipt.is_none() {
            return Ok((summary, None));
        }
        let payload = RunHandle::new(&self.connection, summary.request.clone()).payload().await?;
        let is_complete = !payload.was_cut_short();
        Ok((summary, payload.evidence.run.filter(|_| is_complete)))
    }

    /// Returns how many machines of this platform are connected. Runs that share a machine may clash,
    /// so each counts once, however many workers it has.
    async fn count_machines(&self, platform: Option<Platform>) -> Result<usize> {
        let workers = self.connection.call(async |client| client.workers().await).await?;
        let eligible = workers.iter().filter(|worker| Some(worker.profile.platform) == platform);
        Ok(eligible.map(|worker| worker.name.subject()).collect::<BTreeSet<_>>().len())
    }
}

/// Whether the run had no tests or did not build, so that repeating it would tell nothing.
fn is_pointless_to_repeat(summary: &Summary, tests: Option<&TestRun>) -> bool {
    matches!(summary.result.findings.verdict, None | Some(Verdict::NoTests))
        || tests.is_some_and(|tests| tests.build_failed)
}

impl StressResults {
    /// Adds a run. Each retry of a test within the run counts as a failed try.
    fn add(&mut self, summary: FullSummary, tests: Option<TestRun>) {
        for (suite, record) in tests.iter().flat_map(TestRun::records) {
            if matches!(record.outcome, TestOutcome::Passed | TestOutcome::Failed) {
                let test = self.tests.entry(TestId::new(suite, &record.name)).or_default();
                let rate @ Rate { failures, .. } = Rate::of(record);
                test.rate += rate;
                if summary.details.overlapped {
                    test.overlapped_failures += failures;
                }
                if failures > 0 {
                    test.first_failed_in.get_or_insert_with(|| summary.request.clone());
                }
            }
        }
        self.complete_runs += u32::from(tests.is_some());
        // A record for a whole suite exists only in runs where it failed, so every complete run
        // counts as a try.
        let suites = self.tests.iter_mut().filter(|(it, _)| TestRecord::stands_for_suite(&it.name));
        for (_, TestFailures { rate, .. }) in suites {
            rate.tries = self.complete_runs.max(rate.failures);
        }
        self.runs.push(summary);
    }

    fn report(&self) -> StressReport<'_> {
        let mut tests: Vec<_> =
            self.tests.iter().map(|(test, failures)| TestFailureRate { test, failures }).collect();
        tests.sort_by(|a, b| b.failures.rate.estimate().total_cmp(&a.failures.rate.estimate()));
        let has_passed = |run: &&FullSummary| run.result.findings.verdict == Some(Verdict::Passed);
        StressReport {
            source: self.runs.first().and_then(|first| first.result.source),
            platform: self.runs.first().and_then(|first| first.platform),
            runs: self.runs.len(),
            passed_runs: self.runs.iter().filter(has_passed).count(),
            overlapped_runs: self.runs.iter().filter(|run| run.details.overlapped).count(),
            requests: self.runs.iter().map(|run| &run.request).collect(),
            tests,
        }
    }
}

impl StressReport<'_> {
    /// Formats the report: a table of the tests that failed, and then totals.
    fn text(&self) -> String {
        let (failed, never_failed): (Vec<_>, Vec<_>) =
            self.tests.iter().partition(|it| it.failures.rate.failures > 0);
        let mut lines = Vec::new();
        if !failed.is_empty() {
            let rows = failed.iter().map(|TestFailureRate { test, failures }| {
                let first =
                    failures.first_failed_in.as_ref().map(ToString::to_string).unwrap_or_default();
                [history::rate(failures.rate), first, test.to_string()]
            });
            let header = ["FAILS", "FIRST IN", "TEST"].map(String::from);
            lines.push(table([header].into_iter().chain(rows)));
        }
        let overlapped: u32 = failed.iter().map(|it| it.failures.overlapped_failures).sum();
        if overlapped > 0 {
            lines.push(format!(
                "{} came while another run of this project was on the same machine, so a clash over \
                 a port or a database may be the cause; repeat with --jobs 1 and nothing else running",
                count(overlapped as usize, "failure")
            ));
        }
        if let Some(least) =
            never_failed.iter().map(|it| it.failures.rate).min_by_key(|rate| rate.tries)
        {
            lines.push(format!(
                "{} never failed: {}",
                count(never_failed.len(), "test"),
                history::rate(least)
            ));
        }
        if self.tests.is_empty() {
            lines.push("no test ran to its end; `toki logs last` shows why".to_owned());
        }
        lines.push(format!("{} of {} passed", self.passed_runs, count(self.runs, "run")));
        lines.join("\n")
    }
}
