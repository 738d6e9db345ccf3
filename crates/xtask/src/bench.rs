//! Times Toki beside local Cargo, mbx, and rsync with ssh, taking turns in one run.

mod bisect;
mod contestant;
mod delay;
mod edit_loop;
pub(crate) mod fleet;
mod generated;
mod held_test;
mod new_worker;
mod observation;
mod one_machine;
mod output;
mod process;
mod project;
mod report;
mod runs;
mod shards;
mod ssh;
mod ssh_login;
mod table;
mod test_phase;
mod triage;
mod worktrees;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};

use self::{
    bisect::Bisects, contestant::Programs, edit_loop::EditLoop, one_machine::OneMachine,
    project::Project, report::Report, test_phase::TestPhase,
};
use crate::cargo::{Artifacts, cargo};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A Git repository of a Cargo project, as a path or URL [default: a generated workspace of 200
    /// crates and 100,000 files]
    repository: Option<String>,
    /// The commit to measure [default: the repository's own HEAD]
    #[arg(long)]
    commit: Option<String>,
    /// The Rust file to edit, in a package that no other depends on
    #[arg(long, default_value = "src/lib.rs")]
    edit: PathBuf,
    /// The Rust file in which worktrees differ: the root of a library that others depend on
    #[arg(long, default_value = "crates/c0/src/lib.rs")]
    base: PathBuf,
    /// With `loop`: a file to edit that no build reads
    #[arg(long, default_value = "README.md")]
    unread: PathBuf,
    /// What to measure
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "cold,edit,observation,new-worktree,in-turn,new-worker,worktrees"
    )]
    case: Vec<Case>,
    /// How many edits to time; runs with no change get four times as many
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// How many cold builds to time with each tool
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    cold_rounds: u32,
    /// With `in-turn`: how many rounds to time after the first
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    turns: u32,
    /// With `worktrees`: how many times each worktree edits and tests
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    edits: u32,
    /// With `worktrees`: Cargo's arguments, separated by spaces [default: those after `--`,
    /// without --no-run]
    #[arg(long, value_delimiter = ' ', value_name = "ARGS")]
    worktrees_command: Vec<String>,
    /// With `worktrees`: the Rust file to edit [default: that of --edit]
    #[arg(long, value_name = "EDIT")]
    worktrees_edit: Option<PathBuf>,
    /// With `parallel`, `busy-suites`, `changed` and `failed`: how many runs to time with each tool
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    test_rounds: u32,
    /// With `commits`: how many commits to test
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    commits: u32,
    /// The executable to measure [default: a release build of this workspace]
    #[arg(long)]
    toki: Option<PathBuf>,
    /// The executable of mbx, which runs with its default settings and a cache of its own
    #[arg(long, default_value = "mbx")]
    mbx: PathBuf,
    /// Leave mbx out
    #[arg(long, conflicts_with = "mbx")]
    no_mbx: bool,
    /// Cargo's arguments
    #[arg(last = true, default_values = ["test", "--no-run", "--workspace"])]
    cargo: Vec<String>,
}

/// A group of measurements.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Case {
    /// The first build
    Cold,
    /// No change, and one edit
    Edit,
    /// Cargo's own time in a workspace whose builds are observed: cold, with no change, and one edit
    Observation,
    /// A new worktree while a test runs in the first, up to the end of its first edit
    NewWorktree,
    /// Two worktrees that differ in the base crate, and edit in turn
    InTurn,
    /// The first run on a new worker of a fleet
    NewWorker,
    /// Eight cold worktrees that differ in the base crate, and edit and test at once
    Worktrees,
    /// Warm tests with --parallel, beside Cargo and nextest
    Parallel,
    /// The same for generated suites that keep every core busy
    BusySuites,
    /// Warm tests with --changed: nothing edited, and the file of --edit edited
    Changed,
    /// One failure in the file of --edit, mended, with --failed
    Failed,
    /// The last --commits commits, one after another, with --changed
    Commits,
    /// Generated tests that sleep for two minutes, with --shards on four workers
    Shards,
    /// How often triage is right, on generated changes
    Triage,
    /// A fault planted in the file of --edit among the last 64 commits, beside `git bisect run`
    Bisect,
    /// The same with a flake, ten times
    BisectFlake,
    /// A fleet beside rsync with ssh: the edit loop, a commit, a slow link and a new worktree
    Loop,
    /// A login over SSH beside rsync with ssh: no change
    Ssh,
    /// A command that prints 1 GiB
    Output,
}

impl Options {
    fn has_any(&self, cases: &[Case]) -> bool {
        cases.iter().any(|case| self.case.contains(case))
    }

    /// Returns Cargo's arguments without `--no-run`.
    fn test_command(&self) -> Vec<String> {
        self.cargo.iter().filter(|arg| *arg != "--no-run").cloned().collect()
    }
}

