//! Runs Clippy for Windows and macOS from any machine. Nothing is linked or run.

pub(crate) mod fake_cc;
mod toolchain;

use anyhow::{Context, Result, ensure};

use crate::workspace_root;

const TARGETS: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Check only this package [default: the whole workspace]
    #[arg(short, long = "package", value_name = "PACKAGE")]
    packages: Vec<String>,
    /// Check only this target
    #[arg(long = "target", value_name = "TARGET", value_parser = TARGETS, default_values = TARGETS)]
    targets: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let mut failed = Vec::new();
    for target in &options.targets {
        if !is_clean(target, &options.packages)? {
            failed.push(target.as_str());
        }
    }
    ensure!(failed.is_empty(), "Clippy failed for {}", failed.join(" and "));
    Ok(())
}

/// Returns whether Clippy passes for `target`.
fn is_clean(target: &str, packages: &[String]) -> Result<bool> {
    eprintln!("Checking for {target}");
    let mut clippy = toolchain::clippy_for(target)?;
    fake_cc::use_for(target, &mut clippy)?;
    clippy.current_dir(workspace_root());
    // A separate folder, so that no real build uses the fake compiler's empty object files.
    clippy.args(["--target-dir", "target/cross-check", "--target", target]);
    if packages.is_empty() {
        clippy.arg("--workspace");
    }
    clippy.args(packages.iter().flat_map(|package| ["--package", package]));
    clippy.args(["--all-targets", "--keep-going", "--", "-D", "warnings"]);
    Ok(clippy.status().context("cannot start Clippy")?.success())
}
