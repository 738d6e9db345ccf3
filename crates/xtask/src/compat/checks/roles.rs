//! Checks a fleet whose client, coordinator and worker are of different versions.

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use crate::compat::{
    answers::{Answers, expect_fields},
    fleet::{Coordinator, stop},
    sandbox::{Sandbox, Toki, Version},
    shop::Shop,
};

/// Toki's exit status for a cancelled request.
const CANCELLED: i32 = 130;

/// Starts a fleet of these versions, and uses it. A failure comes with both daemons' logs.
pub(super) fn check(sandbox: &Sandbox, [client, coordinator, worker]: [Version; 3]) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let coordinator = Coordinator::start(sandbox, coordinator, "")?;
    let worker = coordinator.join_worker(worker, "big", "")?;
    let client = coordinator.login(client, "admin", "ada")?;

    use_fleet(sandbox, &shop, &client).map_err(|error| {
        let (coordinator, worker) = (coordinator.log_excerpt(), worker.output_excerpt());
        anyhow!("{error:#}\nthe coordinator's log:\n{coordinator}\nthe worker's log:\n{worker}")
    })?;
    stop(worker)
}

/// Makes a passing, a failing, a followed and a cancelled run, and reads all that they leave.
fn use_fleet(sandbox: &Sandbox, shop: &Shop, client: &Toki) -> Result<()> {
    let completed = [shop.run_passing(client)?, shop.run_failing(client)?];
    let receipt = client.run(&format!("receipt {}", completed[0]))?;
    std::fs::write(sandbox.path("receipt.json"), receipt)?;
    client.run("verify ../receipt.json")?;

    // Without `--json` the log streams to the client. The edit travels as a small pack.
    shop.add_test()?;
    let log = client.run("cargo test added")?;
    ensure!(log.contains("test added ... ok"), "the followed log lacks its test: {log}");

    let request = shop.start_blocking_run(client)?;
    client.run(&format!("cancel {request}"))?;
    let summary = client.json_expecting(CANCELLED, &format!("wait {request}"))?;
    expect_fields("the cancelled run", &json!({ "state": "cancelled" }), &summary)?;

    // Both versions' clients read the same from this coordinator.
    client.run("ingest ../junit.xml")?;
    let release = sandbox.toki(Version::Release, "ada");
    Answers::of_ledger(&release, &completed)?
        .expect_from(&sandbox.toki(Version::Current, "ada"))?;
    expect_fields("the list of workers", &json!([{ "name": "big" }]), &client.json("workers")?)?;
    shop.expect_runs(3)
}
