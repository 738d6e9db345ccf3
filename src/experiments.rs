//! Starts triage and bisect for a folder, for the command line and for MCP alike.

use std::{path::Path, thread};

use toki_model::{Code, Command, Problem, RequestId, Result, Triaged};
use toki_run::{Bisected, Experiment};
use tokio_util::sync::CancellationToken;

use crate::{
    cli::{BisectOptions, RunOptions},
    connection::{Connection, Route},
    home::Home,
    plan_inputs,
};

/// The cores that each of bisect's probes gets on this machine, unless `--jobs` is given.
const CORES_PER_PROBE: usize = 4;

/// Where and for whom probes are run.
pub(crate) struct Experiments<'a> {
    pub(crate) home: &'a Home,
    pub(crate) connection: &'a Connection,
    /// The absolute path of a folder in the checkout.
    pub(crate) folder: &'a Path,
    pub(crate) cancel: &'a CancellationToken,
    pub(crate) on_progress: &'a dyn Fn(String),
}

impl Experiments<'_> {
    /// Finds the cause of each of a request's failed tests.
    pub(crate) async fn triage(&self, id: &RequestId, base: Option<&str>) -> Result<Vec<Triaged>> {
        let inputs_for = |Command { program, args }: &Command| {
            let line = [program].into_iter().chain(args).cloned().collect();
            plan_inputs::gather(
                self.home,
                self.connection.route(),
                self.folder.to_owned(),
                RunOptions::default(),
                line,
            )
        };
        toki_run::triage(self.experiment(), id, base, inputs_for).await
    }

    /// Finds the first commit on which a command fails.
    pub(crate) async fn bisect(&self, options: BisectOptions) -> Result<Bisected> {
        let BisectOptions { good, bad, runs, jobs, line, run } = options;
        refuse_unused(&run)?;
        let route = self.connection.route();
        let inputs = plan_inputs::gather(self.home, route, self.folder.to_owned(), run, line)?;
        // One build fills a small machine, and probes side by side each build the same dependencies.
        let cores = thread::available_parallelism().ok().filter(|_| route == Route::Background);
        let share = cores.map(|cores| (cores.get() / CORES_PER_PROBE).max(1));
        let max_jobs = jobs.map(|it| it.get() as usize).or(share);
        let options =
            toki_run::BisectOptions { good, bad, runs, max_jobs: max_jobs.unwrap_or(usize::MAX) };
        toki_run::bisect(self.experiment(), inputs, &options).await
    }

    fn experiment(&self) -> Experiment<'_> {
        Experiment { client: self.connection, cancel: self.cancel, on_progress: self.on_progress }
    }
}

/// Refuses the run options that bisect would have to ignore.
fn refuse_unused(run: &RunOptions) -> Result<()> {
    let given = [
        ("--commit", run.commit.is_some()),
        ("--gin-snapshot", run.gin_snapshot.is_some()),
        ("--key", run.key.is_some()),
        ("a second --platform", run.platform.len() > 1),
        ("--fresh", run.fresh),
        ("--artifact", !run.artifact.is_empty()),
        ("--pull", run.pull),
        ("--apply", run.apply),
        ("--require-tests", run.require_tests.is_some()),
        ("--parallel", run.parallel),
        ("--shards", run.shards.is_some()),
        ("--failed", run.failed),
        ("--changed", run.changed),
        ("--detach", run.detach),
        ("--allow-quarantined", run.allow_quarantined),
    ];
    match given.into_iter().find(|(_, is_given)| *is_given) {
        Some((option, _)) => {
            let message = "`toki bisect` chooses its own sources and tests, runs them warm, and keeps no files";
            Err(Problem::new(Code::Usage, message, format!("leave out {option}")))
        }
        None => Ok(()),
    }
}
