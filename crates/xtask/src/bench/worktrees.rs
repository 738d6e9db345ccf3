//! What a team of agents feels: eight worktrees at once, each editing and running again and again.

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

/// Both sides start cold.
pub(super) fn measure(toki: &Path, project: &Project, scratch: &Path) -> Result<()> {
    let worktrees = |side: &str| -> Result<Vec<_>> {
        (0..WORKTREES).map(|number| project.worktree(&format!("{side}{number}"))).collect()
    };
    let fleet = Fleet::start(toki, scratch, &["--count", "2"])?;
    let toki = work(project, &worktrees("toki")?, |it| fleet.cargo(it, project.args))?;
    let toki_disk = megabytes([fleet.worker_home()])?;
    drop(fleet);

    let worktrees = worktrees("local")?;
    let local = work(project, &worktrees, |worktree| project.cargo(worktree))?;
    let local_disk = megabytes(worktrees.iter().map(|worktree| worktree.join("target")))?;

    let case = format!("{WORKTREES} worktrees, {EDITS} times `cargo {}`", project.args.join(" "));
    compare(&case, "s", &toki.into(), &[("local Cargo", &local.into())]);
    compare("Their disk", "MB", &toki_disk.into(), &[("local Cargo", &local_disk.into())]);
    Ok(())
}

/// Seconds until all are done.
fn work(
    project: &Project,
    worktrees: &[PathBuf],
    cargo: impl Fn(&Path) -> Command + Sync,
) -> Result<f64> {
    let started = Instant::now();
    let agent = |worktree: &Path| {
        (0..EDITS).try_for_each(|_| {
            project.edit(worktree)?;
            time(&mut cargo(worktree)).map(drop)
        })
    };
    thread::scope(|scope| {
        let agents: Vec<_> = worktrees.iter().map(|it| scope.spawn(|| agent(it))).collect();
        agents.into_iter().try_for_each(|agent| agent.join().expect("no agent panics"))
    })?;
    Ok(started.elapsed().as_secs_f64())
}

fn megabytes(folders: impl IntoIterator<Item = PathBuf>) -> Result<f64> {
    let sizes = output(Command::new("du").arg("-skc").args(folders))?;
    let total = sizes.lines().last().and_then(|line| line.split_whitespace().next());
    Ok(total.context("`du` printed no total")?.parse::<f64>()? * 1.024e-3)
}
