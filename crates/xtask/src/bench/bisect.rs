//! Measures `toki bisect` on a project's own commits, replayed with a planted fault.

use std::{collections::BTreeMap, path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};

use super::{
    contestant::{Contestant, Programs},
    process::{clean_command, flush_disk, time},
    project::{Project, append, git},
    report::Report,
    runs::Tool,
    table::Samples,
    triage::flake,
};
use crate::tools::output;

const COMMITS: usize = 64;
/// Where the steady fault is planted, counted from the good commit.
const FIRST_BAD: usize = 41;
const FLAKE_TRIES: usize = 10;

/// A replayed history, whose first commit is good.
struct History {
    commits: Vec<String>,
    first_bad: usize,
}

/// Toki in a worktree that has run the command, as its user's would have.
pub(super) struct Bisects<'a> {
    project: &'a Project<'a>,
    toki: Contestant<'a>,
    /// Cargo's arguments, from `test` on.
    args: Vec<String>,
    /// The project's last commits, oldest first.
    originals: Vec<String>,
}

impl<'a> Bisects<'a> {
    pub(super) fn new(
        programs: &Programs,
        project: &'a Project,
        args: Vec<String>,
    ) -> Result<Self> {
        let list =
            ["rev-list", "--first-parent", "--reverse", &format!("-{}", COMMITS + 1), "HEAD"];
        let originals =
            Vec::from_iter(git_output(&project.checkout, &list)?.lines().map(str::to_owned));
        ensure!(
            originals.len() > COMMITS,
            "the project has no {COMMITS} commits\nhint: name a repository"
        );
        Ok(Self {
            project,
            toki: Contestant::new(Tool::Toki, &programs.toki, project)?,
            args,
            originals,
        })
    }

    /// Times the search for a steady fault, beside `git bisect run` in a new checkout.
    pub(super) fn steady(&self, report: &mut Report) -> Result<()> {
        report.begin(format_args!("Bisecting a steady fault among {COMMITS} commits"));
        let history = self.replay(FIRST_BAD, "panic!();")?;
        let (is_right, toki_ms) = self.search(&history)?;
        report.assume(is_right, "Toki found another commit");
        self.print_probes()?;

        let local = Contestant::new(Tool::Local, Path::new("cargo"), self.project)?;
        git(&local.first, &["bisect", "start", &history.commits[COMMITS], &history.commits[0]])?;
        flush_disk()?;
        let mut run = clean_command("git");
        let local_ms =
            time(run.args(["bisect", "run", "cargo"]).args(&self.args).current_dir(&local.first))?;
        let found = git_output(&local.first, &["rev-parse", "refs/bisect/bad"])?;
        report.assume(found.trim() == history.commits[FIRST_BAD], "Git found another commit");

        let times =
            BTreeMap::from([(Tool::Toki, Samples::from(toki_ms)), (Tool::Local, local_ms.into())]);
        report.figures("ms", &times);
        report.ratio_target("time", &times, 0.5, Tool::Local);
        Ok(())
    }

    /// Counts how often a flake is found, planted at another commit each time.
    pub(super) fn flaky(&self, report: &mut Report) -> Result<()> {
        report.begin(format_args!("Bisecting a 30% flake among {COMMITS} commits"));
        let mut found = 0;
        for number in 0..FLAKE_TRIES {
            let history =
                self.replay(3 + number * 6, &flake(30, &self.toki.first.join("never")))?;
            found += usize::from(self.search(&history)?.0);
        }
        report.target(
            "found in 9 tries of 10",
            format_args!("{found} of {FLAKE_TRIES}"),
            found * 10 >= FLAKE_TRIES * 9,
        );
        Ok(())
    }

    /// Prints where each probe's time went, oldest first.
    fn print_probes(&self) -> Result<()> {
        let listed = self.toki.ask_toki(&self.toki.first, &["list", "--limit", "100"])?;
        for it in listed.as_array().into_iter().flatten().rev().filter(|it| it["probe"] == true) {
            let (start, compiled, ms) = (&it["start"], &it["compiled"], &it["timingsMs"]);
            println!("    {start}, {compiled} built, {ms}, invalidated: {}", it["invalidated"]);
        }
        Ok(())
    }

    /// Runs the command on the bad commit, and then times the search. Returns whether it was right.
    fn search(&self, History { commits, first_bad }: &History) -> Result<(bool, f64)> {
        self.toki.cargo(&self.toki.first, &self.args).output()?;
        flush_disk()?;
        let args = ["bisect", "--good", &commits[0], "cargo"]
            .into_iter()
            .chain(self.args.iter().map(String::as_str));
        let started = Instant::now();
        let found = self.toki.ask_toki(&self.toki.first, &Vec::from_iter(args))?;
        let (ms, is_right) =
            (started.elapsed().as_secs_f64() * 1000.0, found["firstBad"] == commits[*first_bad]);
        let probes = found["requests"].as_array().map_or(0, Vec::len);
        println!(
            "  commit {first_bad}: {}, with {probes} probes in {ms:.0} ms",
            if is_right { "found" } else { "MISSED" }
        );
        Ok((is_right, ms))
    }

    /// Commits each original's files again in Toki's worktree, with a test that has this body from
    /// `first_bad` on. It also downloads their dependencies, so that neither tool has to.
    fn replay(&self, first_bad: usize, body: &str) -> Result<History> {
        let (root, mut commits) = (&self.toki.first, Vec::new());
        for (number, original) in self.originals.iter().enumerate() {
            git(root, &["read-tree", "-u", "--reset", original])?;
            time(clean_command("cargo").arg("fetch").current_dir(root))?;
            let body = if number >= first_bad { body } else { "" };
            append(
                &self.project.edited_file(root),
                &format!("#[test]\nfn planted() {{ {body} }}"),
            )?;
            git(root, &["commit", "--all", "--allow-empty", "--message", original])?;
            commits.push(git_output(root, &["rev-parse", "HEAD"])?.trim().to_owned());
        }
        Ok(History { commits, first_bad })
    }
}

fn git_output(folder: &Path, args: &[&str]) -> Result<String> {
    output(Command::new("git").args(args).current_dir(folder))
}
