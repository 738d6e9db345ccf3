//! Checks that the release never takes a partial run for a whole one, and can still read it.

use std::fs;

use anyhow::Result;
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
    let verify = |status| {
        fs::write(sandbox.path("receipt.json"), client.run("receipt last")?)?;
        release.run_expecting(status, "verify ../receipt.json")
    };
    client.run(command)?;
    verify(0)?;

    shop.add_test()?;
    let summary = client.json(&format!("--failed {command}"))?;
    expect_fields("the partial run", &json!({ "verdict": "passed", "partial": true }), &summary)?;
    verify(REFUSED)?;
    client.run("verify --allow-partial ../receipt.json")?;
    release.run("show last")?;

    let outbox = coordinator.login(Release, "consumer", "books")?.json("outbox pending")?;
    let entries = json!([{ "kind": "toki.execution" }, { "payload": { "partial": true } }]);
    expect_fields("the outbox as the release reads it", &entries, &outbox)?;
    shop.expect_runs(1)
}
