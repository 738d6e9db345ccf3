//! Runs Cargo in this workspace, and finds the files that it builds.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{tools::output, workspace_root};

/// Returns a command for the Cargo that built this program, in the workspace's root.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace_root());
    // `cargo xtask` sets these. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Makes a debug build of `toki`, and returns the executable's path.
pub(crate) fn build_toki() -> Result<PathBuf> {
    let artifacts = Artifacts::build(cargo().args(["build", "--package", "toki"]))?;
    Ok(artifacts.executable("toki")?.to_owned())
}

/// The `compiler-artifact` messages of one Cargo build: one for each target, fresh or compiled.
pub(crate) struct Artifacts(Vec<Value>);

impl Artifacts {
    /// Runs a `cargo build` command. Its diagnostics go to stderr.
    pub(crate) fn build(cargo: &mut Command) -> Result<Self> {
        let stdout = output(cargo.arg("--message-format=json-render-diagnostics"))?;
        let messages = stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(Self(messages.filter(|message| message["reason"] == "compiler-artifact").collect()))
    }

    /// Returns the path of the executable of the target with this name.
    pub(crate) fn executable(&self, target: &str) -> Result<&Path> {
        let path = self.named(target).find_map(|message| message["executable"].as_str());
        path.map(Path::new).with_context(|| format!("Cargo did not build `{target}`"))
    }

    fn named(&self, target: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |message| message["target"]["name"] == target)
    }
}

/// Only the upgrade tests, which need Unix, use these.
#[cfg(unix)]
impl Artifacts {
    /// Returns the path of the `.rlib` of the library crate with this name.
    pub(crate) fn library(&self, name: &str) -> Result<&Path> {
        let mut files = self.named(name).flat_map(Self::files);
        let rlib = files.find(|file| file.extension().is_some_and(|it| it == "rlib"));
        rlib.with_context(|| format!("Cargo did not build the library `{name}`"))
    }

    /// Returns the folders that hold the build's files, in which `rustc` finds dependencies.
    pub(crate) fn folders(&self) -> std::collections::BTreeSet<&Path> {
        self.0.iter().flat_map(Self::files).filter_map(Path::parent).collect()
    }

    /// Returns the files built from the workspace's own packages.
    pub(crate) fn workspace_files(&self) -> std::collections::BTreeSet<&Path> {
        let is_local = |id: &str| id.starts_with("path+");
        let local = self.0.iter().filter(|it| it["package_id"].as_str().is_some_and(is_local));
        local.flat_map(Self::files).collect()
    }

    fn files(message: &Value) -> impl Iterator<Item = &Path> {
        let names = message["filenames"].as_array().into_iter().flatten();
        names.filter_map(Value::as_str).map(Path::new)
    }
}
