//! The two hooks that give nextest the tests' environment, and the Cargo that it starts the build's.
//!
//! Cargo starts the first as a subcommand in nextest's place. That hook names the second in
//! `CARGO`, which is where nextest looks for Cargo. Neither stands between nextest and a test.

mod listing;
mod narrow;
mod selection;

use std::{
    env::{self, consts::EXE_SUFFIX},
    ffi::OsString,
    fs, io,
    ops::ControlFlow,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use serde::{Deserialize, Serialize};
use toki_cargo::CargoArgs;
use toml::{Table, Value};

pub(crate) use self::{
    listing::{ListedBinary, NextestListing},
    selection::NextestSelection,
};
use super::{
    context::{cannot_start, set_variables},
    json_file,
};
use crate::ShardPlan;

/// The folder of the hooks for one nextest run, which is last on Cargo's `PATH`.
pub(crate) struct NextestHooks<'a>(pub(crate) &'a Path);

/// What the collector tells the hooks.
#[derive(Serialize, Deserialize)]
pub(crate) struct NextestSettings {
    /// The real `cargo-nextest`.
    pub(crate) program: PathBuf,
    /// The variables to set or remove for nextest and its tests, but not for the build.
    pub(crate) variables: Vec<(String, Option<String>)>,
    /// Whether the tests are listed first, so that some can be left out.
    pub(crate) narrows: bool,
    /// None unless the command is a member of a sharded run.
    pub(crate) shard: Option<ShardPlan>,
}

/// What Cargo gave the first hook, for the second to restore.
#[derive(Serialize, Deserialize)]
struct Build {
    cargo: String,
    variables: Vec<(String, Option<OsString>)>,
}

impl NextestHooks<'_> {
    /// The subcommand that Cargo gets in place of `nextest`.
    pub(crate) const SUBCOMMAND: &'static str = "toki-hook-nextest";
    const CARGO: &'static str = "toki-hook-nextest-cargo";
    const SETTINGS: &'static str = "settings.json";
    const BUILD: &'static str = "build.json";

    /// Returns the path of the hook that stands for nextest.
    pub(crate) fn nextest(&self) -> PathBuf {
        self.0.join(format!("cargo-{}{EXE_SUFFIX}", Self::SUBCOMMAND))
    }

    /// Returns the path of the hook that stands for Cargo.
    pub(crate) fn cargo(&self) -> PathBuf {
        self.0.join(format!("{}{EXE_SUFFIX}", Self::CARGO))
    }

    /// Returns the file for nextest's `--config`, which gives tests the real `CARGO`.
    pub(crate) fn config_file(&self) -> PathBuf {
        self.0.join("cargo.toml")
    }

    /// Returns the path of the real Cargo, once the first hook has run.
    pub(crate) fn real_cargo(&self) -> Option<String> {
        json_file::load(&self.0.join(Self::BUILD)).ok().map(|build: Build| build.cargo)
    }

    /// Returns the tests that the first hook chose, if it listed them.
    pub(crate) fn selection(&self) -> Option<NextestSelection> {
        json_file::load(&self.0.join(narrow::FILE)).ok()
    }

    pub(crate) fn save_settings(&self, settings: &NextestSettings) -> io::Result<()> {
        json_file::save(self.0, Self::SETTINGS, settings)
    }

    /// Does the job of the hook that `program` names, if it names one of the two.
    pub(super) fn intercept(program: &Path) -> Option<io::Result<ExitStatus>> {
        let hooks = NextestHooks(program.parent()?);
        let (name, args) = (program.file_stem()?.to_str()?, env::args_os().skip(1));
        match name.strip_prefix("cargo-") {
            Some(Self::SUBCOMMAND) => Some(hooks.run_nextest(args.skip(1))),
            None if name == Self::CARGO => {
                Some(hooks.cargo_command(args.collect()).and_then(become_command))
            }
            _ => None,
        }
    }

    fn run_nextest(&self, args: impl Iterator<Item = OsString>) -> io::Result<ExitStatus> {
        let NextestSettings { program, variables, narrows, shard } =
            json_file::load(&self.0.join(Self::SETTINGS))?;
        let cargo = env::var("CARGO").unwrap_or_else(|_| "cargo".to_owned());
        let table =
            |key: &str, value: Table| Table::from_iter([(key.to_owned(), Value::from(value))]);
        let forced = [("value", Value::from(&*cargo)), ("force", Value::from(true))];
        let forced = forced.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        fs::write(self.config_file(), table("env", table("CARGO", forced)).to_string())?;

        let names = variables.iter().map(|(name, _)| name.as_str());
        let for_build = names.map(|name| (name.to_owned(), env::var_os(name))).collect();
        json_file::save(self.0, Self::BUILD, &Build { cargo, variables: for_build })?;

        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(env::split_paths(&path).filter(|folder| folder != self.0));
        let path = path.map_err(io::Error::other)?;
        let nextest = || {
            let mut command = Command::new(&program);
            set_variables(command.env("PATH", &path), &variables);
            command.env("CARGO", self.cargo());
            command
        };
        let words = args.map(|arg| arg.to_string_lossy().into_owned());
        let mut args =
            CargoArgs::parse(Vec::from_iter(["nextest".to_owned()].into_iter().chain(words)));
        if narrows {
            match narrow::narrow(self.0, &args, shard.as_ref(), nextest())? {
                ControlFlow::Continue(narrowed) => args = narrowed,
                ControlFlow::Break(status) => return Ok(status),
            }
        }
        let mut command = nextest();
        command.args(args.words());
        become_command(command)
    }

    fn cargo_command(&self, mut args: Vec<OsString>) -> io::Result<Command> {
        let Build { cargo, variables } = json_file::load(&self.0.join(Self::BUILD))?;
        let file = self.config_file();
        if let Some(at) = args.windows(2).position(|pair| pair[0] == "--config" && pair[1] == file)
        {
            args.drain(at..at + 2);
        }
        let mut command = Command::new(&cargo);
        command.args(args).env("CARGO", cargo);
        set_variables(&mut command, &variables);
        Ok(command)
    }
}

/// Runs the command in this process's place, and names its program if it cannot start.
fn become_command(mut command: Command) -> io::Result<ExitStatus> {
    replace_process(&mut command).map_err(|error| cannot_start(&command, &error))
}

/// Becomes the program, so that signals reach it as they would have.
#[cfg(unix)]
fn replace_process(command: &mut Command) -> io::Result<ExitStatus> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

/// Runs the program to its end, since Windows cannot replace a process.
#[cfg(windows)]
fn replace_process(command: &mut Command) -> io::Result<ExitStatus> {
    command.status()
}
