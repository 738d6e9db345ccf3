//! Chores for those who work on Toki, one to a module. Run `cargo xtask --help`.

mod api_check;
mod bench;
mod cross_check;
mod dist;
mod guest;
mod load;
mod mutate;
mod reference;
mod schemas;
mod simulate;
mod tools;
mod wine;

use std::{path::Path, process::ExitCode};

use clap::Parser;

/// Chores for those who work on Toki
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Check a coordinator against schemas/openapi.json, with schemathesis
    ApiCheck(api_check::Options),
    /// Time Toki beside local Cargo, rsync with ssh, and sccache
    Bench(bench::Options),
    /// Type-check and lint for Windows and macOS, from any machine
    CrossCheck(cross_check::Options),
    /// Build and pack a release archive for this machine's platform
    Dist(dist::Options),
    /// Run the containment tests in the cgroups of an emulated Linux
    Guest,
    /// Measure a coordinator under a large fleet, and its ledger under a long history and queue
    Load(load::Options),
    /// Check that the simulation catches the removal of the fence and of each journal write
    Mutate,
    /// Write the references of commands, configuration and error codes to docs/reference/
    Reference,
    /// Write the payloads' JSON Schemas and the API's OpenAPI document to schemas/
    Schemas,
    /// Run leases, journal and outbox through seeded faults
    Simulate(simulate::Options),
    /// Build for Windows, and run the containment tests and Toki itself under Wine
    Wine(wine::Options),
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> anyhow::Result<()> {
    if cross_check::stand_in::is_called() {
        return cross_check::stand_in::run();
    }
    match Chore::parse() {
        Chore::ApiCheck(options) => api_check::run(&options),
        Chore::Bench(options) => bench::run(&options),
        Chore::CrossCheck(options) => cross_check::run(&options),
        Chore::Dist(options) => dist::run(&options),
        Chore::Guest => guest::run(),
        Chore::Load(options) => load::run(&options),
        Chore::Mutate => mutate::run(),
        Chore::Reference => reference::run(),
        Chore::Schemas => schemas::run(),
        Chore::Simulate(options) => simulate::run(&options),
        Chore::Wine(options) => wine::run(&options),
    }
}

fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this is crates/xtask")
}
