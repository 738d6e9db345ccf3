//! Measures the cases that go on from one cold build by each tool, with Toki not set up: the edit
//! loop, a new worktree, and two worktrees in turn.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;

use super::{
    contestant::{Contestant, Programs},
    held_test,
    process::flush_disk,
    project::Project,
    report::Report,
    runs::{Runs, Tool},
    table::Samples,
};

/// The contestants, each warm in its first worktree.
pub(super) struct OneMachine<'a> {
    project: &'a Project<'a>,
    contestants: Vec<Contestant<'a>>,
    pub(super) local_cold_ms: f64,
    /// A second worktree that local Cargo has built. Its worktrees share nothing, so using this one
    /// again saves a cold build and changes no figure.
    local_second: Option<PathBuf>,
}

impl<'a> OneMachine<'a> {
    /// Times `rounds` cold builds with each tool, and keeps the state of the last. Toki's include
    /// the start of its background process.
    pub(super) fn build_cold(
        programs: &Programs,
        project: &'a Project,
        rounds: u32,
    ) -> Result<(Self, Runs)> {
        let (mut contestants, mut runs) = (Vec::new(), Runs::default());
        for round in 0..rounds {
            contestants = programs.contestants(project)?;
            for contestant in rotated(&contestants, round) {
                flush_disk()?;
                runs.push(contestant.tool, contestant.run(&contestant.first)?);
            }
        }
        flush_disk()?;
        let local_cold_ms = runs.times()[&Tool::Local].median();
        Ok((Self { project, contestants, local_cold_ms, local_second: None }, runs))
    }

    pub(super) fn no_change(&self, report: &mut Report, rounds: u32) -> Result<Runs> {
        report.begin("No change");
        let runs = self.take_turns(rounds, |_| Ok(()))?;
        report.runs(&runs);
        for tool in [Tool::Toki, Tool::Local] {
            let holds = runs.of(tool).iter().all(|run| run.compiled.is_empty());
            report.assume(holds, format_args!("{tool} compiled something"));
        }
        let times = runs.times();
        let added = times[&Tool::Toki].median() - times[&Tool::Local].median();
        report.target(
            "time <= local Cargo's + 30 ms",
            format_args!("{added:+.1} ms"),
            added <= 30.0,
        );
        Ok(runs)
    }

    pub(super) fn one_edit(&self, report: &mut Report, rounds: u32) -> Result<Runs> {
        report.begin("One edit");
        let runs = self.take_turns(rounds, |contestant| self.project.edit(&contestant.first))?;
        report.runs(&runs);
        report.assume_compiled(&runs);
        report.ratio_target("time", &runs.times(), 1.05, Tool::Local);
        Ok(runs)
    }

    /// Times two runs in a new worktree, before and after an edit of the base crate, while
    /// `cargo TEST_ARGS` runs a test in the first.
    pub(super) fn new_worktree(&mut self, report: &mut Report, test_args: &[String]) -> Result<()> {
        report.begin("A new worktree while the first is busy, to the end of its first edit");
        let limit = Duration::from_secs_f64(10.0 + 4.0 * self.local_cold_ms / 1000.0);
        let (mut first, mut edited, mut total) =
            (Runs::default(), Runs::default(), BTreeMap::new());
        for contestant in &self.contestants {
            let (tool, new) = (contestant.tool, contestant.worktree("new")?);
            let file = self.project.edited_file(&contestant.first);
            let test = contestant.cargo(&contestant.first, test_args);
            flush_disk()?;
            let ((before, after), was_busy) = held_test::during(&file, test, limit, || {
                let before = contestant.run(&new)?;
                self.project.edit_base(&new)?;
                Ok((before, contestant.run(&new)?))
            })?;
            report.assume(was_busy, format_args!("{tool}'s first worktree did not stay busy"));
            total.insert(tool, Samples::from(before.ms + after.ms));
            first.push(tool, before);
            edited.push(tool, after);
            if tool == Tool::Local {
                self.local_second = Some(new);
            }
        }
        for (step, runs) in [("Its first run", &first), ("Its first edit", &edited)] {
            println!(" {step}");
            report.runs(runs);
        }
        println!(" Both");
        report.figures("ms", &total);
        report.assume_start(&first.of(Tool::Toki)[0].summary, &["cloned", "empty"]);
        report.assume_compiled(&edited);
        report.assume_base_edit(&edited.of(Tool::Local)[0]);
        report.ratio_target("time", &total, 0.2, Tool::Local);
        report.ratio_target("time", &total, 0.6, Tool::Mbx);
        Ok(())
    }

