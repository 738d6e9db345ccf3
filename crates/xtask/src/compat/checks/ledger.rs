//! Checks that the current coordinator serves all of a ledger, or a backup, that the release wrote.

use anyhow::{Context, Result};
use serde_json::json;

use crate::compat::{
    answers::{Answers, expect_fields},
    fleet::{Coordinator, stop},
    sandbox::{
        Sandbox, Toki,
        Version::{Current, Release},
        text,
    },
    shop::{FAILING_RUN, PASSING_RUN, Shop, TEST_FAILED},
};

pub(super) fn sqlite(sandbox: &Sandbox) -> Result<()> {
    upgrade(sandbox, "")
}

pub(super) fn postgres(sandbox: &Sandbox) -> Result<()> {
    let server = toki_test_postgres::Server::start();
    upgrade(sandbox, &format!("--database {}", server.url()))
}

/// Upgrades a coordinator that has finished requests, a queued one and a drained worker.
/// `options` choose its database.
fn upgrade(sandbox: &Sandbox, options: &str) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let coordinator = Coordinator::start(sandbox, Release, options)?;
    let worker = coordinator.join_worker(Release, "old", "")?;
    let release = coordinator.login(Release, "admin", "ada")?;
    let completed = fill_ledger(&shop, &release)?;
    // This request's pack is a small difference, which the ledger itself stores.
    shop.add_test()?;
    let queued = release.detach(PASSING_RUN)?;
    let answers = Answers::of_ledger(&release, &completed)?;
    let drained = coordinator.worker("old")?.context("the drained worker is not listed")?;
    stop(worker)?;

    let coordinator = coordinator.upgrade(options)?;
    let _old_worker = coordinator.start_worker(&sandbox.toki(Current, "old"), "old", "")?;
    let current = sandbox.toki(Current, "ada");
    answers.expect_from(&current)?;
    shop.expect_passed(&current, &completed[0])?;
    let expected = json!({ "state": "drained", "drainedAt": drained["drainedAt"] });
    expect_fields("the drained worker", &expected, &json!(coordinator.worker("old")?))?;

    // A new worker has no sources, so it needs every pack that the release stored.
    let _new_worker = coordinator.join_worker(Current, "new", "")?;
    shop.expect_passed(&current, &queued)?;
    current.json_expecting(TEST_FAILED, &format!("retry {} --wait", completed[1]))?;
    shop.expect_runs(4)
}

/// Restores the backup of a live coordinator to each kind of database, in new homes.
pub(super) fn backup(sandbox: &Sandbox) -> Result<()> {
    let server = toki_test_postgres::Server::start();
    let shop = Shop::create(sandbox)?;
    let coordinator = Coordinator::start(sandbox, Release, "")?;
    let worker = coordinator.join_worker(Release, "old", "")?;
    let release = coordinator.login(Release, "admin", "ada")?;
    let completed = fill_ledger(&shop, &release)?;
    let answers = Answers::of_ledger(&release, &completed)?;
    release.run("backup ../toki.backup")?;
    stop(worker)?;
    let address = coordinator.stop()?;

    let current = sandbox.toki(Current, "ada");
    let restore = |home: &str, options: &str| {
        let admin = sandbox.toki(Current, home);
        admin.run(&format!("backup restore ../toki.backup {options}"))?;
        let coordinator = Coordinator::start_at(sandbox, admin, address.clone(), options)?;
        answers.expect_from(&current)?;
        shop.expect_passed(&current, &completed[0])?;
        let _worker = coordinator.join_worker(Current, &format!("{home}-worker"), "")?;
        shop.run_failing(&current)?;
        coordinator.stop()
    };
    restore("sqlite", "").context("restored to SQLite")?;
    restore("postgres", &format!("--database {}", server.url()))
        .context("restored to PostgreSQL")?;
    shop.expect_runs(4)
}

/// Gives the ledger a passed, a failed and a cancelled request, an ingested report and an
/// acknowledged outbox entry, and drains the worker `old`. Returns the first two requests' ids.
fn fill_ledger(shop: &Shop, admin: &Toki) -> Result<[String; 2]> {
    let completed = [shop.run_passing(admin)?, shop.run_failing(admin)?];
    admin.run("ingest ../junit.xml")?;
    admin.run(&format!("outbox ack {}", text(&admin.json("outbox pending")?, "/0/id")?))?;
    admin.run("workers drain old")?;
    admin.run(&format!("cancel {}", admin.detach(FAILING_RUN)?))?;
    Ok(completed)
}
