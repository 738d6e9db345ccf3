//! Checks that the current worker settles the attempts in the journals of the release's killed
//! workers.

use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::compat::{
    answers::expect_fields,
    fleet::Coordinator,
    sandbox::{
        Sandbox,
        Version::{Current, Release},
    },
    shop::{PASSING_RUN, Shop},
};

/// Toki's exit status for a request whose outcome is unknown.
const INDETERMINATE: i32 = 123;
const SIGKILL: i32 = 9;

/// Kills one worker while its command runs, and another once it has journalled an outcome that it
/// has not reported. Then upgrades the coordinator and both workers.
pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let coordinator = Coordinator::start(sandbox, Release, "")?;
    let release = coordinator.login(Release, "admin", "ada")?;

    let worker = coordinator.join_worker(Release, "begun", "")?;
    let begun = shop.start_blocking_run(&release)?;
    // This kills the worker while its command runs.
    drop(worker);

    let toki = sandbox.toki(Release, "recorded").with_env("TOKI_KILL_AT", "recorded");
    let join = format!("--join {}", coordinator.invite("worker", "recorded")?);
    let mut worker = coordinator.start_worker(&toki, "recorded", &join)?;
    let recorded = release.detach(&format!("--worker recorded {PASSING_RUN}"))?;
    let status = worker.wait()?;
    ensure!(status.signal() == Some(SIGKILL), "the worker was not killed, but ended: {status}");

    let coordinator = coordinator.upgrade("")?;
    let current = sandbox.toki(Current, "ada");
    let running = json!({ "state": "running" });
    expect_fields("the list of requests", &json!([running, running]), &current.json("list")?)?;
    // A second run of the blocking test would then end, and be counted.
    shop.unblock()?;
    let restart = |name| coordinator.start_worker(&sandbox.toki(Current, name), name, "");
    let _workers = [restart("begun")?, restart("recorded")?];

    shop.expect_passed(&current, &recorded).context("the journalled outcome is lost")?;
    let summary = current.json_expecting(INDETERMINATE, &format!("wait {begun}"))?;
    let expected = json!({ "state": "indeterminate", "code": "worker_lost", "attempts": 1 });
    expect_fields("the summary of the begun attempt", &expected, &summary)?;

    // A worker settles its journal before it takes these, so any second run comes first.
    for name in ["begun", "recorded"] {
        current.run(&format!("--worker {name} cargo -vV"))?;
    }
    shop.expect_runs(2)?;
    let outbox = current.json("outbox pending")?;
    let entries = outbox.as_array().into_iter().flatten();
    let receipts = entries.filter(|entry| entry["payload"]["request"] == *recorded).count();
    ensure!(receipts == 1, "the journalled outcome was published {receipts} times");
    Ok(())
}
