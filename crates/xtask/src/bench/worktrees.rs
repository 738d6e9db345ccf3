//! Measures a team of agents: eight worktrees that differ in a base crate, and edit and test at
//! once.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    thread,
    time::Instant,
};

use anyhow::Result;

use super::{
    contestant::{Contestant, Programs},
    process::flush_disk,
    project::Project,
    report::Report,
    runs::{Run, Runs, Tool},
    table::Samples,
};

const WORKTREES: usize = 8;

/// What each worktree does: `edits` times, it edits `file` and runs Cargo with `args`.
pub(super) struct Work<'a> {
    pub(super) args: &'a [String],
    pub(super) file: &'a Path,
    pub(super) edits: u32,
}

/// Compares the tools in time and disk space. Each starts with nothing built and an empty cache.
pub(super) fn measure(
    report: &mut Report,
    programs: &Programs,
    project: &Project,
    work: &Work,
) -> Result<()> {
    let (edits, command) = (work.edits, work.args.join(" "));
    report.begin(format_args!("{WORKTREES} worktrees at once, {edits} times `cargo {command}`"));
    let (mut times, mut disk, mut all) = (BTreeMap::new(), BTreeMap::new(), Runs::default());
    for contestant in programs.contestants(project)? {
        let (tool, mut worktrees) = (contestant.tool, vec![contestant.first.clone()]);
        for number in 1..WORKTREES {
            worktrees.push(contestant.worktree(&format!("worktree{number}"))?);
        }
        for worktree in &worktrees {
            project.edit_base(worktree)?;
        }
        flush_disk()?;
        let started = Instant::now();
        let runs = edit_and_run(&contestant, project, &worktrees, work)?;
        let ms = started.elapsed().as_secs_f64() * 1000.0;

        let compiled: Vec<_> = runs.iter().map(|runs| runs[0].compiled.len()).collect();
        println!(" {tool}: {ms:.0} ms; packages compiled in each first run: {compiled:?}");
        if tool == Tool::Toki {
            let summaries = contestant.summaries()?;
            report.profile(summaries.iter());
            let has_tested = summaries.iter().all(|summary| summary["verdict"] == "passed");
            report.assume(has_tested, "the command passed no test; see --worktrees-command");
        }
        times.insert(tool, Samples::from(ms));
        disk.insert(tool, Samples::from(contestant.disk_mb(&worktrees)?));
        if tool == Tool::Local {
            let is_equal = compiled.iter().all(|count| *count == compiled[0]);
            report.assume(is_equal, "not all of local Cargo's worktrees started cold");
            project.edit_base(&contestant.first)?;
            report.assume_base_edit(&Run::of(&mut contestant.cargo(&contestant.first, work.args))?);
        }
        all.0.insert(tool, runs.into_iter().flatten().collect());
    }
    println!(" Time");
    report.figures("ms", &times);
    println!(" Disk, with caches");
    report.figures("MB", &disk);
    report.assume_compiled(&all);
    report.ratio_target("time", &times, 0.5, Tool::Local);
    report.ratio_target("time", &times, 1.0, Tool::Mbx);
    report.ratio_target("disk", &disk, 0.7, Tool::Local);
    Ok(())
}

/// Does the work in all worktrees at once, and returns the runs of each.
fn edit_and_run(
    contestant: &Contestant,
    project: &Project,
    worktrees: &[PathBuf],
    work: &Work,
) -> Result<Vec<Vec<Run>>> {
    let agent = |worktree: &Path| {
        let edit_and_run = |_| {
            project.edit_file(&worktree.join(work.file))?;
            Run::of(&mut contestant.cargo(worktree, work.args))
        };
        (0..work.edits).map(edit_and_run).collect::<Result<Vec<_>>>()
    };
    thread::scope(|scope| {
        let agents: Vec<_> = worktrees.iter().map(|it| scope.spawn(|| agent(it))).collect();
        agents.into_iter().map(|agent| agent.join().expect("no agent panics")).collect()
    })
}
