//! `toki stress`: repeats a test run on one snapshot, and counts each test's failures.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde::Serialize;
use toki_model::{
    Code, Platform, Problem, Rate, RequestId, Result, SourceId, Summary, TestId, TestOutcome,
    TestRecord, TestRun, Verdict, status,
};
use toki_run::{RunHandle, RunPlan};

use super::Context;
use crate::{
    cli::{RunOptions, StressOptions},
    console::{count, history, table},
    signals::Signals,
};

#[derive(Default)]
struct Tally {
    runs: Vec<Summary>,
    /// How many of them were not cut short.
    whole_runs: u32,
    tests: BTreeMap<TestId, (Rate, Option<RequestId>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    source: Option<SourceId>,
    platform: Option<Platform>,
    runs: usize,
    passed_runs: usize,
    requests: Vec<&'a RequestId>,
    /// Those that fail most come first.
    tests: Vec<Stressed<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stressed<'a> {
    #[serde(flatten)]
    test: &'a TestId,
    rate: Rate,
    first_failed_in: Option<&'a RequestId>,
}

impl Context {
    pub(super) async fn stress(&self, options: StressOptions, outer: RunOptions) -> Result<i32> {
        let StressOptions { runs, until_failure, jobs, line, run } = options;
        let run = run.or(outer);
        if run.key.is_some() || run.detach || run.platform.len() > 1 {
            let message = "a stress test follows runs of its own, on one platform";
            return Err(Problem::new(
                Code::Usage,
                message,
                "leave out --key, --detach and any second --platform",
            ));
        }
        // `toki.toml` may name several platforms, of which only the first is used.
        let mut plan = self.plan(run, line)?.swap_remove(0);
        plan.submission.silent = true;
        plan.submission.request.low_priority = true;
        plan.submission.origin.terminal = None;

        let signals = Signals::catch()?;
        let (mut tally, mut under_way) = (Tally::default(), FuturesUnordered::new());
        // The first run goes alone: it sends the source, and fixes the platform.
        let (mut left, mut width) = (runs.get(), 1);
        loop {
            while left > 0 && under_way.len() < width && !signals.first.is_cancelled() {
                under_way.push(self.stress_once(plan.with_new_key()?, &signals));
                left -= 1;
            }
            let Some(Some(ended)) = signals.second.run_until_cancelled(under_way.next()).await
            else {
                break;
            };
            let (summary, tests) = match ended {
                Err(_) if signals.first.is_cancelled() => continue,
                ended => ended?,
            };
            if is_hopeless(&summary, tests.as_ref())
                || (until_failure && summary.exit_status() != 0)
            {
                left = 0;
            } else if tally.runs.is_empty() {
                plan.submission.request.required_platform = summary.platform;
                width = match jobs {
                    Some(jobs) => jobs.get() as usize,
                    None => self.workers_of(summary.platform).await?.max(1),
                };
            }
            tally.add(summary, tests);
        }
        let document = tally.document();
        self.console.report(&document, || document.text());
        let mut statuses = tally.runs.iter().map(Summary::exit_status);
        Ok(match statuses.find(|&status| status != 0) {
            _ if signals.first.is_cancelled() => status::CANCELLED,
            Some(status) => status,
            None if tally.tests.is_empty() && !plan.submission.origin.allow_no_tests => {
                status::NOT_PROVEN
            }
            None => 0,
        })
    }

    async fn stress_once(
        &self,
        plan: RunPlan,
        signals: &Signals,
    ) -> Result<(Summary, Option<TestRun>)> {
        let summary = self.run_and_print(&plan, String::new(), signals).await?.summary;
        if summary.result.receipt.is_none() {
            return Ok((summary, None));
        }
        let payload = RunHandle::new(&self.connection, summary.request.clone()).payload().await?;
        let is_whole = !payload.was_cut_short();
        Ok((summary, payload.evidence.run.filter(|_| is_whole)))
    }

    async fn workers_of(&self, platform: Option<Platform>) -> Result<usize> {
        let workers = self.connection.call(async |client| client.workers().await).await?;
        Ok(workers.iter().filter(|worker| Some(worker.profile.platform) == platform).count())
    }
}

/// Whether repeating the run could tell nothing about any test.
fn is_hopeless(summary: &Summary, tests: Option<&TestRun>) -> bool {
    matches!(summary.result.findings.verdict, None | Some(Verdict::NoTests))
        || tests.is_some_and(|tests| tests.build_failed)
}

impl Tally {
    fn add(&mut self, summary: Summary, tests: Option<TestRun>) {
        for (suite, record) in tests.iter().flat_map(TestRun::records) {
            if matches!(record.outcome, TestOutcome::Passed | TestOutcome::Failed) {
                let (rate, first) = self.tests.entry(TestId::new(suite, &record.name)).or_default();
                let retries = record.retried.len() as u32;
                rate.failures += retries + u32::from(record.outcome == TestOutcome::Failed);
                rate.tries += retries + 1;
                if rate.failures > 0 {
                    first.get_or_insert_with(|| summary.request.clone());
                }
            }
        }
        self.whole_runs += u32::from(tests.is_some());
        let suites = self.tests.iter_mut().filter(|(it, _)| TestRecord::stands_for_suite(&it.name));
        suites.for_each(|(_, (rate, _))| rate.tries = self.whole_runs.max(rate.failures));
        self.runs.push(summary);
    }

    fn document(&self) -> Document<'_> {
        let mut tests: Vec<_> = (self.tests.iter())
            .map(|(test, (rate, first))| Stressed {
                test,
                rate: *rate,
                first_failed_in: first.as_ref(),
            })
            .collect();
        tests.sort_by(|a, b| b.rate.estimate().total_cmp(&a.rate.estimate()));
        let has_passed = |run: &&Summary| run.result.findings.verdict == Some(Verdict::Passed);
        Document {
            source: self.runs.first().and_then(|first| first.result.source),
            platform: self.runs.first().and_then(|first| first.platform),
            runs: self.runs.len(),
            passed_runs: self.runs.iter().filter(has_passed).count(),
            requests: self.runs.iter().map(|run| &run.request).collect(),
            tests,
        }
    }
}

impl Document<'_> {
    fn text(&self) -> String {
        let (failed, sound): (Vec<_>, Vec<_>) =
            self.tests.iter().partition(|it| it.rate.failures > 0);
        let mut lines = Vec::new();
        if !failed.is_empty() {
            let rows = failed.iter().map(|Stressed { test, rate, first_failed_in }| {
                let first = first_failed_in.map(ToString::to_string).unwrap_or_default();
                [history::rate(*rate), first, test.to_string()]
            });
            let header = ["FAILS", "FIRST IN", "TEST"].map(String::from);
            lines.push(table([header].into_iter().chain(rows)));
        }
        if let Some(least) = sound.iter().map(|it| it.rate).min_by_key(|rate| rate.tries) {
            lines.push(format!(
                "{} never failed: {}",
                count(sound.len(), "test"),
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