/// The cases that go on from one cold build by each tool.
const AFTER_COLD: [Case; 5] =
    [Case::Cold, Case::Edit, Case::Observation, Case::NewWorktree, Case::InTurn];

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(
        !options.has_any(&[Case::NewWorktree]) || options.cargo[0] == "test",
        "`new-worktree` keeps a workspace busy with a test, so Cargo's arguments must start with \
         `test`\nhint: leave that case out with --case"
    );
    let has_peers = options.has_any(&AFTER_COLD) || options.has_any(&[Case::Worktrees]);
    let mbx = (has_peers && !options.no_mbx).then(|| which::which(&options.mbx)).transpose();
    let mbx = mbx.ok().context(
        "cannot find mbx\nhint: run `cargo install --locked mbx`, or give --mbx PATH or --no-mbx",
    )?;
    let toki = match &options.toki {
        Some(toki) => fs::canonicalize(toki).context("cannot find --toki")?,
        None => {
            let build = ["build", "--release", "--package", "toki"];
            Artifacts::build(cargo().args(build))?.executable("toki")?.to_owned()
        }
    };
    let programs = Programs { toki, mbx };
    let scratch = tempfile::tempdir()?;
    let folder = |name| {
        let folder = scratch.path().join(name);
        fs::create_dir(&folder).map(|()| folder)
    };
    let mut report = Report::default();
    if has_peers || options.has_any(&[Case::NewWorker]) {
        let project = Project::new(options, &folder("project")?)?;
        measure_targets(options, &programs, &project, &mut report)?;
    }
    if options.has_any(&[Case::Parallel, Case::Changed, Case::Failed, Case::Commits]) {
        let project = Project::new(options, &folder("tests")?)?;
        measure_tests(options, &programs, &project, &mut report)?;
    }
    if options.has_any(&[Case::BusySuites]) {
        let project = Project::generated(options, &folder("busy")?, generated::write_busy_suites)?;
        let args = ["test", "--tests"].map(String::from).into();
        let tests = TestPhase::new(&programs, &project, args, options.test_rounds)?;
        report.attempt(|report| tests.busy_suites(report));
    }
    if options.has_any(&[Case::Shards]) {
        let project =
            Project::generated(options, &folder("shards")?, generated::write_sleeping_suites)?;
        report.attempt(|report| shards::measure(report, &programs, &project));
    }
    if options.has_any(&[Case::Triage]) {
        let project =
            Project::generated(options, &folder("triage")?, generated::write_empty_library)?;
        report.attempt(|report| triage::measure(report, &programs, &project));
    }
    if options.has_any(&[Case::Bisect, Case::BisectFlake]) {
        let project = Project::new(options, &folder("bisect")?)?;
        project.require_file(&options.edit, "--edit")?;
        let bisects = Bisects::new(&programs, &project, options.test_command())?;
        for case in &options.case {
            report.attempt(|report| match case {
                Case::Bisect => bisects.steady(report),
                Case::BisectFlake => bisects.flaky(report),
                _ => Ok(()),
            });
        }
    }
    if options.has_any(&[Case::Loop]) {
        let folder = folder("loop")?;
        let project = Project::new(options, &folder)?;
        EditLoop::start(&programs.toki, &project, &folder)?.measure(options.rounds)?;
    }
    if options.has_any(&[Case::Ssh]) {
        let project = Project::new(options, &folder("ssh")?)?;
        let rounds = 4 * options.rounds;
        report.attempt(|report| ssh_login::measure(report, &programs.toki, &project, rounds));
    }
    if options.has_any(&[Case::Output]) {
        output::measure(&programs.toki, &folder("output")?)?;
    }
    report.finish()
}

/// Measures the chosen cases in which the project's tests run.
fn measure_tests(
    options: &Options,
    programs: &Programs,
    project: &Project,
    report: &mut Report,
) -> Result<()> {
    if options.has_any(&[Case::Changed, Case::Failed]) {
        project.require_file(&options.edit, "--edit")?;
    }
    let tests = TestPhase::new(programs, project, options.test_command(), options.test_rounds)?;
    for case in &options.case {
        report.attempt(|report| match case {
            Case::Parallel => tests.parallel(report),
            Case::Changed => tests.changed(report),
            Case::Failed => tests.failed(report),
            Case::Commits => tests.commits(report, options.commits),
            _ => Ok(()),
        });
    }
    Ok(())
}

/// Measures the chosen cases that time builds. A case that fails does not stop the later ones.
fn measure_targets(
    options: &Options,
    programs: &Programs,
    project: &Project,
    report: &mut Report,
) -> Result<()> {
    let worktrees_edit = options.worktrees_edit.as_ref().unwrap_or(&options.edit);
    project.require_file(&options.edit, "--edit")?;
    project.require_file(worktrees_edit, "--worktrees-edit")?;
    if options.has_any(&[Case::NewWorktree, Case::InTurn, Case::Worktrees]) {
        project.require_file(&options.base, "--base")?;
    }
    println!("{}", programs.versions(&project.checkout)?);
    println!("cargo {}: medians, with quartiles", options.cargo.join(" "));

    let mut local_cold_ms = None;
    if options.has_any(&AFTER_COLD) {
        let (mut machine, cold) = OneMachine::build_cold(programs, project, options.cold_rounds)?;
        local_cold_ms = Some(machine.local_cold_ms);
        let (has_edit, has_observation) =
            (options.has_any(&[Case::Edit]), options.has_any(&[Case::Observation]));
        one_machine::report_cold(report, &cold);
        if has_edit || has_observation {
            report.attempt(|report| {
                let unchanged = machine.no_change(report, 4 * options.rounds)?;
                let edited = machine.one_edit(report, options.rounds)?;
                if has_observation {
                    observation::compare(report, &project.checkout, &cold, &unchanged, &edited)?;
                }
                Ok(())
            });
        }
        if options.has_any(&[Case::NewWorktree]) {
            report.attempt(|report| machine.new_worktree(report, &options.test_command()));
        }
        if options.has_any(&[Case::InTurn]) {
            report.attempt(|report| machine.in_turn(report, options.turns));
        }
    }
    if options.has_any(&[Case::NewWorker]) {
        report.attempt(|report| new_worker::measure(report, programs, project, local_cold_ms));
    }
    if options.has_any(&[Case::Worktrees]) {
        let args = match &options.worktrees_command[..] {
            [] => options.test_command(),
            args => args.to_vec(),
        };
        let work = worktrees::Work { args: &args, file: worktrees_edit, edits: options.edits };
        report.attempt(|report| worktrees::measure(report, programs, project, &work));
    }
    Ok(())
}
