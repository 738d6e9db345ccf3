//! The `test_history` tool: enough of a test's history to tell whether a failure is new.

use std::path::Path;

use serde_json::{Value, json};
use toki_model::{RecordedRun, Result};
use toki_wire::{FailingTest, FlakyTest, TestQuery, TestResult};

use super::tools::TestHistoryArguments;
use crate::{connection::Connection, failing::failing_tests, home::Home, project::LocalProject};

/// The default number of results, and the most flaky or failing tests that are listed.
const DEFAULT_LIMIT: u32 = 10;
/// The most results that a call can ask for.
const MAX_LIMIT: u32 = 40;

/// Returns the latest results of the tests that match the name, and which are flaky or failing.
pub(super) async fn of_test(
    connection: &Connection,
    home: &Home,
    arguments: TestHistoryArguments,
) -> Result<Value> {
    let directory = arguments.directory.as_deref().unwrap_or(Path::new("."));
    let here = LocalProject::open(directory)?;
    let project = here.project()?;
    let limit = arguments.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let query =
        TestQuery { name: Some(arguments.name), limit: Some(limit), ..TestQuery::all_of(project) };
    let results = connection.call(async |client| client.test_results(&query).await).await?;

    let query = TestQuery { limit: Some(DEFAULT_LIMIT), ..query };
    let flaky = connection.call(async |client| client.flaky_tests(&query).await).await?;
    let failing = failing_tests(connection, home, Some(&here), &query).await?;
    let quarantine = here.config.quarantine.iter();
    let quarantined = quarantine.filter(|entry| results.iter().any(|it| it.test == entry.test));
    Ok(json!({
        "project": query.project,
        "flaky": flaky.iter().map(flaky_json).collect::<Value>(),
        "failing": failing.iter().map(failing_json).collect::<Value>(),
        "quarantined": Vec::from_iter(quarantined),
        "results": results.iter().map(result_json).collect::<Value>(),
    }))
}

fn flaky_json(FlakyTest { test, rate, platforms, .. }: &FlakyTest) -> Value {
    json!({ "suite": test.suite, "name": test.name, "rate": rate, "platforms": platforms })
}

fn failing_json(FailingTest { test, failures, first_bad, .. }: &FailingTest) -> Value {
    json!({ "suite": test.suite, "name": test.name, "failures": failures, "since": run_json(first_bad) })
}

fn result_json(it: &TestResult) -> Value {
    json!({
        "suite": it.test.suite,
        "name": it.test.name,
        "outcome": it.outcome,
        "durationUs": it.duration_us,
        "run": run_json(&it.run),
    })
}

fn run_json(it: &RecordedRun) -> Value {
    json!({
        "at": it.at,
        "request": it.request,
        "commit": it.commit,
        "uncommitted": it.uncommitted,
        "branch": it.branch,
        "platform": it.platform.map(|platform| platform.to_string()),
    })
}
