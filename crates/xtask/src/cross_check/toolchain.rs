//! Finds a Clippy that has a target's standard library: the user's own, or one from conda-forge.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow};

use super::TARGETS;
use crate::tools::{self, CONDA_RUST, ask_rustc};

pub(super) fn clippy_for(target: &str) -> Result<Command> {
    if Path::new(&ask_rustc(&["--print", "target-libdir", "--target", target])?).is_dir() {
        let mut clippy = Command::new(env!("CARGO"));
        clippy.arg("clippy");
        return Ok(clippy);
    }
    let tools = conda_rust().map_err(|cause| {
        anyhow!(
            "there is no standard library for {target}: {cause:#}\n\
             hint: run `rustup target add {target}`, or install micromamba"
        )
    })?;
    // `cargo clippy` would prefer the Clippy in Cargo's home.
    let mut clippy = Command::new(tools.join("cargo-clippy"));
    clippy.arg("clippy").env("CARGO", tools.join("cargo")).env("RUSTC", tools.join("rustc"));
    Ok(clippy)
}

/// Returns the `bin` folder of a toolchain that has every target, and installs it on first use.
fn conda_rust() -> Result<PathBuf> {
    let host = ask_rustc(&["--print", "host-tuple"])?;
    let libraries = TARGETS.into_iter().chain([&*host]).map(|target| format!("rust-std-{target}"));
    let packages = libraries.chain(["rust".into()]);
    let specs = packages.map(|package| format!("{package}={CONDA_RUST}"));
    Ok(tools::conda(&format!("rust-{CONDA_RUST}"), specs)?.join("bin"))
}
