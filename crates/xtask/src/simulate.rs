//! Runs the seeded simulation of leases, journal and outbox.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{cargo::cargo, workspace_root};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many seeds to run; with 1, its events are printed
    #[arg(long, value_name = "N", default_value_t = 1000)]
    seeds: u64,
    /// The first seed
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let status = simulation(workspace_root(), options.from, options.seeds).status();
    ensure!(status.context("cannot start Cargo")?.success(), "the simulation failed");
    Ok(())
}

/// Returns the command that builds and runs the simulation of the workspace at `root`.
pub(crate) fn simulation(root: &Path, from: u64, seeds: u64) -> Command {
    let mut cargo = cargo();
    cargo.current_dir(root).args(["run", "--quiet", "--package", "toki-simulation", "--"]);
    cargo.args([from.to_string(), seeds.to_string()]);
    cargo
}
