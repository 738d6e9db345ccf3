//! Development tasks for Toki, one in each module. Run `cargo xtask --help`.

mod api_check;
mod bench;
mod cargo;
#[cfg(unix)]
mod compat;
mod cross_check;
mod dist;
mod guest;
mod load;
mod mutate;
mod process;
mod reference;
mod schemas;
mod simulate;
mod tools;
mod wine;

use std::{path::Path, process::ExitCode};

use clap::Parser;

/// Development tasks for Toki
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check a coordinator against schemas/openapi.json, with schemathesis
    ApiCheck(api_check::Options),
    /// Time Toki beside local Cargo, mbx, and rsync with ssh
    Bench(Box<bench::Options>),
    /// Check that the working tree works with the state, peers and programs of every release
    #[cfg(unix)]
    Compat(compat::Options),
    /// Type-check and lint for Windows and macOS, from any machine
    CrossCheck(cross_check::Options),
    /// Build and pack a release archive for this machine's platform
    Dist(dist::Options),
    /// Run the containment tests with real cgroups, in an emulated Linux
    Guest,
    /// Measure a coordinator with many workers, and its ledger with a long history and queue
    Load(load::Options),
    /// Check that the simulation catches the removal of the fence and of each journal write
    Mutate,
    /// Write the references of commands, configuration and error codes to docs/reference/
    Reference,
    /// Write the payloads' JSON Schemas and the API's OpenAPI document to schemas/
    Schemas,
    /// Simulate leases, the journal and the outbox under seeded faults
    Simulate(simulate::Options),
    /// Build for Windows, and run some crates' tests and Toki itself under Wine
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
    if cross_check::fake_cc::is_selected() {
        return cross_check::fake_cc::run();
    }
    match Task::parse() {
        Task::ApiCheck(options) => api_check::run(&options),
        Task::Bench(options) => bench::run(&options),
        #[cfg(unix)]
        Task::Compat(options) => compat::run(&options),
        Task::CrossCheck(options) => cross_check::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Guest => guest::run(),
        Task::Load(options) => load::run(&options),
        Task::Mutate => mutate::run(),
        Task::Reference => reference::run(),
        Task::Schemas => schemas::run(),
        Task::Simulate(options) => simulate::run(&options),
        Task::Wine(options) => wine::run(&options),
    }
}

fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this is crates/xtask")
}
