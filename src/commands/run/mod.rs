//! The main job: submit a command, and follow it as if it ran here.

mod declared;
mod order;
mod rehearsal;
mod stress;
mod submit;
mod unsent;

use serde::Serialize;
use std::time::Duration;

use futures_util::future::join_all;
use toki_client::{Follower, Submitted};
use toki_model::{Command, Problem, RequestId, Result, Summary, status};
use toki_wire::{Cursor, Submission};
use tokio::time::sleep;

use self::order::Order;
pub(super) use self::rehearsal::Rehearsal;
use super::{Context, artifacts::Fetched};
use crate::{
    changes,
    cli::RunOptions,
    console::count,
    follow::{Printer, View, follow},
    signals::Signals,
};

/// How long to wait for a cancelled command's processes to be gone.
pub(super) const WIND_DOWN: Duration = Duration::from_secs(5);

/// What a run prints under `--json`.
#[derive(Serialize)]
struct Ended {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fetched: Vec<Fetched>,
}

impl Context {
    pub(super) async fn run(&self, options: RunOptions, mut line: Vec<String>) -> Result<i32> {
        let program = line.remove(0);
        let order = Order::new(self, options, Command { program, args: line })?;
        let signals = Signals::catch()?;
        self.tether.inspect(|tether| tether.hold(&signals));
        let given_up = async {
            signals.first.cancelled().await;
            signals.second.run_until_cancelled(sleep(WIND_DOWN)).await;
        };
        let runs = join_all(
            order.submissions.iter().map(|submission| self.run_one(&order, submission, &signals)),
        );
        let summaries = tokio::select! {
            summaries = runs => summaries.into_iter().collect::<Result<Vec<_>>>(),
            () = given_up => Err(submit::interrupted()),
        };
        let summaries = match summaries {
            Err(problem) if signals.first.is_cancelled() => {
                self.console.error(&problem);
                return Ok(status::CANCELLED);
            }
            summaries => summaries?,
        };
        let detached = || {
            let ids = summaries
                .iter()
                .zip(&order.submissions)
                .filter(|(_, submission)| !submission.attach);
            ids.map(|(ended, _)| ended.summary.request.as_str()).collect::<Vec<_>>().join("\n")
        };
        match &summaries[..] {
            [only] => self.console.report(only, detached),
            _ => self.console.report(&summaries, detached),
        }
        let ended = summaries
            .iter()
            .map(|ended| &ended.summary)
            .filter(|summary| !summary.state.is_active());
        Ok(ended.map(Summary::exit_status).find(|&status| status != 0).unwrap_or(0))
    }

    async fn run_one(
        &self,
        order: &Order,
        submission: &Submission,
        signals: &Signals,
    ) -> Result<Ended> {
        let prefix = match submission.request.required_platform {
            Some(platform) if order.submissions.len() > 1 => format!("[{platform}] "),
            _ => String::new(),
        };
        let follower = match self.submit(order, submission.clone(), &signals.first).await? {
            Submitted::Attached(follower) => *follower,
            Submitted::Detached(summary) if summary.state.is_active() => {
                return Ok(Ended { summary: *summary, fetched: Vec::new() });
            }
            Submitted::Detached(summary) => {
                Follower::new(summary.request, Cursor { silent: true, ..Cursor::default() })
            }
            Submitted::SourceMissing(_) => {
                return Err(Problem::internal("the coordinator did not take the source"));
            }
        };
        let id = follower.id().clone();
        self.tether.inspect(|tether| tether.announce(&id));
        let root = order.here.as_ref().map(|here| here.checkout.root().to_owned());
        let printer = Printer::start(View {
            console: self.console,
            root,
            prefix: prefix.clone(),
            narrate: true,
        });
        let cancelling = async {
            signals.first.cancelled().await;
            self.connection.insist(async |client| client.cancel(&id).await).await?;
            std::future::pending().await
        };
        let summary = tokio::select! {
            summary = follow(&self.connection, follower, printer, true) => summary,
            failed = cancelling => failed,
        };
        let mut summary = summary.map_err(|problem| lost_sight_of(&id, problem))?;
        summary.allow_no_tests = submission.origin.allow_no_tests;
        declared::warn_of_crossing(self.console, &submission.request.env, summary.platform);
        let is_unjudged =
            summary.result.receipt.is_some() && summary.result.findings.verdict.is_none();
        if is_unjudged && submission.request.selection.is_some() {
            self.console
                .warn("this command runs no tests, so the selection manifest was not checked");
        }
        let brought = self.bring_back(order, &summary).await;
        let fetched = self.fetch(order, submission, &summary).await;
        self.console.closing(&prefix, &summary);
        brought.and(fetched).map(|fetched| Ended { summary, fetched })
    }

    /// After a failed run too.
    async fn fetch(
        &self,
        order: &Order,
        submission: &Submission,
        summary: &Summary,
    ) -> Result<Vec<Fetched>> {
        let were_kept =
            summary.result.receipt.is_some() && summary.result.artifacts_problem.is_none();
        if submission.request.artifacts.is_nothing() || !were_kept {
            return Ok(Vec::new());
        }
        let payload = self.execution(&summary.request).await?;
        let mut out = order.out.clone();
        if let Some(out) = out.as_mut().filter(|_| order.submissions.len() > 1) {
            out.push(payload.platform.platform.to_string());
        }
        let fetched = self.fetch_artifacts(&payload, out.as_deref()).await?;
        fetched.iter().for_each(|file| self.console.note(format_args!("fetched {}", file.path)));
        if fetched.is_empty() {
            self.console.warn("the run left no artefacts to fetch");
        }
        Ok(fetched)
    }

    /// Brings `Cargo.lock` back as Cargo would have left it, and points to the other changed files.
    async fn bring_back(&self, order: &Order, summary: &Summary) -> Result<()> {
        let here = order.here.as_ref().filter(|_| order.is_working_tree);
        let comes_back = |path: &&_| here.is_some() && changes::is_lock_file(path);
        let (locks, others): (Vec<_>, Vec<_>) =
            summary.result.changed_files.iter().partition(comes_back);
        if let Some(here) = here.filter(|_| !locks.is_empty()) {
            let payload = self.execution(&summary.request).await?;
            let files = payload
                .changed_files
                .iter()
                .filter(|file| locks.contains(&&file.path) && file.after.is_some());
            for path in changes::apply(&self.connection, &here.checkout, files).await?.conflicts {
                self.console.warn(format_args!(
                    "{path} changed here during the run, so yours was kept and the run's was not"
                ));
            }
        }
        if let Some(first) = others.first() {
            let more = if others.len() > 1 {
                format!(" and {}", count(others.len() - 1, "other file"))
            } else {
                String::new()
            };
            self.console.note(format_args!(
                "the run changed {first}{more}; `toki apply {}` brings that back",
                summary.request
            ));
        }
        Ok(())
    }
}

fn lost_sight_of(id: &RequestId, problem: Problem) -> Problem {
    Problem {
        hint: format!("{}; `toki wait {id}` then tells how the request ended", problem.hint),
        ..problem
    }
}
