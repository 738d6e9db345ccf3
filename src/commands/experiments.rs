//! `toki triage` and `toki bisect`.

use toki_model::{Result, status};
use toki_run::interrupted;

use super::Context;
use crate::{
    cli::{BisectOptions, RunOptions, TriageOptions},
    console::experiments,
    experiments::Experiments,
    project::{self, current_folder},
    signals::Signals,
};

impl Context {
    /// Prints the cause of each of a request's failed tests.
    pub(super) async fn triage(
        &self,
        TriageOptions { request, base }: TriageOptions,
    ) -> Result<i32> {
        let id = self.connection.resolve(&request).await?;
        self.experiment(async |experiments| {
            let triaged = experiments.triage(&id, base.as_deref()).await?;
            if triaged.is_empty() {
                let note =
                    format_args!("no test failed in {id}; `toki show {id}` says how it ended");
                self.console.done(&triaged, note);
            } else {
                self.console.report(&triaged, || experiments::triage(&triaged));
            }
            Ok(())
        })
        .await
    }

    /// Prints the first commit on which a command fails. `outer` holds the run options that came
    /// before the word `bisect`.
    pub(super) async fn bisect(&self, options: BisectOptions, outer: RunOptions) -> Result<i32> {
        let options = BisectOptions { run: options.run.or(outer), ..options };
        self.experiment(async |experiments| {
            let found = experiments.bisect(options).await?;
            let checkout = project::discover()?;
            let subject_of = |commit: &_| checkout.subject_of(commit).unwrap_or_default();
            self.console.report(&found, || experiments::bisected(&found, subject_of));
            Ok(())
        })
        .await
    }

    /// Runs `work` in the current folder until it ends or a signal stops it, and returns the exit status.
    async fn experiment(
        &self,
        work: impl AsyncFnOnce(Experiments<'_>) -> Result<()>,
    ) -> Result<i32> {
        let (signals, folder) = (Signals::catch()?, current_folder()?);
        let experiments = Experiments {
            home: &self.home,
            connection: &self.connection,
            folder: &folder,
            cancel: &signals.first,
            on_progress: &|line| self.console.note(line),
        };
        let ended = tokio::select! {
            ended = work(experiments) => ended,
            () = signals.given_up() => Err(interrupted()),
        };
        match ended {
            Err(problem) if signals.first.is_cancelled() => {
                self.console.error(&problem);
                Ok(status::CANCELLED)
            }
            ended => ended.map(|()| 0),
        }
    }
}
