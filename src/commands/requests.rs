//! The commands that act on existing requests: `list`, `show`, `failures`, `receipt`, `wait`,
//! `logs`, `cancel` and `retry`.

use serde_json::json;
use toki_model::{
    AttemptId, FullSummary, Problem, RequestId, RequestState, Result, Stream, Summary,
};
use toki_run::{CANCEL_GRACE, LogEntry, LogMode, RunEvent, RunHandle};
use toki_wire::{ListQuery, RetryOptions};
use tokio::time::timeout;

use super::Context;
use crate::{
    cli::RequestArg,
    console::{age, details, failure_report, markdown, outcome, print, table, workers},
    failures::FailureReport,
    output::{Printer, View},
    project::LocalProject,
};

impl Context {
    pub(super) async fn list(&self, limit: u32, state: Option<RequestState>) -> Result<()> {
        let query = ListQuery { limit: Some(limit), state, checkout: None };
        let summaries = self.connection.call(async |client| client.list_full(&query).await).await?;
        if summaries.is_empty() {
            self.console.done(&summaries, "there are no such requests");
            return Ok(());
        }
        let header =
            ["REQUEST", "AGE", "OUTCOME", "WORKER", "PROJECT", "COMMAND"].map(String::from);
        self.console
            .report(&summaries, || table([header].into_iter().chain(summaries.iter().map(row))));
        Ok(())
    }

    pub(super) async fn show(&self, reference: &RequestArg) -> Result<()> {
        let summary = self.summary(reference).await?;
        self.console.report(&summary, || details(&summary));
        Ok(())
    }

    /// Prints a request's summary as Markdown.
    pub(super) async fn markdown(&self, reference: &RequestArg) -> Result<()> {
        print(markdown(&self.summary(reference).await?).as_bytes());
        Ok(())
    }

    /// Prints all of a request's failures and diagnostics.
    pub(super) async fn failures(&self, reference: &RequestArg) -> Result<()> {
        let receipt = self.connection.handle(&reference.request).await?.receipt().await?;
        let report = FailureReport::of(&receipt);
        self.console.report(&report, || failure_report(&report));
        Ok(())
    }

    /// Prints a request's test results as JUnit XML.
    pub(super) async fn junit(&self, reference: &RequestArg) -> Result<()> {
        let payload = self.connection.handle(&reference.request).await?.payload().await?;
        let mut xml = Vec::new();
        toki_evidence::write_junit(&payload.evidence, &mut xml).map_err(Problem::internal)?;
        print(&xml);
        Ok(())
    }

    /// Prints the exact bytes of a request's receipt.
    pub(super) async fn receipt(&self, reference: &RequestArg) -> Result<()> {
        let id = self.connection.resolve(&reference.request).await?;
        let bytes = self.connection.call(async |client| client.receipt(&id).await).await?;
        print(&bytes);
        Ok(())
    }

    /// Waits for a request to end, and returns its exit status.
    pub(super) async fn wait(&self, reference: &RequestArg, allow_no_tests: bool) -> Result<i32> {
        let id = self.connection.resolve(&reference.request).await?;
        let mut summary = self.follow(id, LogMode::Omit, self.view(None, true)).await?;
        summary.allow_no_tests |= allow_no_tests;
        // The log, which is not shown here, has the warnings and the failures' output.
        for warning in &summary.details.warnings {
            self.console.warn(warning);
        }
        if summary.details.more.is_some() && summary.exit_status() != 0 {
            self.console.note(format_args!("`toki failures {}` has the details", summary.request));
        }
        Ok(self.report_ending(&summary))
    }

    /// Prints a request's output so far or, with `follow`, until it ends.
    pub(super) async fn logs(&self, reference: &RequestArg, follow: bool) -> Result<()> {
        let summary = self.summary(reference).await?;
        let log = if follow { LogMode::Live } else { LogMode::SoFar };
        if self.console.json {
            return self.logs_as_json(summary.base.request, log).await;
        }
        let view = self.view(Some(&summary), false);
        self.follow(summary.base.request, log, view).await.map(drop)
    }

    /// Cancels a request, and waits a few seconds for the command's processes to be gone.
    pub(super) async fn cancel(&self, reference: &RequestArg) -> Result<()> {
        let handle = self.connection.handle(&reference.request).await?;
        let summary = handle.cancel().await?;
        _ = timeout(CANCEL_GRACE, handle.follow(async |_| ())).await;
        match summary.state {
            RequestState::Cancelled => {
                self.console.done(&summary, format_args!("{} is cancelled", summary.request))
            }
            state => self
                .console
                .done(&summary, format_args!("{} had ended already, as {state}", summary.request)),
        }
        Ok(())
    }

