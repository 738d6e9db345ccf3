//! Times Toki beside local Cargo, rsync with ssh, and sccache, interleaved in one run.

mod delay;
mod edit_loop;
pub(crate) mod fleet;
mod generated;
mod observation;
mod output;
mod process;
mod project;
mod ssh;
mod table;
mod worktrees;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::{edit_loop::EditLoop, project::Project};
use crate::cargo::{Artifacts, cargo};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A Git repository of a Cargo project, as a path or URL [default: a generated workspace of 200
    /// crates and 100,000 files]
    repository: Option<String>,
    /// The commit to measure [default: the repository's own HEAD]
    #[arg(long)]
    commit: Option<String>,
    /// The Rust file to edit
    #[arg(long, default_value = "src/lib.rs")]
    edit: PathBuf,
    /// A file to edit that no build reads
    #[arg(long, default_value = "README.md")]
    unread: PathBuf,
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    case: Vec<Case>,
    /// How many edits to time; runs with no change get four times as many
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The executable to measure [default: a release build of this workspace]
    #[arg(long)]
    toki: Option<PathBuf>,
    /// Cargo's arguments
    #[arg(last = true, default_values = ["test", "--no-run", "--workspace"])]
    cargo: Vec<String>,
}

/// A group of measurements.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Case {
    /// A cold build, no change, one edit, an unread edit, a commit, a slow link and a new worktree
    Loop,
    /// With `loop`: also time sccache in the new worktree
    Sccache,
    /// Cargo's own time in a workspace whose builds are observed: cold, with no change, and one edit
    Observation,
    /// Eight worktrees that each edit and run ten times, on two workers
    Worktrees,
    /// A command that prints 1 GiB
    Output,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let toki = match &options.toki {
        Some(toki) => fs::canonicalize(toki).context("cannot find --toki")?,
        None => {
            let build = ["build", "--release", "--package", "toki"];
            Artifacts::build(cargo().args(build))?.executable("toki")?.to_owned()
        }
    };
    let is_selected = |case| options.case.is_empty() || options.case.contains(&case);
    let scratch = tempfile::tempdir()?;
    let folder = |name| {
        let folder = scratch.path().join(name);
        fs::create_dir(&folder).map(|()| folder)
    };
    if is_selected(Case::Loop) {
        let folder = folder("loop")?;
        let project = Project::new(options, &folder)?;
        EditLoop::start(&toki, &project, &folder)?
            .measure(options.rounds, is_selected(Case::Sccache))?;
    }
    if is_selected(Case::Observation) {
        let folder = folder("observation")?;
        observation::measure(&toki, &Project::new(options, &folder)?, &folder, options.rounds)?;
    }
    if is_selected(Case::Worktrees) {
        let folder = folder("worktrees")?;
        worktrees::measure(&toki, &Project::new(options, &folder)?, &folder)?;
    }
    if is_selected(Case::Output) {
        output::measure(&toki, &folder("output")?)?;
    }
    Ok(())
}
