//! Checks that the release never takes a partial run or a shard for a whole one, and can still read
//! them and a sharded run.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::compat::{
    answers::expect_fields,
    fleet::Coordinator,
    sandbox::{
        Sandbox,
        Version::{Current, Release},
    },
    shop::Shop,
};

/// The exit status of `toki verify` for a receipt that it refuses.
const REFUSED: i32 = 1;

pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let coordinator = Coordinator::start(sandbox, Current, "")?;
    let _worker = coordinator.join_worker(Current, "new", "")?;
    let client = coordinator.login(Current, "client", "ada")?;
    let (command, release) = ("cargo test -- passes added", sandbox.toki(Release, "ada"));
    let verify = |request: &str, status| {
        fs::write(sandbox.path("receipt.json"), client.run(&format!("receipt {request}"))?)?;
        release.run_expecting(status, "verify ../receipt.json")
    };
    client.run(command)?;
    verify("last", 0)?;

    shop.add_test()?;
    let summary = client.json(&format!("--failed {command}"))?;
    expect_fields("the partial run", &json!({ "verdict": "passed", "partial": true }), &summary)?;
    verify("last", REFUSED)?;
    client.run("verify --allow-partial ../receipt.json")?;
    release.run("show last")?;

    let sharded = client.json(&format!("--shards 2 {command}"))?;
    verify("last", 0)?;
    for shard in sharded["shards"].as_array().context("a sharded run names no shards")? {
        verify(shard.as_str().unwrap_or_default(), REFUSED)?;
    }
    let log = release.run("logs last")?;
    ensure!(
        log.matches(" ... ok").count() == 2,
        "the release reads a sharded run's log as:\n{log}"
    );

    let outbox = coordinator.login(Release, "consumer", "books")?.json("outbox pending")?;
    let entries = json!([{ "kind": "toki.execution" }, { "payload": { "partial": true } }, { "payload": { "shards": sharded["shards"] } }]);
    expect_fields("the outbox as the release reads it", &entries, &outbox)?;
    shop.expect_runs(2)
}
