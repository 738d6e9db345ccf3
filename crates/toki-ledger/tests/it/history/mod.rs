//! Tests of test history, and the helpers that they share.

mod flags;
mod storage;
mod synthetic;

use std::time::Duration;

use toki_ledger::{Ledger, LedgerEnvironment, SystemEnvironment};
use toki_model::{Digest, FailedTry, Provider, Result, SourceId, TestOutcome, TestRecord};
use toki_wire::{Ingested, ReportContext, TestQuery};

use crate::fixture::{Fixture, TICK};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn source(name: &str) -> SourceId {
    SourceId { provider: Provider::Git, digest: Digest::of(name.as_bytes()) }
}

fn everything() -> TestQuery {
    TestQuery::all_of("shop".parse().unwrap())
}

fn named(name: &str) -> TestQuery {
    TestQuery { name: Some(name.to_owned()), ..everything() }
}

/// Returns the context of a new CI run on this source, on Linux and the branch `main`.
fn on(source_name: &str) -> ReportContext {
    ReportContext {
        source: Some(source(source_name)),
        branch: "main".parse().ok(),
        platform: "linux-x86_64".parse().ok(),
        configuration: "stable".parse().ok(),
        run_id: SystemEnvironment.random().to_string().parse().ok(),
        ..ReportContext::of(everything().project)
    }
}

/// Parses test names, each ending in `+` for a pass, `-` for a failure, `~` for a pass on a retry,
/// or `.` for a skip.
fn records(cases: &str) -> Vec<TestRecord> {
    let record = |case: &str| {
        let (name, mark) = case.split_at(case.len() - 1);
        let outcome = match mark {
            "+" | "~" => TestOutcome::Passed,
            "-" => TestOutcome::Failed,
            _ => TestOutcome::Skipped,
        };
        let retry = (mark == "~").then_some(FailedTry { duration_us: Some(1), output: None });
        TestRecord { retried: retry.into_iter().collect(), ..TestRecord::new(name, outcome) }
    };
    cases.split_whitespace().map(record).collect()
}

fn ingest(ledger: &Ledger, context: &ReportContext, cases: &[TestRecord]) -> Result<Ingested> {
    let mut import = ledger.start_import(context.project.clone());
    cases.iter().try_for_each(|case| import.add("s", case))?;
    import.finish(context.clone(), Digest::of(&serde_json::to_vec(cases).unwrap()))
}

impl Fixture {
    /// Imports a report of `cases`, written as for [`records`].
    fn report(&self, context: &ReportContext, cases: &str) -> Ingested {
        self.skip(TICK);
        ingest(&self.ledger, context, &records(cases)).unwrap()
    }

    /// Returns `NAME FAILURES/TRIES` for each flaky test.
    fn flaky(&self, query: &TestQuery) -> Vec<String> {
        let flaky = self.ledger.flaky_tests(query).unwrap().into_iter();
        flaky.map(|it| format!("{} {}/{}", it.test.name, it.rate.failures, it.rate.tries)).collect()
    }

    fn outcomes(&self, query: &TestQuery) -> Vec<TestOutcome> {
        self.ledger.test_results(query).unwrap().iter().map(|result| result.outcome).collect()
    }
}