    /// Asks the coordinator to run a request again. The retry is a new request if the original may
    /// have published a payload. If `attempt` is given, the retry happens only while that is the
    /// request's latest attempt.
    ///
    /// With `wait`, or if the retry was refused, follows the request to its end and returns its
    /// exit status. Otherwise returns 0 at once.
    pub(super) async fn retry(
        &self,
        reference: &RequestArg,
        attempt: Option<AttemptId>,
        wait: bool,
    ) -> Result<i32> {
        let before = self.summary(reference).await?;
        let options =
            RetryOptions { state: before.state, attempt: attempt.or(before.attempt.clone()) };
        let summary = self
            .connection
            .call(async |client| client.retry(&before.request, &options).await)
            .await?;
        let note = if before.state.is_active() || options.attempt != before.attempt {
            format!("{} has been retried already, and is {}", summary.request, summary.state)
        } else {
            format!("retried as {}, which is {}", summary.request, summary.state)
        };
        if !wait && summary.state != RequestState::Refused {
            self.console.done(&summary, note);
            return Ok(0);
        }
        self.console.note(note);
        let log = if self.console.json { LogMode::Omit } else { LogMode::Live };
        let view = self.view(Some(&summary), true);
        Ok(self.report_ending(&self.follow(summary.request, log, view).await?))
    }

    /// Returns the current summary of the request that `reference` names.
    async fn summary(&self, RequestArg { request }: &RequestArg) -> Result<FullSummary> {
        let request = if request == "last" {
            self.connection.resolve(request).await?.to_string()
        } else {
            request.clone()
        };
        self.connection.call(async |client| client.show_full(&request).await).await
    }

    /// Follows a request without attaching to it, and prints its events.
    async fn follow(&self, id: RequestId, log: LogMode, view: View) -> Result<FullSummary> {
        let printer = Printer::start(view);
        let handle = RunHandle::with_log(&self.connection, id, log);
        let summary = handle.follow(async |event| printer.print(event).await).await;
        printer.finish().await;
        summary
    }

    /// Returns the settings for printing a request's events. The worker's paths are shown as local
    /// ones only if `request` is given and the current checkout is of its project.
    pub(super) fn view(&self, request: Option<&Summary>, shows_status: bool) -> View {
        let local = request.and_then(|summary| {
            LocalProject::find().ok().filter(|it| it.project().as_ref() == Ok(&summary.project))
        });
        let root = local.map(|local| local.checkout.root().to_owned());
        View { console: self.console, root, prefix: String::new(), shows_status }
    }

    /// Prints how a request ended, as `toki run` does, and returns its exit status.
    fn report_ending(&self, summary: &FullSummary) -> i32 {
        self.console.report(summary, String::new);
        self.console.print_ending("", summary);
        summary.exit_status()
    }

    /// Prints the latest attempt's whole output as one JSON document.
    async fn logs_as_json(&self, id: RequestId, log: LogMode) -> Result<()> {
        let (mut attempt, mut stdout, mut stderr) = (None, Vec::new(), Vec::new());
        let on_event = async |event| match event {
            RunEvent::LogStart(latest) => {
                (attempt, stdout, stderr) = (latest, Vec::new(), Vec::new());
            }
            RunEvent::Log(entries) => {
                for entry in entries {
                    match entry {
                        LogEntry::Output(Stream::Stdout, bytes) => stdout.extend(bytes),
                        LogEntry::Output(Stream::Stderr, bytes) => stderr.extend(bytes),
                        LogEntry::Note(note) => stderr.extend(format!("toki: {note}\n").bytes()),
                        LogEntry::Location(_) => {}
                    }
                }
            }
            _ => {}
        };
        let summary = RunHandle::with_log(&self.connection, id, log).follow(on_event).await?;
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let document = json!({ "request": summary.request, "attempt": attempt, "stdout": stdout, "stderr": stderr });
        self.console.report(&document, String::new);
        Ok(())
    }
}

/// Returns a request's row in `toki list`.
fn row(summary: &FullSummary) -> [String; 6] {
    let worker = workers(summary).unwrap_or_else(|| "-".to_owned());
    [
        summary.request.to_string(),
        age(summary.submitted_at),
        outcome(summary) + if summary.details.probe { " (probe)" } else { "" },
        worker,
        summary.project.to_string(),
        summary.command.to_string(),
    ]
}
