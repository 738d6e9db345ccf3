//! End-to-end tests of `toki.exe`, with the real Node for Windows and a fake Gin.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    fleet::{CLIENT, WORKER},
    sandbox::{GIN_FILE, Sandbox},
    summary::{expect, report_pass},
};

const TESTS: &str = "
const { test } = require('node:test');
test('adds', () => {});
test('breaks', () => { throw new Error('as it should'); });
test('hangs', () => new Promise(() => setInterval(() => console.log('hanging'), 100)));
";

pub(super) fn run(sandbox: &Sandbox) -> Result<()> {
    fs::write(sandbox.path(GIN_FILE), TESTS)?;
    fleet(sandbox)?;
    background(sandbox)
}

/// Tests a separate coordinator, worker and client.
fn fleet(sandbox: &Sandbox) -> Result<()> {
    let summary = run_test(sandbox, CLIENT, "", "adds", 0)?;
    expect(&summary, &[("/verdict", "passed"), ("/worker", WORKER), ("/platform/os", "windows")])?;
    let request = summary["request"].as_str().unwrap_or_default();
    let receipt = sandbox.run(CLIENT, &format!("receipt {request}"), 0)?;
    ensure!(receipt.contains(r#""job-object""#), "the receipt names no Job Object: {receipt}");
    report_pass("a coordinator, a worker and a client complete a request");

    let summary = run_test(sandbox, CLIENT, "", "breaks", 1)?;
    expect(&summary, &[("/verdict", "failed"), ("/failures/0/name", "breaks")])?;
    expect(&run_test(sandbox, CLIENT, "", "nothing", 4)?, &[("/verdict", "no-tests")])?;
    report_pass("a failed test is named, and a run of no tests does not pass");

    let summary = run_test(sandbox, CLIENT, "--timeout 2s ", "hangs", 124)?;
    expect(&summary, &[("/ending", "timed-out")])?;
    report_pass("a command times out");

    let mut client = sandbox.start(CLIENT, &test_arguments("", "hangs"))?;
    client.wait_for_text("hanging")?;
    client.interrupt()?;
    client.expect_exit(130)?;
    report_pass("Ctrl-C cancels a run");
    Ok(())
}

/// Tests runs on the background process.
fn background(sandbox: &Sandbox) -> Result<()> {
    let run = || run_test(sandbox, "alone", "--warm ", "adds", 0);
    for _ in 0..2 {
        expect(&run()?, &[("/verdict", "passed")])?;
        expect(&run()?, &[("/verdict", "passed"), ("/workspace", "warm")])?;
        sandbox.run("alone", "down", 0)?;
    }
    report_pass("the background process starts, is shared, stops and starts again");
    Ok(())
}

/// Returns the arguments that run one of the tests. `options` is empty or ends with a space.
fn test_arguments(options: &str, test: &str) -> String {
    let snapshot = format!("gin-snapshot/v2:{}", "ab".repeat(32));
    format!("{options}--gin-snapshot {snapshot} node --test --test-name-pattern={test}")
}

/// Runs one of the tests, checks the exit status, and returns the summary.
fn run_test(
    sandbox: &Sandbox,
    home: &str,
    options: &str,
    test: &str,
    status: i32,
) -> Result<Value> {
    sandbox.json(home, &test_arguments(options, test), status)
}
