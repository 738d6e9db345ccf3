//! `toki run` and `toki cargo …`: runs a command on a worker, and shows it as if it ran here.

use std::{
    env,
    fs::File,
    io::{self, IsTerminal},
};

use futures_util::future::join_all;
use toki_blob::create_private_folder;
use toki_model::{Code, Digest, FullSummary, Result, Terminal, status};
use toki_run::{PlanInputs, RunEvent, RunOutcome, RunPlan, interrupted};

use super::{Context, cargo_run};
use crate::{
    cli::RunOptions,
    console::error_status,
    output::{Printer, View},
    plan_inputs, platform_runs,
    project::current_folder,
    signals::Signals,
};

impl Context {
    /// Runs the command `line` on each chosen platform, and returns the first exit status that is
    /// not 0.
    pub(super) async fn run(&self, options: RunOptions, line: Vec<String>) -> Result<i32> {
        if cargo_run::is_cargo_run(&line) {
            return self.cargo_run(options, line).await;
        }
        let plans = self.plan(options, line)?;
        let outcomes = match self.run_all(&plans, &Signals::catch()?, &|_| ()).await {
            Ok(outcomes) => outcomes,
            Err(status) => return Ok(status),
        };
        let ended = outcomes.iter().map(|it| &it.summary).filter(|it| !it.state.is_active());
        Ok(ended.map(FullSummary::exit_status).find(|&status| status != 0).unwrap_or(0))
    }

    /// Runs the plans at once, shows `observe` their events, and reports their outcomes. After an
    /// error or a signal that left a plan without one, it reports that too, and returns the exit status.
    pub(super) async fn run_all(
        &self,
        plans: &[RunPlan],
        signals: &Signals,
        observe: &dyn Fn(&RunEvent),
    ) -> Result<Vec<RunOutcome>, i32> {
        let runs = plans.iter().map(async |plan| {
            let run =
                self.run_and_print(plan, platform_runs::prefix(plan, plans), signals, observe);
            tokio::select! {
                outcome = run => outcome,
                () = signals.given_up() => Err(interrupted()),
            }
        });
        let combined = platform_runs::combine(plans, join_all(runs).await);
        let detached_ids = |outcomes: &[RunOutcome]| {
            let detached = outcomes.iter().filter(|_| !plans[0].submission.attach);
            Vec::from_iter(detached.map(|it| it.summary.request.as_str())).join("\n")
        };
        match combined.as_deref() {
            Ok(outcomes @ [only]) => self.console.report(only, || detached_ids(outcomes)),
            Ok(several) => self.console.report(&several, || detached_ids(several)),
            Err(failure) => {
                self.console.report(failure, || detached_ids(&failure.runs));
                if !self.console.json {
                    self.console.error(&failure.error);
                }
            }
        }
        combined.map_err(|failure| match signals.first.is_cancelled() {
            true => status::CANCELLED,
            false => error_status(&failure.error.code),
        })
    }

    /// Builds the plans for running `line` in the current folder, and prints their warnings.
    pub(super) fn plan(&self, options: RunOptions, line: Vec<String>) -> Result<Vec<RunPlan>> {
        RunPlan::build(self.plan_inputs(options, line)?, |warning| self.console.warn(warning))
    }

    /// Returns the inputs for running `line` in the current folder, with this console.
    pub(super) fn plan_inputs(&self, options: RunOptions, line: Vec<String>) -> Result<PlanInputs> {
        let route = self.connection.route();
        if options.key.is_some() {
            route.check_key(&self.home, self.local)?;
        }
        let inputs = plan_inputs::gather(&self.home, route, current_folder()?, options, line)?;
        Ok(PlanInputs { wants_log: !self.console.json, terminal: terminal(), ..inputs })
    }

    /// Runs one plan, and prints its events and then how it ended. Its output and status lines
    /// start with `prefix`. The first signal cancels the request.
    pub(super) async fn run_and_print(
        &self,
        plan: &RunPlan,
        prefix: String,
        signals: &Signals,
        observe: &dyn Fn(&RunEvent),
    ) -> Result<RunOutcome> {
        let printer = Printer::start(View {
            console: self.console,
            root: plan.checkout().map(|checkout| checkout.root().to_owned()),
            prefix: prefix.clone(),
            shows_status: true,
        });
        let mut ended = None;
        let on_event = async |event| match event {
            RunEvent::End(summary) => ended = Some(summary),
            event => {
                observe(&event);
                printer.print(event).await;
            }
        };
        let outcome = plan.run(&self.connection, &signals.first, on_event).await;
        printer.finish().await;
        if let Some(mut summary) = ended {
            if signals.first.is_cancelled() && summary.code == Some(Code::CancelledByUser) {
                // The message says who cancelled it, which this user knows.
                summary.message = None;
            }
            self.suggest_parallel(&summary);
            self.console.print_ending(&prefix, &summary);
        }
        outcome
    }

    /// Says once for each project that `--parallel` would save much.
    fn suggest_parallel(&self, summary: &FullSummary) {
        let Some(saving_ms) = summary.details.parallel_saving_ms else { return };
        let (folder, project) =
            (self.home.hints(), Digest::of(summary.project.as_str().as_bytes()));
        let file = folder.join(format!("parallel-{}", project.short()));
        if create_private_folder(&folder).is_ok() && File::create_new(file).is_ok() {
            self.console.note(format_args!(
                "--parallel, or `parallel = true` in toki.toml, runs these suites at once and \
                 would save about {}s",
                saving_ms / 1000
            ));
        }
    }
}

/// Describes the terminal that stdout or stderr goes to, if either does.
fn terminal() -> Option<Terminal> {
    let (stdout, stderr) = (io::stdout().is_terminal(), io::stderr().is_terminal());
    (stdout || stderr).then(|| {
        let (columns, rows) =
            terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0, height.0));
        let kind = env::var("TERM").unwrap_or_else(|_| "xterm".to_owned());
        Terminal { stdout, stderr, columns, rows, kind }
    })
}
