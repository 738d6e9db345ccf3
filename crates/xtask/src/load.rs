//! Builds and runs `toki-load`, which measures a coordinator at scale.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

use crate::cargo::cargo;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    /// The arguments of toki-load; see --help
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let mut cargo = cargo();
    cargo.args(["run", "--release", "--package", "toki-load", "--"]).args(&options.arguments);
    ensure!(cargo.status().context("cannot start Cargo")?.success(), "the measurement failed");
    Ok(())
}
