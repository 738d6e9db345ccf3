//! Upgrade tests: builds each release from Git history, and checks it against the *current build*,
//! which is the build of the working tree.
//!
//! Each check runs the real executables in a sandbox of its own.

mod answers;
mod build;
mod checks;
mod fleet;
mod json_schema;
mod openapi;
mod release;
mod sandbox;
mod shop;

use std::{
    panic::{self, AssertUnwindSafe},
    time::Instant,
};

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;

use self::{
    build::{Builds, CurrentBuild},
    checks::Check,
    release::RELEASES,
    sandbox::Sandbox,
};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The checks to run [default: all]
    #[arg(value_name = "CHECK")]
    checks: Vec<Check>,
    /// Check only this release [default: all]
    #[arg(long, value_name = "NAME", value_parser = RELEASES.map(|release| release.name))]
    release: Option<String>,
}

/// Runs every selected check, even after one has failed, and prints a line for each.
pub(crate) fn run(options: &Options) -> Result<()> {
    let checks = if options.checks.is_empty() { Check::value_variants() } else { &options.checks };
    let current = CurrentBuild::build()?;
    let mut failed = Vec::new();
    for release in &RELEASES {
        if options.release.as_ref().is_some_and(|name| name != release.name) {
            continue;
        }
        let builds = Builds::new(release, &current)?;
        for &check in checks {
            let name = format!("{} {check}", release.name);
            let started = Instant::now();
            let outcome = run_check(check, &builds);
            let seconds = started.elapsed().as_secs_f64();
            match outcome {
                Ok(()) => println!("{name} ... ok ({seconds:.1} s)"),
                Err(error) => {
                    println!("{name} ... FAILED ({seconds:.1} s)\n{error:#}\n");
                    failed.push(name);
                }
            }
        }
    }
    ensure!(
        failed.is_empty(),
        "these checks failed: {}\nhint: run one alone with `cargo xtask compat CHECK`",
        failed.join(", ")
    );
    Ok(())
}

fn run_check(check: Check, builds: &Builds) -> Result<()> {
    let sandbox = Sandbox::new(builds)?;
    // The PostgreSQL test server reports a failure, such as a missing program, by panicking.
    panic::catch_unwind(AssertUnwindSafe(|| check.run(&sandbox)))
        .unwrap_or_else(|_| Err(anyhow!("the check panicked; the reason is on stderr")))
}
