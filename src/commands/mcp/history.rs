//! What history knows of one test, cut down to what decides whether a failure is news.

use std::path::Path;

use serde_json::{Value, json};
use toki_model::{RecordedRun, Result};
use toki_wire::{FailingTest, FlakyTest, TestQuery, TestResult};

use super::tools::TestHistory;
use crate::{config::Config, connection::Connection, project::Here};

const USUAL: u32 = 10;
const MOST: u32 = 40;

pub(super) async fn of_test(connection: &Connection, asked: TestHistory) -> Result<Value> {
    let directory = asked.directory.as_deref().unwrap_or(Path::new("."));
    let checkout = toki_source::Checkout::discover(directory)?;
    let project = Here { config: Config::load(checkout.root())?, checkout }.project()?;
    let limit = asked.limit.unwrap_or(USUAL).min(MOST);
    let query =
        TestQuery { name: Some(asked.name), limit: Some(limit), ..TestQuery::all_of(project) };
    let results = connection.call(async |client| client.test_results(&query).await).await?;

    let query = TestQuery { limit: Some(USUAL), ..query };
    let flaky = connection.call(async |client| client.flaky_tests(&query).await).await?;
    let failing = connection.call(async |client| client.failing_tests(&query).await).await?;
    Ok(json!({
        "project": query.project,
        "flaky": flaky.iter().map(flake).collect::<Value>(),
        "failing": failing.iter().map(setback).collect::<Value>(),
        "results": results.iter().map(result).collect::<Value>(),
    }))
}

fn flake(FlakyTest { test, rate, platforms, .. }: &FlakyTest) -> Value {
    json!({ "suite": test.suite, "name": test.name, "rate": rate, "platforms": platforms })
}

fn setback(FailingTest { test, failures, first_bad, .. }: &FailingTest) -> Value {
    json!({ "suite": test.suite, "name": test.name, "failures": failures, "since": run(first_bad) })
}

fn result(it: &TestResult) -> Value {
    json!({
        "suite": it.test.suite,
        "name": it.test.name,
        "outcome": it.outcome,
        "durationUs": it.duration_us,
        "run": run(&it.run),
    })
}

fn run(it: &RecordedRun) -> Value {
    json!({
        "at": it.at,
        "request": it.request,
        "commit": it.commit,
        "uncommitted": it.uncommitted,
        "branch": it.branch,
        "platform": it.platform.map(|platform| platform.to_string()),
    })
}
