//! A temporary folder on drive C for Toki's homes, and the `toki.exe` processes that use them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::prefix::{Prefix, compile};
use crate::{process::Process, tools};

const NODE: &str = "20.20.0";

/// The temporary folder, with all that `toki.exe` needs to run Node's tests in it.
pub(super) struct Sandbox<'a> {
    prefix: &'a Prefix,
    toki: &'a Path,
    node: PathBuf,
    folder: TempDir,
}

impl<'a> Sandbox<'a> {
    /// Creates the folder. The fake Gin fills every snapshot with one file, whose text is `tests`.
    pub(super) fn new(prefix: &'a Prefix, toki: &'a Path, tests: &str) -> Result<Self> {
        let specs = ["--platform=win-64".into(), format!("nodejs={NODE}")];
        let node = tools::conda(&format!("node-{NODE}-windows"), specs)?;
        let folder = TempDir::with_prefix_in("toki sandbox ", prefix.drive_c())?;
        compile("gin.c", &[], &folder.path().join("gin.exe"))?;
        fs::write(folder.path().join("tests.js"), tests)?;
        Ok(Self { prefix, toki, node, folder })
    }

    /// Starts `toki.exe` in the home of this name. `line` is its arguments, split at spaces.
    pub(super) fn start(&self, home: &str, line: &str) -> Result<Process> {
        let root = format!(r"C:\{}", self.folder.path().file_name().unwrap_or_default().display());
        let mut toki = self.prefix.command(self.toki);
        toki.args(line.split(' ')).current_dir(&self.folder);
        toki.env("TOKI_HOME", format!(r"{root}\{home}")).env_remove("TOKI_TOKEN");
        toki.env("WINEPATH", format!("{root};Z:{}", self.node.display()).replace('/', r"\"));
        toki.env("GIN_FILE", format!(r"{root}\tests.js"));
        Process::spawn(&mut toki)
    }

    /// Runs a command that must exit with `status`, and returns its stdout.
    pub(super) fn run(&self, home: &str, line: &str, status: i32) -> Result<String> {
        let stdout = self.start(home, line)?.expect_exit(status);
        Ok(stdout.with_context(|| format!("`toki {line}` failed"))?.trim_end().to_owned())
    }
}
