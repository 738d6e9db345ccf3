//! Uses `toki.exe` as a user would, with the real Node for Windows and a stand-in for Gin.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{prefix::Prefix, stage::Stage};

const TESTS: &str = "
const { test } = require('node:test');
test('adds', () => {});
test('breaks', () => { throw new Error('as it should'); });
test('hangs', () => new Promise(() => setInterval(() => console.log('hanging'), 100)));
";

pub(super) fn exercise(prefix: &Prefix, toki: &Path) -> Result<()> {
    let stage = Stage::new(prefix, toki, TESTS)?;
    fleet(&stage)?;
    background(&stage)
}

fn fleet(stage: &Stage) -> Result<()> {
    let mut coordinator = stage.start("server", "coordinator --listen 127.0.0.1:0")?;
    coordinator.says("listening on")?;
    let invite = |role| stage.run("server", &format!("invite --role {role} --name {role}1"), 0);
    let mut worker = stage.start("worker", &format!("worker --join {}", invite("worker")?))?;
    worker.says("connected to the coordinator")?;
    stage.run("laptop", &format!("login {}", invite("client")?), 0)?;

    let summary = summarise(stage, "laptop", "", "adds", 0)?;
    expect(
        &summary,
        &[("/verdict", "passed"), ("/worker", "worker1"), ("/platform/os", "windows")],
    )?;
    let request = summary["request"].as_str().unwrap_or_default();
    let receipt = stage.run("laptop", &format!("receipt {request}"), 0)?;
    ensure!(receipt.contains(r#""job-object""#), "the receipt names no Job Object: {receipt}");
    passed("a coordinator, a worker and a client complete a request");

    let summary = summarise(stage, "laptop", "", "breaks", 1)?;
    expect(&summary, &[("/verdict", "failed"), ("/failures/0/name", "breaks")])?;
    expect(&summarise(stage, "laptop", "", "nothing", 4)?, &[("/verdict", "no-tests")])?;
    passed("a failed test is named, and no tests are no pass");

    let summary = summarise(stage, "laptop", "--timeout 2s ", "hangs", 124)?;
    expect(&summary, &[("/ending", "timed-out")])?;
    passed("a command times out");

    let mut client = stage.start("laptop", &order("", "hangs"))?;
    client.says("hanging")?;
    client.interrupt()?;
    client.ends_with(130)?;
    for daemon in [worker, coordinator] {
        daemon.interrupt()?;
        daemon.ends_with(0)?;
    }
    passed("Ctrl-C cancels a run, and stops a worker and a coordinator");
    Ok(())
}

fn background(stage: &Stage) -> Result<()> {
    let run = || summarise(stage, "alone", "--warm ", "adds", 0);
    for _ in 0..2 {
        expect(&run()?, &[("/verdict", "passed")])?;
        expect(&run()?, &[("/verdict", "passed"), ("/workspace", "warm")])?;
        stage.run("alone", "down", 0)?;
    }
    passed("the background process starts, is shared, stops and starts again");
    Ok(())
}

/// The command line that runs one of the tests. Each of `options` ends with a space.
fn order(options: &str, test: &str) -> String {
    let snapshot = format!("gin-snapshot/v2:{}", "ab".repeat(32));
    format!("{options}--gin-snapshot {snapshot} node --test --test-name-pattern={test}")
}

fn summarise(stage: &Stage, home: &str, options: &str, test: &str, status: i32) -> Result<Value> {
    let line = format!("--json {}", order(options, test));
    Ok(serde_json::from_str(&stage.run(home, &line, status)?)?)
}

fn expect(summary: &Value, fields: &[(&str, &str)]) -> Result<()> {
    for (field, expected) in fields {
        let found = summary.pointer(field).and_then(Value::as_str);
        ensure!(found == Some(expected), "{field} is not `{expected}` in {summary:#}");
    }
    Ok(())
}

fn passed(what: &str) {
    println!("toki.exe: {what} ... ok");
}
