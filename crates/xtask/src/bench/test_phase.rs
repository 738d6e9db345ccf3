//! Measures warm runs in which the tests really run: `--parallel`, `--changed` and `--failed`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result};

use super::{
    contestant::{Contestant, Programs},
    process::{flush_disk, time},
    project::{Project, append, git},
    report::Report,
    runs::Tool,
    table::Samples,
};
use crate::tools::output;

/// Toki and local Cargo, each in a worktree of its own.
pub(super) struct TestPhase<'a> {
    project: &'a Project<'a>,
    toki: Contestant<'a>,
    local: Contestant<'a>,
    /// Cargo's arguments, from `test` on.
    args: Vec<String>,
    rounds: u32,
}

/// One timed run, whose tests may have failed.
struct TestRun {
    ms: f64,
    has_succeeded: bool,
    stdout: String,
}

impl TestRun {
    fn of(command: &mut Command) -> Result<Self> {
        flush_disk()?;
        let started = Instant::now();
        let output = command.stdin(Stdio::null()).stderr(Stdio::null()).output()?;
        let ms = started.elapsed().as_secs_f64() * 1000.0;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        Ok(Self { ms, has_succeeded: output.status.success(), stdout })
    }

    /// Returns the names of the tests for which libtest printed this outcome.
    fn tests(&self, outcome: &str) -> Vec<&str> {
        let suffix = format!(" ... {outcome}");
        self.stdout
            .lines()
            .filter_map(|it| it.strip_prefix("test ")?.strip_suffix(&suffix))
            .collect()
    }
}

impl<'a> TestPhase<'a> {
    pub(super) fn new(
        programs: &Programs,
        project: &'a Project,
        mut args: Vec<String>,
        rounds: u32,
    ) -> Result<Self> {
        args.insert(1, "--no-fail-fast".to_owned());
        let toki = Contestant::new(Tool::Toki, &programs.toki, project)?;
        let local = Contestant::new(Tool::Local, Path::new("cargo"), project)?;
        Ok(Self { project, toki, local, args, rounds })
    }

    pub(super) fn parallel(&self, report: &mut Report) -> Result<()> {
        report.begin("Test binaries with --parallel");
        let times = self.time_parallel(report, &[Tool::Toki, Tool::Local, Tool::Nextest])?;
        for other in [Tool::Local, Tool::Nextest] {
            report.ratio_target("time", &times, 0.45, other);
        }
        Ok(())
    }

    pub(super) fn busy_suites(&self, report: &mut Report) -> Result<()> {
        report.begin("Suites that are bound by the processor, with --parallel");
        let times = self.time_parallel(report, &[Tool::Toki, Tool::Local])?;
        report.ratio_target("time", &times, 1.05, Tool::Local);
        Ok(())
    }

    /// Times the test binaries alone, since nextest runs no doctests.
    fn time_parallel(
        &self,
        report: &mut Report,
        tools: &[Tool],
    ) -> Result<BTreeMap<Tool, Samples>> {
        let targets = self.binaries_only();
        time(&mut self.command(Tool::Local, "", &[targets, &["--no-run"]].concat()))?;
        // This run tells Toki how long each suite takes.
        TestRun::of(&mut self.command(Tool::Toki, "--parallel", targets))?;
        self.take_turns(report, tools, |tool| Ok(self.command(tool, "--parallel", targets)))
    }

    pub(super) fn changed(&self, report: &mut Report) -> Result<()> {
        report.begin("--changed with nothing edited");
        time(&mut self.command(Tool::Local, "", &["--no-run"]))?;
        time(&mut self.command(Tool::Toki, "", &["--no-run"]))?;
        let first = TestRun::of(&mut self.command(Tool::Toki, "--changed", &[]))?;
        println!("  the first run, which observes every suite, took {:.0} ms", first.ms);
        let tools = [Tool::Toki, Tool::Local];
        let times =
            self.take_turns(report, &tools, |tool| Ok(self.command(tool, "--changed", &[])))?;
        self.print_suites_that_ran()?;
        report.ratio_target("time", &times, 0.02, Tool::Local);

        report.begin("--changed with one test file edited");
        let times = self.take_turns(report, &tools, |tool| {
            self.project.edit(&self.contestant(tool).first)?;
            Ok(self.command(tool, "--changed", &[]))
        })?;
        self.print_suites_that_ran()?;
        report.ratio_target("time", &times, 0.05, Tool::Local);
        Ok(())
    }

    pub(super) fn failed(&self, report: &mut Report) -> Result<()> {
        report.begin("--failed with one failure mended, in the test binaries alone");
        self.time_failed(report, self.binaries_only())?;
        if !self.binaries_only().is_empty() {
            report.begin("--failed with one failure mended, with doctests");
            self.time_failed(report, &[])?;
        }
        Ok(())
    }

