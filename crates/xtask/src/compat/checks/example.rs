//! Checks that the release's example of `toki-client` compiles against the current crates, and
//! runs.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

use crate::{
    compat::{
        fleet::Coordinator,
        sandbox::{Sandbox, Version::Current, isolated},
        shop::{Shop, TEST_FAILED},
    },
    process::Process,
    tools::rustc,
};

const EXAMPLE: &str = "crates/toki-client/examples/test_commit.rs";

/// The crates that the example imports.
const DEPENDENCIES: [&str; 4] = ["toki_client", "toki_model", "toki_wire", "tokio"];

pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    compile(sandbox).context("the release's example does not compile against the current build")?;

    let shop = Shop::create(sandbox)?;
    shop.unblock()?;
    let coordinator = Coordinator::start(sandbox, Current, "")?;
    let _worker = coordinator.join_worker(Current, "big", "--repo shop=.")?;
    let mut example = isolated(sandbox.path("test_commit"));
    example.args(["shop", &shop.commit]).env("TOKI_TOKEN", coordinator.token("client", "ci")?);
    // It runs all three tests. Its idempotency key makes the second call run nothing.
    for _ in 0..2 {
        let log = Process::spawn(&mut example)?.expect_exit(TEST_FAILED).context("the example")?;
        ensure!(log.contains("the till is empty"), "the example did not print the run's log");
        shop.expect_runs(3)?;
    }
    Ok(())
}

/// Calls `rustc` with the libraries of the current build. A Cargo package of its own would resolve
/// other features, and compile the dependencies again.
fn compile(sandbox: &Sandbox) -> Result<()> {
    let artifacts = &sandbox.builds.current.artifacts;
    let mut rustc = rustc();
    rustc.args(["--edition=2024", "--error-format=short", "-Cstrip=debuginfo", "--out-dir"]);
    rustc.arg(sandbox.path("")).arg(sandbox.builds.release_source.join(EXAMPLE));
    for name in DEPENDENCIES {
        let mut library = OsString::from(format!("--extern={name}="));
        library.push(artifacts.library(name)?);
        rustc.arg(library);
    }
    for folder in artifacts.folders() {
        let mut search_path = OsString::from("-Ldependency=");
        search_path.push(folder);
        rustc.arg(search_path);
    }
    Process::spawn(&mut rustc)?.expect_exit(0).map(drop)
}
