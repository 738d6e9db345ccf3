//! Checks that each version's `toki verify` judges the other's receipts as it does its own.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::compat::{
    answers::expect_fields,
    sandbox::{
        Sandbox, Toki,
        Version::{Current, Release},
    },
    shop::Shop,
};

/// The exit status of `toki verify` for a receipt that shows no pass of this source.
const NOT_VERIFIED: i32 = 1;

/// The parts of a receipt that are the same whenever one command runs on one source and machine.
const REPRODUCIBLE: [&str; 10] = [
    "/actionKey",
    "/artifacts",
    "/changedFiles",
    "/command",
    "/evidence/run/configuration",
    "/inputs/declared",
    "/platform",
    "/project",
    "/source",
    "/toolchain",
];

pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    // Each has its own home, so the current build computes every digest anew.
    // The variable is one that counts in `configuration` for both, as RUST_LOG does only for 092f041.
    let toki = |version, home| sandbox.toki(version, home).with_env("RUST_TEST_THREADS", "1");
    let (release, current) = (toki(Release, "release"), toki(Current, "current"));
    let save = |toki: &Toki, request: String, name: &str| -> Result<Value> {
        let receipt = toki.run(&format!("receipt {request}"))?;
        fs::write(sandbox.path(name), &receipt)?;
        Ok(serde_json::from_str(&receipt)?)
    };
    let old = save(&release, shop.run_passing(&release)?, "release-passed.json")?;
    let new = save(&current, shop.run_passing(&current)?, "current-passed.json")?;
    save(&release, shop.run_failing(&release)?, "release-failed.json")?;
    save(&current, shop.run_failing(&current)?, "current-failed.json")?;

    // Both versions must exit with `status`, and the current build must print all that the release
    // does.
    let verify = |status, arguments: &str| {
        let line = format!("verify ../{arguments}");
        let expected = release.json_expecting(status, &line)?;
        expect_fields(&current.describe(&line), &expected, &current.json_expecting(status, &line)?)
    };
    for author in ["release", "current"] {
        verify(0, &format!("{author}-passed.json"))?;
        verify(NOT_VERIFIED, &format!("{author}-passed.json --require-fresh"))?;
        verify(NOT_VERIFIED, &format!("{author}-failed.json"))?;
    }
    shop.add_test()?;
    for author in ["release", "current"] {
        verify(NOT_VERIFIED, &format!("{author}-passed.json")).context("after an edit")?;
    }

    for pointer in REPRODUCIBLE {
        let expected = old.pointer(pointer).with_context(|| format!("no receipt has {pointer}"))?;
        let what = format!("{pointer} of the current build's receipt");
        expect_fields(&what, expected, &json!(new.pointer(pointer)))?;
    }
    Ok(())
}
