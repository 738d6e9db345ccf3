//! Builds for Windows with MinGW, and runs the result under Wine.

mod cargo_scenarios;
mod fleet;
mod node_scenarios;
mod prefix;
mod rust;
mod sandbox;
mod summary;

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use self::{fleet::Fleet, prefix::Prefix, sandbox::Sandbox};
use crate::{
    cargo::{Artifacts, cargo},
    tools::{self, CONDA_RUST, ask_rustc},
    workspace_root,
};

const TARGET: &str = "x86_64-pc-windows-gnu";

/// The tests that are skipped, because they pass only on real Windows.
const SKIPPED_TESTS: [&str; 4] = [
    // Wine adds variables to every environment.
    "launching::the_environment_is_only_the_launchs",
    // Wine's Job Objects enforce no limits, and measure no usage.
    "limits::enforced::",
    "usage::a_childs_writes_are_counted",
    "usage::figures_are_complete_only_where_the_boundary_keeps_accounts",
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only the containment tests, which are quick to build
    #[arg(long)]
    containment_only: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let prefix = Prefix::open()?;
    run_tests(&prefix, "it", &["--package", "toki-contain", "--test", "it"])?;
    if !options.containment_only {
        run_tests(&prefix, "toki_evidence", &["--package", "toki-evidence", "--lib"])?;
        let built = build(&["build", "--package", "toki"])?;
        let sandbox = Sandbox::new(&prefix, built.executable("toki")?)?;
        let fleet = Fleet::start(&sandbox)?;
        node_scenarios::run(&sandbox)?;
        cargo_scenarios::run(&sandbox)?;
        fleet.stop()?;
    }
    Ok(())
}

/// Builds and runs the test target with this name, which Cargo's arguments in `selection` choose.
fn run_tests(prefix: &Prefix, name: &str, selection: &[&str]) -> Result<()> {
    let built = build(&[&["test", "--no-run"], selection].concat())?;
    let mut tests = prefix.command(built.executable(name)?);
    let status = tests.args(SKIPPED_TESTS.iter().flat_map(|name| ["--skip", name])).status()?;
    ensure!(status.success(), "the tests of `{}` failed under Wine", selection.join(" "));
    Ok(())
}

/// Builds for Windows. `args` is Cargo's subcommand, with the package and target.
fn build(args: &[&str]) -> Result<Artifacts> {
    let mut cargo = cargo_for_target()?;
    cargo.args(args).args(["--target", TARGET, "--target-dir", "target/wine"]);
    Artifacts::build(cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0"))
}

/// Returns a `cargo` command: the user's if its toolchain has the target, or else one from
/// conda-forge that also builds the standard library.
fn cargo_for_target() -> Result<Command> {
    if Path::new(&ask_rustc(&["--print", "target-libdir", "--target", TARGET])?).is_dir() {
        return Ok(cargo());
    }
    let library = format!("rust-std-{}", ask_rustc(&["--print", "host-tuple"])?);
    let specs = ["rust", "rust-src", &library].map(|package| format!("{package}={CONDA_RUST}"));
    let programs = tools::conda(&format!("rust-{CONDA_RUST}-with-source"), specs)?.join("bin");
    let mut cargo = Command::new(programs.join("cargo"));
    cargo.env("RUSTC", programs.join("rustc")).env("RUSTC_BOOTSTRAP", "1");
    cargo.arg("-Zbuild-std").current_dir(workspace_root());
    Ok(cargo)
}
