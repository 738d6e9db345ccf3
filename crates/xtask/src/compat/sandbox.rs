//! The temporary folder of one check, and the `toki` commands that run in it.

use std::{
    env, fmt, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::build::Builds;
use crate::process::Process;

/// Which of the two executables to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    Release,
    Current,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Release => "the release",
            Self::Current => "the current build",
        })
    }
}

/// A temporary folder that holds a check's homes and its checkout.
///
/// Dropping it stops the homes' background processes, and deletes the folder.
pub(super) struct Sandbox<'a> {
    pub(super) builds: &'a Builds<'a>,
    root: PathBuf,
    _folder: TempDir,
}

impl<'a> Sandbox<'a> {
    pub(super) fn new(builds: &'a Builds<'a>) -> Result<Self> {
        let folder = TempDir::with_prefix("toki-compat")?;
        let sandbox = Self { builds, root: folder.path().canonicalize()?, _folder: folder };
        fs::create_dir(sandbox.checkout())?;
        Ok(sandbox)
    }

    /// Returns the path of a file in the sandbox. Commands reach it as `../NAME`.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Returns the folder in which commands start.
    pub(super) fn checkout(&self) -> PathBuf {
        self.path("shop")
    }

    /// Returns a runner for one version of `toki` in the home with this name.
    pub(super) fn toki(&self, version: Version, home: &str) -> Toki {
        let program = match version {
            Version::Release => &self.builds.release_toki,
            Version::Current => &self.builds.current.toki,
        };
        Toki {
            version,
            home: self.path("homes").join(home),
            directory: self.checkout(),
            program: program.clone(),
            // This ends a background process that outlives an interrupted check.
            variables: vec![("TOKI_IDLE_TIMEOUT", "5m".to_owned())],
        }
    }
}

impl Drop for Sandbox<'_> {
    fn drop(&mut self) {
        for home in fs::read_dir(self.path("homes")).into_iter().flatten().flatten() {
            // A broken current build may be unable to stop the release's process, so both try.
            for version in [Version::Current, Version::Release] {
                _ = self.toki(version, &home.file_name().to_string_lossy()).run("down");
            }
        }
    }
}

/// Runs one version of `toki` in one home. Every `line` is arguments, split at white space.
#[derive(Clone)]
pub(super) struct Toki {
    pub(super) version: Version,
    pub(super) home: PathBuf,
    /// The folder in which commands start.
    pub(super) directory: PathBuf,
    program: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Toki {
    /// Returns this runner with one more environment variable.
    pub(super) fn with_env(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    pub(super) fn command(&self, line: &str) -> Command {
        let mut command = isolated(&self.program);
        command.args(line.split_whitespace()).current_dir(&self.directory);
        command.env("TOKI_HOME", &self.home).envs(self.variables.iter().cloned());
        command
    }

    pub(super) fn spawn(&self, line: &str) -> Result<Process> {
        Process::spawn(&mut self.command(line))
    }

    /// Runs a command that must succeed, and returns its stdout.
    pub(super) fn run(&self, line: &str) -> Result<String> {
        self.run_expecting(0, line)
    }

    /// Runs a command that must exit with `status`, and returns its stdout.
    pub(super) fn run_expecting(&self, status: i32, line: &str) -> Result<String> {
        self.spawn(line)?.expect_exit(status).with_context(|| self.describe(line))
    }

    /// Runs a command with `--json` that must succeed, and returns its document.
    pub(super) fn json(&self, line: &str) -> Result<Value> {
        self.json_expecting(0, line)
    }

    /// Runs a command with `--json` that must exit with `status`, and returns its document.
    pub(super) fn json_expecting(&self, status: i32, line: &str) -> Result<Value> {
        let stdout = self.run_expecting(status, &format!("--json {line}"))?;
        serde_json::from_str(&stdout).with_context(|| self.not_json(line))
    }

    /// Runs a command with `--json`, and returns its exit status and its document.
    pub(super) fn status_and_json(&self, line: &str) -> Result<(Option<i32>, Value)> {
        let mut process = self.spawn(&format!("--json {line}"))?;
        let status = process.wait().with_context(|| self.describe(line))?;
        let document = serde_json::from_str(&process.stdout())
            .with_context(|| format!("{}\n{}", self.not_json(line), process.output_excerpt()))?;
        Ok((status.code(), document))
    }

    /// Submits a run without waiting for it, and returns its request's id.
    pub(super) fn detach(&self, line: &str) -> Result<String> {
        text(&self.json(&format!("--detach {line}"))?, "/request")
    }

    /// Names a command and its version for an error message. A long line is cut short.
    pub(super) fn describe(&self, line: &str) -> String {
        format!("{}'s `toki {line:.200}`", self.version)
    }

    fn not_json(&self, line: &str) -> String {
        format!("{} printed no JSON", self.describe(line))
    }
}

/// Returns a command that sees the Rust toolchain, and none of the developer's other settings.
pub(super) fn isolated(program: impl AsRef<Path>) -> Command {
    let kept = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME", "TMPDIR"];
    let mut command = Command::new(program.as_ref());
    command.env_clear().envs(kept.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    command.stdin(Stdio::null());
    command
}

/// Returns the string at a JSON pointer.
pub(super) fn text(document: &Value, pointer: &str) -> Result<String> {
    let found = document.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    found.with_context(|| format!("there is no string at {pointer} in {document}"))
}
