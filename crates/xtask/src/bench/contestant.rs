//! The tools that are compared, each with a home and worktrees of its own.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    process::{clean_command, time},
    project::Project,
    runs::{Run, Tool},
};
use crate::tools::output;

/// The executables to measure beside local Cargo.
pub(super) struct Programs {
    pub(super) toki: PathBuf,
    pub(super) mbx: Option<PathBuf>,
}

impl Programs {
    /// Returns a contestant for each tool, with nothing built. Toki comes first, so that whatever
    /// the first build pays for an empty page cache counts against it.
    pub(super) fn contestants<'a>(&self, project: &'a Project) -> Result<Vec<Contestant<'a>>> {
        let programs = self.list().map(|(tool, program)| Contestant::new(tool, program, project));
        programs.collect()
    }

    /// Returns each tool's version as it is in `checkout`, which may choose a toolchain.
    pub(super) fn versions(&self, checkout: &Path) -> Result<String> {
        let version = |(_, program): (Tool, &Path)| {
            output(clean_command(program).arg("--version").current_dir(checkout))
        };
        Ok(self.list().map(version).collect::<Result<Vec<_>>>()?.join("; "))
    }

    fn list(&self) -> impl Iterator<Item = (Tool, &Path)> {
        let mbx = self.mbx.as_deref().map(|mbx| (Tool::Mbx, mbx));
        [(Tool::Toki, &*self.toki), (Tool::Local, Path::new("cargo"))].into_iter().chain(mbx)
    }
}

/// One tool with its state. Dropping it stops Toki's background process, and deletes the state.
pub(super) struct Contestant<'a> {
    pub(super) tool: Tool,
    /// The worktree that it starts with.
    pub(super) first: PathBuf,
    program: PathBuf,
    project: &'a Project<'a>,
    /// Holds its home and its worktrees.
    folder: TempDir,
}

impl<'a> Contestant<'a> {
    pub(super) fn new(tool: Tool, program: &Path, project: &'a Project) -> Result<Self> {
        let folder = project.scratch_folder()?;
        let first = project.worktree(&folder.path().join("first"))?;
        Ok(Self { tool, first, program: program.to_owned(), project, folder })
    }

    /// Adds a worktree of the project's commit, and returns its path.
    pub(super) fn worktree(&self, name: &str) -> Result<PathBuf> {
        self.project.worktree(&self.folder.path().join(name))
    }

    /// Returns the command that runs Cargo with this tool, in `worktree`.
    pub(super) fn cargo(&self, worktree: &Path, args: &[String]) -> Command {
        let mut command = self.command();
        command.args((self.tool == Tool::Toki).then_some("cargo")).args(args).current_dir(worktree);
        command
    }

    /// Times the project's command in `worktree`. Toki's summary is fetched afterwards.
    pub(super) fn run(&self, worktree: &Path) -> Result<Run> {
        let mut run = Run::of(&mut self.cargo(worktree, self.project.args))?;
        if self.tool == Tool::Toki {
            run.summary = self.ask_toki(worktree, &["show", "last"])?;
        }
        Ok(run)
    }

    /// Returns the summaries of all of Toki's runs.
    pub(super) fn summaries(&self) -> Result<Vec<Value>> {
        let list = self.ask_toki(&self.first, &["list", "--limit", "1000"])?;
        serde_json::from_value(list).context("`toki list` gave no array")
    }

    /// Returns the megabytes that its home and the target folders of `worktrees` take. `du` counts
    /// a file with several hard links once.
    pub(super) fn disk_mb(&self, worktrees: &[PathBuf]) -> Result<f64> {
        self.stop()?;
        let targets = worktrees.iter().map(|worktree| worktree.join("target"));
        let folders = targets.chain([self.home()]).filter(|folder| folder.exists());
        let sizes = output(Command::new("du").arg("-skc").args(folders))?;
        let total = sizes.lines().last().and_then(|line| line.split_whitespace().next());
        Ok(total.context("`du` printed no total")?.parse::<f64>()? * 1.024e-3)
    }

    pub(super) fn ask_toki(&self, worktree: &Path, args: &[&str]) -> Result<Value> {
        let json = output(self.command().arg("--json").args(args).current_dir(worktree))?;
        Ok(serde_json::from_str(&json)?)
    }

    fn stop(&self) -> Result<()> {
        if self.tool == Tool::Toki {
            time(self.command().arg("down"))?;
        }
        Ok(())
    }

    /// Returns the tool's command, with no arguments.
    pub(super) fn command(&self) -> Command {
        let (mut command, home) = (clean_command(&self.program), self.home());
        match self.tool {
            Tool::Toki => command.env("TOKI_HOME", home),
            Tool::Local | Tool::Nextest => &mut command,
            // In CI mbx keeps no incremental state. Its collector would run in the background,
            // during another tool's turn.
            Tool::Mbx => command
                .env("MBX_CACHE_DIR", home.join("cache"))
                .env("XDG_CONFIG_HOME", home.join("config"))
                .env("XDG_DATA_HOME", home.join("data"))
                .env("MBX_GC_AUTO", "false")
                .env_remove("CI")
                .env_remove("GITHUB_ACTIONS"),
        };
        command
    }

    fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }
}

impl Drop for Contestant<'_> {
    fn drop(&mut self) {
        _ = self.stop();
    }
}
