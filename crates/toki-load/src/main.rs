//! A load test for the coordinator and its ledger, which prints each figure beside its target.
//!
//! This crate is internal to Toki: `cargo xtask load` runs it.

mod database;
mod fleet;
mod growth;
mod report;
mod server;
mod workload;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;

use self::database::TempDatabase;

/// Measure a coordinator under a large fleet, and its ledger under a long history and queue
#[derive(Parser)]
#[command(bin_name = "cargo xtask load")]
struct Options {
    /// Use this PostgreSQL database instead of SQLite, in schemas that are dropped afterwards
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// Where SQLite's files go, on the disk to be measured [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Number of workers that connect; 0 skips the fleet measurement
    #[arg(long, default_value_t = 1000, value_name = "N")]
    workers: u32,
    /// Number of clients, each submitting and following one request after another
    #[arg(long, default_value_t = 128, value_name = "N")]
    clients: u32,
    /// Duration of the fleet measurement
    #[arg(long, default_value_t = 20, value_name = "N")]
    seconds: u64,
    /// Number of finished requests in the large ledger, at 6 kB each; 0 skips the ledger
    /// measurement
    #[arg(long, default_value_t = 1_000_000, value_name = "N")]
    stored: u64,
    /// Number of queued requests in the large ledger
    #[arg(long, default_value_t = 100_000, value_name = "N")]
    queued: u64,
    /// Run as the coordinator under measurement, with this database and blob folder
    #[arg(long, hide = true, num_args = 2)]
    serve: Vec<String>,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    if let [database, blobs] = &options.serve[..] {
        return server::serve(database, blobs);
    }
    let database = || TempDatabase::new(options.folder.as_deref(), options.postgres.as_deref());
    if options.workers > 0 {
        let time = Duration::from_secs(options.seconds);
        fleet::measure(&database()?, options.workers, options.clients, time)?;
    }
    if options.stored > 0 {
        growth::measure([&database()?, &database()?], options.stored, options.queued)?;
    }
    Ok(())
}
