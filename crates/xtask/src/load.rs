//! Builds and runs `toki-load`, which measures a coordinator at scale.

use std::{env, ffi::OsString, process::Command};

use anyhow::{Context, Result, ensure};

use crate::workspace_root;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    /// Passed on; see --help
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["run", "--release", "--package", "toki-load", "--manifest-path"]);
    cargo.arg(workspace_root().join("Cargo.toml")).arg("--").args(&options.arguments);
    ensure!(cargo.status().context("cannot start Cargo")?.success(), "the measurement failed");
    Ok(())
}
