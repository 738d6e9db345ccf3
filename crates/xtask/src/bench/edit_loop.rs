//! Measures a fleet beside rsync with ssh: a cold build, the edit loop, a slow link and a new worktree.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    delay::{self, ROUND_TRIP},
    fleet::Fleet,
    process::{Usage, time},
    project::Project,
    runs::PHASES,
    ssh::Ssh,
    table::{Samples, compare},
};

/// A project, with the Toki fleet and the ssh server that build it.
pub(super) struct EditLoop<'a> {
    project: &'a Project<'a>,
    fleet: Fleet,
    ssh: Ssh,
}

/// One case's times in milliseconds.
#[derive(Default)]
struct CaseTimes {
    local: Samples,
    ssh: Samples,
    toki: Samples,
    /// The part of each time that is not the command itself.
    ssh_overhead: Samples,
    toki_overhead: Samples,
    /// The times of each of [`PHASES`], from Toki's summaries.
    phases: [Samples; PHASES.len()],
    /// The most compilation units that one of Toki's runs compiled.
    most_compiled: u64,
}

impl<'a> EditLoop<'a> {
    pub(super) fn start(toki: &Path, project: &'a Project, scratch: &Path) -> Result<Self> {
        Ok(Self { project, fleet: Fleet::start(toki, scratch, &[])?, ssh: Ssh::start(scratch)? })
    }

    pub(super) fn measure(&self, rounds: u32) -> Result<()> {
        let project = self.project;
        println!("cargo {}: medians, with quartiles\n", project.args.join(" "));
        let cold = self.cold()?;
        self.measure_case("No change", 4 * rounds, || Ok(()))?;
        self.measure_case("One edit", rounds, || project.edit(&project.checkout))?;
        self.measure_case("An edit that no build reads", rounds, || project.edit_unread())?;
        self.measure_case("A commit", rounds, || project.commit())?;
        self.slow_link(rounds)?;
        self.new_worktree(cold)
    }

    /// Times the first build with each tool, and returns local Cargo's time in milliseconds.
    fn cold(&self) -> Result<f64> {
        let Project { checkout, args, .. } = self.project;
        let local = Usage::of(&self.project.cargo(checkout))?;
        let ssh = self.ssh.sync(checkout)? + self.ssh.run("cargo", args)?;
        let toki = Usage::of(&self.fleet.cargo(checkout, args))?;
        let others = [("local Cargo", &local.wall_ms.into()), ("rsync and ssh", &ssh.into())];
        compare("Cold", "ms", &toki.wall_ms.into(), &others);
        let (cpu, share) = (toki.cpu_ms, 100.0 * toki.cpu_ms / local.cpu_ms);
        println!("  client: {cpu:.0} ms of CPU, {share:.2}% of Cargo's; {:.0} MB", toki.peak_mb);
        Ok(local.wall_ms)
    }

    /// Times each tool `rounds` times, after a call of `change`, and prints the comparison.
    fn measure_case(&self, case: &str, rounds: u32, change: impl Fn() -> Result<()>) -> Result<()> {
        let Project { checkout, args, .. } = self.project;
        let mut times = CaseTimes::default();
        for round in 0..rounds {
            change()?;
            // The order rotates, so that no tool always follows the same other one.
            for turn in 0..3 {
                match (round + turn) % 3 {
                    0 => times.local.0.push(time(&mut self.project.cargo(checkout))?),
                    1 => {
                        let sync = self.ssh.sync(checkout)?;
                        times.ssh.0.push(sync + self.ssh.run("cargo", args)?);
                        times.ssh_overhead.0.push(sync + self.ssh.run("true", &[])?);
                    }
                    _ => self.time_toki(&mut times)?,
                }
            }
        }
        let others = [("local Cargo", &times.local), ("rsync and ssh", &times.ssh)];
        compare(case, "ms", &times.toki, &others);
        let phases = PHASES.iter().zip(&times.phases);
        let phases: Vec<_> = phases.map(|(name, ms)| format!("{name} {}", ms.median())).collect();
        println!("  phases: {}; compiled at most {}", phases.join(", "), times.most_compiled);
        let (toki, ssh) = (&times.toki_overhead, &times.ssh_overhead);
        let ratio = toki.median() / ssh.median();
        println!("  all that is not Cargo: Toki {toki}, rsync and ssh {ssh} ms: {ratio:.3}x");
        Ok(())
    }

    /// Times one run of Toki, and adds its figures to `times`.
    fn time_toki(&self, times: &mut CaseTimes) -> Result<()> {
        let Project { checkout, args, .. } = self.project;
        let took = time(&mut self.fleet.cargo(checkout, args))?;
        let summary = self.fleet.last_summary(checkout)?;
        let phase = |name| summary["timingsMs"][name].as_f64().context("a summary lacks a phase");
        times.toki.0.push(took);
        times.toki_overhead.0.push(took - phase("command")?);
        for (name, samples) in PHASES.into_iter().zip(&mut times.phases) {
            samples.0.push(phase(name)?);
        }
        let compiled = summary["compiled"].as_u64().context("a summary lacks `compiled`")?;
        times.most_compiled = times.most_compiled.max(compiled);
        Ok(())
    }

    /// Compares a run on loopback with one through the delaying proxy.
    fn slow_link(&self, rounds: u32) -> Result<()> {
        let toki = || self.fleet.cargo(&self.project.checkout, self.project.args);
        let home = self.fleet.home_through(&delay::start_proxy(self.fleet.address.clone())?)?;
        let (mut near, mut far) = (Samples::default(), Samples::default());
        for _ in 0..2 * rounds {
            near.0.push(time(&mut toki())?);
            far.0.push(time(toki().env("TOKI_HOME", &home))?);
        }
        compare(&format!("No change, {ROUND_TRIP:?} away"), "ms", &far, &[("on loopback", &near)]);
        let round_trips = (far.median() - near.median()) / (ROUND_TRIP.as_secs_f64() * 1000.0);
        println!("  {round_trips:.1} round trips");
        Ok(())
    }

    /// Times the first run in a new worktree. Local Cargo builds everything there, so its time is
    /// `cold`, that of the first build.
    fn new_worktree(&self, cold: f64) -> Result<()> {
        let worktree = self.project.worktree(&self.project.checkout.with_file_name("new"))?;
        self.project.edit(&worktree)?;
        let toki = time(&mut self.fleet.cargo(&worktree, self.project.args))?;
        let case = "First run from a new worktree, with one edit";
        compare(case, "ms", &toki.into(), &[("local Cargo", &cold.into())]);
        Ok(())
    }
}
