//! A temporary folder on drive C for Toki's homes, and the `toki.exe` processes that use them.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::{prefix::Prefix, rust};
use crate::{process::Process, tools, workspace_root};

const NODE: &str = "20.20.0";

/// The one file with which the fake Gin fills every snapshot.
pub(super) const GIN_FILE: &str = "tests.js";

/// The folder in which `toki.exe` starts.
pub(super) const CHECKOUT: &str = "café shop";

/// The temporary folder, with the tools that `toki.exe` needs. Its name has spaces, as a user's may.
pub(super) struct Sandbox<'a> {
    prefix: &'a Prefix,
    toki: &'a Path,
    /// The folders of Node and Rust.
    toolchains: [PathBuf; 2],
    folder: TempDir,
}

impl<'a> Sandbox<'a> {
    pub(super) fn new(prefix: &'a Prefix, toki: &'a Path) -> Result<Self> {
        let specs = ["--platform=win-64".into(), format!("nodejs={NODE}")];
        let node = tools::conda(&format!("node-{NODE}-windows"), specs)?;
        let folder = TempDir::with_prefix_in("toki sandbox ", prefix.drive_c())?;
        for name in ["bin", CHECKOUT] {
            fs::create_dir(folder.path().join(name))?;
        }
        let toolchains = [node, rust::install(folder.path())?];
        let sandbox = Self { prefix, toki, toolchains, folder };
        for name in ["gin", "git"] {
            sandbox.build_stand_in(name).with_context(|| format!("cannot build {name}.exe"))?;
        }
        Ok(sandbox)
    }

    /// Compiles one of the programs in `stand_ins` with the rustc for Windows.
    fn build_stand_in(&self, name: &str) -> Result<()> {
        let source = workspace_root().join(format!("crates/xtask/src/wine/stand_ins/{name}.rs"));
        let mut rustc = self.command(Path::new("rustc.exe"))?;
        rustc.args(["--edition=2024", "--out-dir=bin", &on_drive_z(&source)]);
        Process::spawn(rustc.current_dir(&self.folder))?.expect_exit(0).map(drop)
    }

    /// Returns a command for a Windows program that finds the tools.
    fn command(&self, program: &Path) -> Result<Command> {
        let mut command = self.prefix.command(program);
        // These would describe Linux's tools and the developer's own Toki.
        for (name, _) in env::vars_os() {
            if ["CARGO", "RUST", "TOKI"].iter().any(|it| name.to_string_lossy().starts_with(it)) {
                command.env_remove(name);
            }
        }
        let [node, rust] = self.toolchains.each_ref().map(|folder| on_drive_z(folder));
        command
            .env("WINEPATH", [self.windows_path("bin"), node, rust].join(";"))
            .env("CARGO_HOME", self.windows_path("cargo"))
            .env("GIN_FILE", self.windows_path(GIN_FILE))
            .env("LINUX_GIT", tools::require("git", "git")?)
            .env("LINUX_DRIVE_C", self.prefix.drive_c().canonicalize()?);
        Ok(command)
    }

    fn windows_path(&self, name: &str) -> String {
        format!(r"C:\{}\{name}", self.folder.path().file_name().unwrap_or_default().display())
    }

    /// Returns the path, on Linux, of a file in the folder.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts `toki.exe` in the home of this name. `line` is its arguments, split at spaces.
    pub(super) fn start(&self, home: &str, line: &str) -> Result<Process> {
        let mut toki = self.command(self.toki)?;
        toki.args(line.split(' ')).current_dir(self.path(CHECKOUT));
        toki.env("TOKI_HOME", self.windows_path(home));
        Process::spawn(&mut toki)
    }

    /// Runs a command that must exit with `status`, and returns its stdout.
    pub(super) fn run(&self, home: &str, line: &str, status: i32) -> Result<String> {
        let stdout = self.start(home, line)?.expect_exit(status);
        Ok(stdout.with_context(|| format!("`toki {line}` failed"))?.trim_end().to_owned())
    }

    /// Runs a command with `--json` that must exit with `status`, and returns its document.
    pub(super) fn json(&self, home: &str, line: &str, status: i32) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(home, &format!("--json {line}"), status)?)?)
    }
}

/// Returns the Windows path of a Linux file.
fn on_drive_z(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', r"\")
}
