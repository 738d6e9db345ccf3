//! Estimates of how long a project's commands take, learnt from finished runs.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use toki_cargo_args::CargoArgs;

use crate::{Command, Ending, Execution, Start};

/// The most kinds of command that are remembered for one project. Users choose profiles' names.
const MAX_KINDS: usize = 32;

/// The estimates for each kind of command of one project, as the ledger stores them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectCosts {
    /// Unused. A coordinator of the first release cannot read the record without it.
    crates: u32,
    /// The name of this field holds the version of its format.
    #[serde(rename = "kinds/v1")]
    kinds: BTreeMap<String, RunCosts>,
}

/// The estimates for one kind of command, in milliseconds. Each is absent until it is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunCosts {
    /// How long a machine with no workspace last took to prepare and build, with or without a seed.
    pub cold_build_ms: Option<u64>,
    /// How long a build takes on a machine that has a workspace.
    pub warm_build_ms: Option<u64>,
    /// How long the rest of the command takes, which is mostly tests.
    pub rest_ms: Option<u64>,
}

impl ProjectCosts {
    /// Returns the estimates for commands of the same kind as this one.
    pub fn of(&self, command: &Command) -> RunCosts {
        self.kinds.get(&kind(command)).copied().unwrap_or_default()
    }

    /// Updates the estimates from a run of `command` in a warm workspace.
    pub fn update_from_run(&mut self, command: &Command, run: &Execution) {
        let (Ending::Exited, Some(command_ms)) =
            (run.exit.ending, run.containment.usage.wall_ms.value)
        else {
            return;
        };
        let kind = kind(command);
        if self.kinds.len() >= MAX_KINDS && !self.kinds.contains_key(&kind) {
            self.kinds.pop_last();
        }
        let costs = self.kinds.entry(kind).or_default();
        match (run.details.start, run.details.build_ms) {
            // The latest replaces the estimate, since it shows whether there is a seed to download.
            (Some(Start::Empty | Start::Downloaded), Some(build_ms)) => {
                costs.cold_build_ms = Some(run.prepare_ms.saturating_add(build_ms));
            }
            (Some(Start::Kept | Start::Cloned), Some(build_ms)) => {
                smooth(&mut costs.warm_build_ms, build_ms);
            }
            _ => {}
        }
        smooth(&mut costs.rest_ms, command_ms.saturating_sub(run.details.build_ms.unwrap_or(0)));
    }
}

/// Moves an estimate towards a measurement. One that is close leaves it unchanged, so that most runs
/// cause no write.
fn smooth(estimate: &mut Option<u64>, measured: u64) {
    *estimate = Some(match *estimate {
        Some(old) if old.abs_diff(measured) <= (old / 4).max(100) => old,
        Some(old) => old - old / 4 + measured / 4,
        None => measured,
    });
}

/// Returns a command's kind: its operation and Cargo profile, which decide what it builds.
fn kind(command: &Command) -> String {
    let operation = command.operation().map_or("", |operation| operation.as_str());
    let args = (command.program == "cargo").then(|| CargoArgs::parse(command.args.clone()));
    match args.as_ref().and_then(CargoArgs::profile) {
        Some(profile) => format!("{operation} {profile:.64}"),
        None => operation.to_owned(),
    }
}

impl RunCosts {
    /// Returns how long a run is expected to occupy a worker. What is unknown counts as zero.
    pub fn run_time(&self, is_warm: bool) -> Duration {
        let build_ms = if is_warm { self.warm_build_ms } else { self.cold_build_ms };
        Duration::from_millis(build_ms.unwrap_or(0).saturating_add(self.rest_ms.unwrap_or(0)))
    }

    /// Returns the time that a warm machine saves, or zero until a cold build has been measured.
    pub fn rebuild_time(&self) -> Duration {
        self.run_time(false).saturating_sub(self.run_time(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cargo(line: &str) -> Command {
        Command::new("cargo", line.split(' '))
    }

    /// Returns a run that took a second to prepare, and so many to build and to test.
    fn run(start: Start, build: u64, test: u64) -> Execution {
        let mut run = Execution { prepare_ms: 1000, ..Execution::example() };
        (run.details.start, run.details.build_ms) = (Some(start), Some(build * 1000));
        run.containment.usage.wall_ms.value = Some((build + test) * 1000);
        run
    }

    #[test]
    fn a_rebuild_counts_only_the_building_of_that_kind_of_command() {
        let mut costs = ProjectCosts::default();
        costs.update_from_run(&cargo("test"), &run(Start::Empty, 42, 600));
        costs.update_from_run(&cargo("t -p shop"), &run(Start::Cloned, 3, 600));
        costs.update_from_run(&cargo("check"), &run(Start::Empty, 9, 0));
        let rebuild = |line| costs.of(&cargo(line)).rebuild_time().as_secs();
        assert_eq!(["test one", "check", "test --release", "clippy"].map(rebuild), [40, 10, 0, 0]);
        assert_eq!(costs.of(&cargo("test")).run_time(true).as_secs(), 603);

        costs.update_from_run(&cargo("test"), &run(Start::Downloaded, 4, 600));
        assert_eq!(costs.of(&cargo("test")).rebuild_time().as_secs(), 2);
    }

    #[test]
    fn the_first_releases_records_and_runs_give_no_rebuild_time() {
        let stored = r#"{"crates":50,"coldMs":43000,"warmMs":3000}"#;
        let mut costs: ProjectCosts = serde_json::from_str(stored).unwrap();
        let released = Execution { details: Default::default(), ..run(Start::Empty, 40, 20) };
        costs.update_from_run(&cargo("test"), &released);
        let test = costs.of(&cargo("test"));
        assert_eq!((test.rebuild_time().as_secs(), test.run_time(true).as_secs()), (0, 60));
    }

    #[test]
    fn the_number_of_kinds_is_bounded() {
        let mut costs = ProjectCosts::default();
        for profile in 0..100 {
            let command = cargo(&format!("test --profile p{profile}"));
            costs.update_from_run(&command, &run(Start::Kept, 1, 1));
        }
        assert_eq!(costs.kinds.len(), MAX_KINDS);
    }
}
