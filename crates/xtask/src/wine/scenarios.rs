//! End-to-end tests of `toki.exe`, with the real Node for Windows and a fake Gin.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{prefix::Prefix, sandbox::Sandbox};

const TESTS: &str = "
const { test } = require('node:test');
test('adds', () => {});
test('breaks', () => { throw new Error('as it should'); });
test('hangs', () => new Promise(() => setInterval(() => console.log('hanging'), 100)));
";

pub(super) fn run(prefix: &Prefix, toki: &Path) -> Result<()> {
    let sandbox = Sandbox::new(prefix, toki, TESTS)?;
    fleet(&sandbox)?;
    background(&sandbox)
}

/// Tests a separate coordinator, worker and client.
fn fleet(sandbox: &Sandbox) -> Result<()> {
    let mut coordinator = sandbox.start("server", "coordinator --listen 127.0.0.1:0")?;
    coordinator.wait_for_text("listening on")?;
    let invite = |role| sandbox.run("server", &format!("invite --role {role} --name {role}1"), 0);
    let mut worker = sandbox.start("worker", &format!("worker --join {}", invite("worker")?))?;
    worker.wait_for_text("connected to the coordinator")?;
    sandbox.run("laptop", &format!("login {}", invite("client")?), 0)?;

    let summary = run_test(sandbox, "laptop", "", "adds", 0)?;
    expect(
        &summary,
        &[("/verdict", "passed"), ("/worker", "worker1"), ("/platform/os", "windows")],
    )?;
    let request = summary["request"].as_str().unwrap_or_default();
    let receipt = sandbox.run("laptop", &format!("receipt {request}"), 0)?;
    ensure!(receipt.contains(r#""job-object""#), "the receipt names no Job Object: {receipt}");
    report_pass("a coordinator, a worker and a client complete a request");

    let summary = run_test(sandbox, "laptop", "", "breaks", 1)?;
    expect(&summary, &[("/verdict", "failed"), ("/failures/0/name", "breaks")])?;
    expect(&run_test(sandbox, "laptop", "", "nothing", 4)?, &[("/verdict", "no-tests")])?;
    report_pass("a failed test is named, and a run of no tests does not pass");

    let summary = run_test(sandbox, "laptop", "--timeout 2s ", "hangs", 124)?;
    expect(&summary, &[("/ending", "timed-out")])?;
    report_pass("a command times out");

    let mut client = sandbox.start("laptop", &test_arguments("", "hangs"))?;
    client.wait_for_text("hanging")?;
    client.interrupt()?;
    client.expect_exit(130)?;
    for daemon in [worker, coordinator] {
        daemon.interrupt()?;
        daemon.expect_exit(0)?;
    }
    report_pass("Ctrl-C cancels a run, and stops a worker and a coordinator");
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
    let line = format!("--json {}", test_arguments(options, test));
    Ok(serde_json::from_str(&sandbox.run(home, &line, status)?)?)
}

/// Checks the strings at these JSON pointers.
fn expect(summary: &Value, fields: &[(&str, &str)]) -> Result<()> {
    for (field, expected) in fields {
        let found = summary.pointer(field).and_then(Value::as_str);
        ensure!(found == Some(expected), "{field} is not `{expected}` in {summary:#}");
    }
    Ok(())
}

fn report_pass(what: &str) {
    println!("toki.exe: {what} ... ok");
}