    fn time_failed(&self, report: &mut Report, targets: &[&str]) -> Result<()> {
        let file = self.project.edited_file(&self.toki.first);
        let (original, mut added) = (fs::read(&file)?, Samples::default());
        let run = |passes: bool, option| {
            fs::write(&file, &original)?;
            append(&file, &format!("#[test]\nfn mended() {{ assert!({passes}) }}"))?;
            TestRun::of(&mut self.command(Tool::Toki, option, targets))
        };
        for _ in 0..self.rounds {
            let (broken, mended) = (run(false, "--parallel")?, run(true, "--failed")?);
            let (among, failed) = (broken.tests("ok").len(), broken.tests("FAILED").len());
            report.assume(failed == 1, format_args!("{failed} tests failed, not one"));
            report.assume(mended.has_succeeded, "the mended run failed");
            let summary = self.toki.ask_toki(&self.toki.first, &["show", "last"])?;
            let build_ms = summary["buildMs"].as_f64().context("a summary lacks `buildMs`")?;
            println!(
                "  among {among} tests: {:.0} ms, of which {build_ms} for the build",
                mended.ms
            );
            report.profile([&summary].into_iter());
            added.0.push(mended.ms - build_ms);
        }
        let added = added.median();
        report.target("time <= the build + 500 ms", format_args!("{added:+.0} ms"), added <= 500.0);
        Ok(fs::write(&file, original)?)
    }

    /// Tests the commits that lead to the project's, oldest first. The first only warms both tools.
    pub(super) fn commits(&self, report: &mut Report, count: u32) -> Result<()> {
        report.begin(format_args!("--changed over {count} commits"));
        let mut list = Command::new("git");
        list.args(["rev-list", "--first-parent", "--reverse", &format!("-{}", count + 1), "HEAD"]);
        let (mut totals, mut tests, mut missed) = ([0.0; 2], [0; 2], 0);
        for (number, commit) in
            output(list.current_dir(&self.project.checkout))?.lines().enumerate()
        {
            let run = |tool| {
                git(&self.contestant(tool).first, &["checkout", "--force", "--detach", commit])?;
                TestRun::of(&mut self.command(tool, "--changed", &[]))
            };
            let runs = [run(Tool::Toki)?, run(Tool::Local)?];
            let [ours, theirs] =
                runs.each_ref().map(|run| BTreeSet::from_iter(run.tests("FAILED")));
            let is_greener = runs[0].has_succeeded && !runs[1].has_succeeded;
            missed += theirs.difference(&ours).count().max(is_greener.into());
            for (place, run) in runs.iter().enumerate().filter(|_| number > 0) {
                totals[place] += run.ms;
                tests[place] += run.tests("ok").len();
            }
        }
        let [toki, local] = totals.map(Samples::from);
        report.figures("ms", &BTreeMap::from([(Tool::Toki, toki), (Tool::Local, local)]));
        println!("  tests that ran and passed: Toki {}, local Cargo {}", tests[0], tests[1]);
        report.target("no failure is missed", format_args!("{missed} missed"), missed == 0);
        Ok(())
    }

    /// Returns the arguments that keep Cargo from running doctests, unless it has such already.
    fn binaries_only(&self) -> &'static [&'static str] {
        let has_target = self.args.iter().any(|arg| arg.starts_with("--test") || arg == "--lib");
        if has_target { &[] } else { &["--tests"] }
    }

    /// Times the command of each tool in turn, and prints the times.
    fn take_turns(
        &self,
        report: &mut Report,
        tools: &[Tool],
        command: impl Fn(Tool) -> Result<Command>,
    ) -> Result<BTreeMap<Tool, Samples>> {
        let mut times = BTreeMap::<_, Samples>::new();
        for &tool in (0..self.rounds).flat_map(|_| tools) {
            let run = TestRun::of(&mut command(tool)?)?;
            report.assume(
                run.has_succeeded,
                format_args!("{tool} failed: {:?}", run.tests("FAILED")),
            );
            times.entry(tool).or_default().0.push(run.ms);
        }
        report.figures("ms", &times);
        Ok(times)
    }

    fn print_suites_that_ran(&self) -> Result<()> {
        let receipt = self.toki.ask_toki(&self.toki.first, &["receipt", "last"])?;
        for (name, suite) in receipt["suites"].as_object().into_iter().flatten() {
            let why = suite.get("whyUnobserved").unwrap_or(&suite["whyRan"]);
            println!("  {name} ran for {} ms: {why}", suite["durationMs"]);
        }
        Ok(())
    }

    /// Returns a tool's command, with `more` for Cargo. Only Toki gets `option`, unless that is empty.
    fn command(&self, tool: Tool, option: &str, more: &[&str]) -> Command {
        let contestant = self.contestant(tool);
        let start = match tool {
            Tool::Toki => vec![option, "cargo", "test"],
            Tool::Nextest => vec!["nextest", "run"],
            Tool::Local | Tool::Mbx => vec!["test"],
        };
        let mut command = contestant.command();
        command.args(start.iter().filter(|word| !word.is_empty())).args(more).args(&self.args[1..]);
        command.current_dir(&contestant.first);
        command
    }

    /// nextest shares local Cargo's build.
    fn contestant(&self, tool: Tool) -> &Contestant<'a> {
        if tool == Tool::Toki { &self.toki } else { &self.local }
    }
}
