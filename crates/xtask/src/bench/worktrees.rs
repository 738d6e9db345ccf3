//! Measures a team of agents: eight worktrees at once, each editing and running ten times.

use std::{
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Instant,
};

use anyhow::{Context, Result};

use super::{fleet::Fleet, process::time, project::Project, table::compare};
use crate::tools::output;

const WORKTREES: usize = 8;
const EDITS: usize = 10;

/// Compares Toki with local Cargo in time and disk space. Both start with nothing built.
pub(super) fn measure(toki: &Path, project: &Project, scratch: &Path) -> Result<()> {
    let worktrees = |side: &str| -> Result<Vec<_>> {
        (0..WORKTREES).map(|number| project.worktree(&format!("{side}{number}"))).collect()
    };
    let fleet = Fleet::start(toki, scratch, &["--count", "2"])?;
    let toki = edit_and_run(project, &worktrees("toki")?, |it| fleet.cargo(it, project.args))?;
    let toki_disk = megabytes([fleet.worker_home()])?;
    // This kills the fleet's processes.
    drop(fleet);

    let worktrees = worktrees("local")?;
    let local = edit_and_run(project, &worktrees, |worktree| project.cargo(worktree))?;
    let local_disk = megabytes(worktrees.iter().map(|worktree| worktree.join("target")))?;

    let case = format!("{WORKTREES} worktrees, {EDITS} times `cargo {}`", project.args.join(" "));
    compare(&case, "s", &toki.into(), &[("local Cargo", &local.into())]);
    compare("Their disk", "MB", &toki_disk.into(), &[("local Cargo", &local_disk.into())]);
    Ok(())
}

/// Edits and runs in all worktrees at once, and returns the seconds until the last is done.
fn edit_and_run(
    project: &Project,
    worktrees: &[PathBuf],
    cargo: impl Fn(&Path) -> Command + Sync,
) -> Result<f64> {
    let started = Instant::now();
    let agent = |worktree: &Path| {
        for _ in 0..EDITS {
            project.edit(worktree)?;
            time(&mut cargo(worktree))?;
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let agents: Vec<_> = worktrees.iter().map(|it| scope.spawn(|| agent(it))).collect();
        agents.into_iter().try_for_each(|agent| agent.join().expect("no agent panics"))
    })?;
    Ok(started.elapsed().as_secs_f64())
}

/// Returns the disk space that the folders take together.
fn megabytes(folders: impl IntoIterator<Item = PathBuf>) -> Result<f64> {
    let sizes = output(Command::new("du").arg("-skc").args(folders))?;
    let total = sizes.lines().last().and_then(|line| line.split_whitespace().next());
    Ok(total.context("`du` printed no total")?.parse::<f64>()? * 1.024e-3)
}
