//! Checks that the current build takes over a home from the release's background process.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    compat::{
        answers::{Answers, expect_fields},
        sandbox::{
            Sandbox, Toki,
            Version::{Current, Release},
            text,
        },
        shop::Shop,
    },
    process::wait_until,
};

/// Upgrades a home whose background process has stopped.
pub(super) fn stopped(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let (release, current) = (sandbox.toki(Release, "user"), sandbox.toki(Current, "user"));
    let requests = [shop.run_passing(&release)?, shop.run_failing(&release)?];
    release.run("ingest ../junit.xml")?;
    let mut answers = Answers::of_ledger(&release, &requests)?;
    answers.record_json(&release, "cas verify")?;
    answers.record_json(&release, "source")?;
    release.run("down")?;

    answers.expect_from(&current)?;
    shop.expect_passed(&current, &requests[0])?;
    shop.expect_runs(2)?;

    // The release's warm workspace must not hide an edit.
    shop.add_test()?;
    let expected = json!({ "verdict": "passed", "workspace": "warm", "tests": { "passed": 1 } });
    expect_fields(
        "the current build's run of a new test",
        &expected,
        &current.json("cargo test added")?,
    )?;

    let applied = current.json(&format!("apply {}", requests[0]))?;
    expect_fields(
        "the current build's `toki apply`",
        &json!({ "applied": ["report.txt"] }),
        &applied,
    )
}

/// Upgrades a home while the release's background process is in the middle of a run.
pub(super) fn running(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let (release, current) = (sandbox.toki(Release, "user"), sandbox.toki(Current, "user"));
    let earlier = shop.run_passing(&release)?;
    let request = shop.start_blocking_run(&release)?;
    let release_pid = background_pid(&release)?;

    let summary = current.json(&format!("show {request}"))?;
    expect_fields("the release's active run", &json!({ "state": "running" }), &summary)?;
    ensure!(
        background_pid(&current)? == release_pid,
        "the current build replaced a busy background process"
    );

    shop.unblock()?;
    let summary = current.json(&format!("wait {request}"))?;
    let expected = json!({ "verdict": "passed", "attempts": 1 });
    expect_fields("the release's finished run", &expected, &summary)?;
    wait_until("the current build replaces the release's idle background process", || {
        current.run("list")?;
        Ok((background_pid(&current)? != release_pid).then_some(()))
    })?;
    shop.expect_passed(&current, &earlier)?;
    shop.run_failing(&current)?;

    // A copy of the release that is still installed uses the current build's process.
    let current_pid = background_pid(&current)?;
    shop.run_passing(&release)?;
    ensure!(
        background_pid(&release)? == current_pid,
        "the release replaced the current build's process"
    );
    shop.expect_runs(4)
}

/// Upgrades a home in which the release provisioned the default toolchain.
pub(super) fn toolchain(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let (release, current) = (sandbox.toki(Release, "user"), sandbox.toki(Current, "user"));
    let machine = release.json("toolchain show")?;
    let (os, arch) = (text(&machine, "/platform/os")?, text(&machine, "/platform/arch")?);
    // Toki provisions most Linux systems only if a manifest names them.
    let systems = if os == "linux" { json!([machine["system"]]) } else { json!([]) };
    let manifest = sandbox.checkout().join(format!("toki-toolchains-{os}-{arch}.toml"));
    fs::write(manifest, format!("version = 1\nsystems = {systems}\n"))?;
    release.run("toolchain provision")?;

    let provisioned = release.json("toolchain show")?;
    ensure!(provisioned["toolchains"] != machine["toolchains"], "provisioning changed nothing");
    expect_fields(
        "the current build's `toki toolchain show`",
        &provisioned,
        &current.json("toolchain show")?,
    )?;
    shop.run_passing(&current).map(drop)
}

/// Returns the process id that the home's background process has recorded.
fn background_pid(toki: &Toki) -> Result<Value> {
    let record: Value = serde_json::from_slice(&fs::read(toki.home.join("local/process.json"))?)?;
    ensure!(record["pid"].is_number(), "the background process recorded no id: {record}");
    Ok(record["pid"].clone())
}
