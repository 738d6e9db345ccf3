//! Commands about requests that have been made.

use serde_json::json;
use toki_client::Follower;
use toki_model::{
    AttemptId, ExecutionPayload, Problem, RequestId, RequestState, Result, Stream, Summary,
};
use toki_wire::{Cursor, Event, ListQuery, LogFrame, LogReader, RetryOptions};

use super::Context;
use crate::{
    cli::Reference,
    console::{age, details, outcome, print, table},
    follow::{Printer, View, follow},
    project::Here,
};

impl Context {
    pub(super) async fn list(&self, limit: u32, state: Option<RequestState>) -> Result<()> {
        let listing = ListQuery { limit: Some(limit), state, checkout: None };
        let summaries = self.connection.call(async |client| client.list(&listing).await).await?;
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

    pub(super) async fn show(&self, reference: &Reference) -> Result<()> {
        let summary = self.summary(reference).await?;
        self.console.report(&summary, || details(&summary));
        Ok(())
    }

    pub(super) async fn junit(&self, reference: &Reference) -> Result<()> {
        let payload = self.execution(&self.connection.resolve(&reference.request).await?).await?;
        let mut xml = Vec::new();
        toki_evidence::write_junit(&payload.evidence, &mut xml).map_err(Problem::internal)?;
        print(&xml);
        Ok(())
    }

    pub(super) async fn receipt(&self, reference: &Reference) -> Result<()> {
        let id = self.connection.resolve(&reference.request).await?;
        let bytes = self.connection.call(async |client| client.receipt(&id).await).await?;
        print(&bytes);
        Ok(())
    }

    pub(super) async fn wait(&self, reference: &Reference, allow_no_tests: bool) -> Result<i32> {
        let id = self.connection.resolve(&reference.request).await?;
        let mut summary = self
            .watch(id, Cursor { silent: true, ..Cursor::default() }, self.view(None, true))
            .await?;
        summary.allow_no_tests |= allow_no_tests;
        Ok(self.conclude(&summary))
    }

    pub(super) async fn logs(&self, reference: &Reference, follow: bool) -> Result<()> {
        let summary = self.summary(reference).await?;
        let cursor = Cursor { snapshot: !follow, ..Cursor::default() };
        if self.console.json {
            return self.logs_as_json(summary.request, cursor).await;
        }
        let view = self.view(Some(&summary), false);
        self.watch(summary.request, cursor, view).await.map(drop)
    }

    /// Returns once the command's processes are gone, if its worker can be heard.
    pub(super) async fn cancel(&self, reference: &Reference) -> Result<()> {
        let id = self.connection.resolve(&reference.request).await?;
        let summary = self.connection.call(async |client| client.cancel(&id).await).await?;
        let stopped =
            self.watch(id, Cursor { silent: true, ..Cursor::default() }, self.view(None, false));
        _ = tokio::time::timeout(super::run::WIND_DOWN, stopped).await;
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

    pub(super) async fn retry(
        &self,
        reference: &Reference,
        attempt: Option<AttemptId>,
        wait: bool,
    ) -> Result<i32> {
        let seen = self.summary(reference).await?;
        let order = RetryOptions { state: seen.state, attempt: attempt.or(seen.attempt.clone()) };
        let summary =
            self.connection.call(async |client| client.retry(&seen.request, &order).await).await?;
        let remark = if seen.state.is_active() || order.attempt != seen.attempt {
            format!("{} has been retried already, and is {}", summary.request, summary.state)
        } else {
            format!("retried as {}, which is {}", summary.request, summary.state)
        };
        if !wait && summary.state != RequestState::Refused {
            self.console.done(&summary, remark);
            return Ok(0);
        }
        self.console.note(remark);
        let cursor = Cursor { silent: self.console.json, ..Cursor::default() };
        let view = self.view(Some(&summary), true);
        Ok(self.conclude(&self.watch(summary.request, cursor, view).await?))
    }

    pub(super) async fn execution(&self, id: &RequestId) -> Result<ExecutionPayload> {
        ExecutionPayload::read(
            &self.connection.call(async |client| client.receipt(id).await).await?,
        )
    }

    async fn summary(&self, Reference { request }: &Reference) -> Result<Summary> {
        let request = if request == "last" {
            self.connection.resolve(request).await?.to_string()
        } else {
            request.clone()
        };
        self.connection.call(async |client| client.show(&request).await).await
    }

    async fn watch(&self, id: RequestId, cursor: Cursor, view: View) -> Result<Summary> {
        follow(&self.connection, Follower::new(id, cursor), Printer::start(view), false).await
    }

    /// Paths are shown as local ones only in a checkout of the request's own project.
    fn view(&self, of: Option<&Summary>, narrate: bool) -> View {
        let here = of.and_then(|summary| {
            Here::find().ok().filter(|here| here.project().as_ref() == Ok(&summary.project))
        });
        let root = here.map(|here| here.checkout.root().to_owned());
        View { console: self.console, root, prefix: String::new(), narrate }
    }

    fn conclude(&self, summary: &Summary) -> i32 {
        self.console.report(summary, String::new);
        self.console.closing("", summary);
        summary.exit_status()
    }

    async fn logs_as_json(&self, id: RequestId, cursor: Cursor) -> Result<()> {
        let mut follower = Follower::new(id, cursor);
        let (mut attempt, mut reader, mut stdout, mut stderr) = Default::default();
        loop {
            match self.connection.insist(async |client| follower.next(client).await).await? {
                Event::Progress(progress) if progress.attempt != attempt => {
                    (attempt, reader, stdout, stderr) =
                        (progress.attempt, LogReader::default(), Vec::new(), Vec::new());
                }
                Event::Log(bytes) => reader.read(&bytes, |frame| match frame {
                    LogFrame::Output(Stream::Stdout, bytes) => stdout.extend(bytes),
                    LogFrame::Output(Stream::Stderr, bytes) => stderr.extend(bytes),
                    LogFrame::Note(note) => stderr.extend(format!("toki: {note}\n").bytes()),
                    LogFrame::Place(_) => {}
                }),
                Event::End(_) => break,
                _ => {}
            }
        }
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let document = json!({ "request": follower.id(), "attempt": attempt, "stdout": stdout, "stderr": stderr });
        self.console.report(&document, String::new);
        Ok(())
    }
}

fn row(summary: &Summary) -> [String; 6] {
    let worker = summary.worker.as_ref().map_or("-".to_owned(), ToString::to_string);
    [
        summary.request.to_string(),
        age(summary.submitted_at),
        outcome(summary),
        worker,
        summary.project.to_string(),
        summary.command.to_string(),
    ]
}
