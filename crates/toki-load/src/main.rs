//! Measures a coordinator at scale, and prints each figure beside what it is judged against.

mod cast;
mod fleet;
mod growth;
mod server;
mod site;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;

use self::site::Site;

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
    /// How many workers connect; 0 leaves this part out
    #[arg(long, default_value_t = 1000, value_name = "N")]
    workers: u32,
    /// How many clients submit and follow one request after another
    #[arg(long, default_value_t = 128, value_name = "N")]
    clients: u32,
    /// How long they do so
    #[arg(long, default_value_t = 20, value_name = "N")]
    seconds: u64,
    /// How many requests the large ledger stores, at 6 kB each; 0 leaves this part out
    #[arg(long, default_value_t = 1_000_000, value_name = "N")]
    stored: u64,
    /// How many more it has queued
    #[arg(long, default_value_t = 100_000, value_name = "N")]
    queued: u64,
    /// Be the coordinator that is measured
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
    let site = || Site::new(options.folder.as_deref(), options.postgres.as_deref());
    if options.workers > 0 {
        let time = Duration::from_secs(options.seconds);
        fleet::measure(&site()?, options.workers, options.clients, time)?;
    }
    if options.stored > 0 {
        growth::measure([&site()?, &site()?], options.stored, options.queued)?;
    }
    Ok(())
}

fn row(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<42}{figure}");
}
