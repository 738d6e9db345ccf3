//! Measures the first run on a worker that joins a fleet after another has built the project.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use super::{
    contestant::Programs,
    fleet::Fleet,
    process::flush_disk,
    project::Project,
    report::Report,
    runs::{Run, Tool},
};

/// What the coordinator logs once workers can download a seed.
const SEED_PUBLISHED: &str = "published a seed";
const NEW_WORKER: &str = "new";

/// Compares the new worker's first run with local Cargo's cold build, which is timed here unless
/// `local_cold_ms` gives it.
pub(super) fn measure(
    report: &mut Report,
    programs: &Programs,
    project: &Project,
    local_cold_ms: Option<f64>,
) -> Result<()> {
    report.begin("A new worker in a fleet, against a cold build");
    let folder = project.scratch_folder()?;
    let checkout = project.worktree(&folder.path().join("checkout"))?;
    let local_cold_ms = match local_cold_ms {
        Some(ms) => ms,
        None => Run::of(&mut project.cargo(&project.worktree(&folder.path().join("local"))?))?.ms,
    };
    let run = |fleet: &Fleet, step: &str, report: &Report| -> Result<Run> {
        flush_disk()?;
        let mut run = Run::of(&mut fleet.cargo(&checkout, project.args))?;
        run.summary = fleet.last_summary(&checkout)?;
        println!(" {step}: {:.0} ms; packages compiled: {}", run.ms, run.compiled.len());
        report.profile([&run.summary].into_iter());
        Ok(run)
    };

    let mut fleet = Fleet::start(&programs.toki, folder.path(), &[])?;
    let cold = run(&fleet, "The first worker's cold build", report)?;
    let limit = Duration::from_secs_f64(10.0 + 2.0 * cold.ms / 1000.0);
    if let Err(error) = fleet.coordinator.wait_for(SEED_PUBLISHED, limit) {
        report.assume(false, format_args!("the first worker published no seed: {error}"));
    }
    fleet.replace_worker(NEW_WORKER)?;
    let first = run(&fleet, "The new worker's first run", report)?;
    project.edit(&checkout)?;
    run(&fleet, "Its first edit", report)?;

    println!(" The new worker's first run, and local Cargo's cold build");
    let times =
        BTreeMap::from([(Tool::Toki, first.ms.into()), (Tool::Local, local_cold_ms.into())]);
    report.figures("ms", &times);
    let worker = &first.summary["worker"];
    report.assume(*worker != cold.summary["worker"], format_args!("{worker} ran both builds"));
    report.assume_start(&first.summary, &["downloaded", "empty"]);
    report.ratio_target("time", &times, 0.2, Tool::Local);
    Ok(())
}