    /// Times edits in the first worktree and in one that differs from it in the base crate. The
    /// first round is shown, and `rounds` more count.
    pub(super) fn in_turn(&self, report: &mut Report, rounds: u32) -> Result<()> {
        report.begin("Two worktrees that differ in a base crate, in turn");
        let mut seconds = BTreeMap::new();
        for contestant in &self.contestants {
            let second = match (contestant.tool, &self.local_second) {
                (Tool::Local, Some(second)) => second.clone(),
                (Tool::Local, None) => {
                    let second = contestant.worktree("second")?;
                    contestant.run(&second)?;
                    second
                }
                _ => contestant.worktree("second")?,
            };
            self.project.edit_base(&second)?;
            seconds.insert(contestant.tool, second);
        }
        let (mut first_round, mut later) = (Runs::default(), Runs::default());
        for round in 0..=rounds {
            let runs = if round == 0 { &mut first_round } else { &mut later };
            for contestant in rotated(&self.contestants, round) {
                for worktree in [&contestant.first, &seconds[&contestant.tool]] {
                    self.project.edit(worktree)?;
                    runs.push(contestant.tool, contestant.run(worktree)?);
                }
            }
        }
        let toki = &first_round.of(Tool::Toki)[1];
        let (ms, start) = (toki.ms, &toki.summary["start"]);
        println!("  Toki's first run in the second worktree: {ms:.0} ms, start {start}");
        println!(" From the second round");
        report.runs(&later);
        report.assume_compiled(&later);
        report.assume_base_edit(&first_round.of(Tool::Local)[1]);

        let pairs = later.of(Tool::Toki).iter().zip(later.of(Tool::Local));
        let differing = pairs.flat_map(|(toki, local)| &toki.compiled ^ &local.compiled);
        let differing: BTreeSet<_> = differing.collect();
        let measured = match differing.is_empty() {
            true => "the same".to_owned(),
            false => format!("they differ in {differing:?}"),
        };
        report.target("the same packages as local Cargo", measured, differing.is_empty());
        report.ratio_target("time", &later.times(), 1.1, Tool::Local);
        Ok(())
    }

    /// Times each tool `rounds` times in its first worktree, after a call of `change`.
    fn take_turns(&self, rounds: u32, change: impl Fn(&Contestant) -> Result<()>) -> Result<Runs> {
        let mut runs = Runs::default();
        for round in 0..rounds {
            for contestant in rotated(&self.contestants, round) {
                change(contestant)?;
                runs.push(contestant.tool, contestant.run(&contestant.first)?);
            }
        }
        Ok(runs)
    }
}

pub(super) fn report_cold(report: &mut Report, runs: &Runs) {
    report.begin("The first, cold build");
    report.runs(runs);
    report.assume_compiled(runs);
    let local = &runs.of(Tool::Local)[0].compiled;
    for (tool, runs) in &runs.0 {
        let holds = runs.iter().all(|run| run.compiled == *local);
        report.assume(holds, format_args!("{tool} and local Cargo compiled different packages"));
    }
    report.ratio_target("time", &runs.times(), 1.05, Tool::Local);
}

/// Returns the contestants in an order that changes with the round, so that none is always first.
fn rotated<T>(contestants: &[T], round: u32) -> impl Iterator<Item = &T> {
    contestants.iter().cycle().skip(round as usize).take(contestants.len())
}
