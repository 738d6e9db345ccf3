//! All that a receipt says went wrong, as `toki failures` and the MCP tool of that name give it.

use serde::Serialize;
use toki_model::{
    FullDiagnostic, FullReceipt, Level, NotRun, RequestId, TestId, TestOutcome, TestRun, Verdict,
    abridge, abridge_output, is_abridged,
};

/// The failures of one run.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailureReport {
    pub(crate) request: RequestId,
    pub(crate) verdict: Option<Verdict>,
    /// Why the verdict is `incomplete`.
    pub(crate) reason: Option<String>,
    /// Compiler errors, failed tests, tests that never reported, and warnings, in that order.
    pub(crate) failures: Vec<Entry>,
    pub(crate) total: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) not_run: Vec<NotRun>,
    /// How many further errors and warnings are only in the log.
    pub(crate) diagnostics_omitted: usize,
    /// The command that prints the log, if that says more about what went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) more: Option<String>,
}

/// One diagnostic or test of a report.
#[derive(Clone, Serialize)]
pub(crate) struct Entry {
    /// `error`, `failed`, `missing` or `warning`.
    kind: &'static str,
    #[serde(flatten)]
    pub(crate) item: Item,
    /// Whether part of its text is only in the log.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cut: bool,
}

/// What an entry is about.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Item {
    Diagnostic(FullDiagnostic),
    Test {
        #[serde(flatten)]
        id: TestId,
        #[serde(skip)]
        outcome: TestOutcome,
        output: Option<String>,
    },
}

impl FailureReport {
    pub(crate) fn of(receipt: &FullReceipt) -> Self {
        let (evidence, request) = (&receipt.evidence, receipt.asked.request.clone());
        let (errors, warnings): (Vec<_>, Vec<_>) =
            receipt.diagnostics().into_iter().partition(|it| it.level == Level::Error);
        let failed = (evidence.run.iter().flat_map(TestRun::records))
            .filter(|(_, test)| test.outcome == TestOutcome::Failed)
            .map(|(suite, test)| Item::Test {
                id: TestId::new(suite, &test.name),
                outcome: test.outcome,
                output: test.output.clone(),
            });
        let missing = (evidence.run.iter().flat_map(TestRun::unreported)).map(|id| Item::Test {
            id,
            outcome: TestOutcome::Missing,
            output: None,
        });
        let mut items: Vec<_> = errors.into_iter().map(Item::Diagnostic).chain(failed).collect();

        let reason = evidence.findings().reason;
        let has_failed = receipt.exit.exit_code != Some(0) || reason.is_some();
        let is_unexplained = has_failed && items.is_empty()
            || items.iter().any(|item| matches!(item, Item::Test { output: None, .. }));
        items.extend(missing.chain(warnings.into_iter().map(Item::Diagnostic)));
        let failures: Vec<_> = items.into_iter().map(Entry::new).collect();
        let log_has_more = is_unexplained
            || evidence.diagnostics_omitted > 0
            || failures.iter().any(|entry| entry.cut);
        Self {
            verdict: evidence.verdict,
            reason,
            total: failures.len(),
            failures,
            not_run: receipt.details.not_run.clone(),
            diagnostics_omitted: evidence.diagnostics_omitted,
            more: log_has_more.then(|| log_command(&request)),
            request,
        }
    }
}

/// Returns the command that prints the log of `request`.
pub(crate) fn log_command(request: &RequestId) -> String {
    format!("toki logs {request}")
}

impl Entry {
    fn new(item: Item) -> Self {
        let (kind, text) = match &item {
            Item::Diagnostic(it) => {
                (it.level.as_str(), Some(it.details.rendered.as_ref().unwrap_or(&it.message)))
            }
            Item::Test { outcome, output, .. } => (outcome.as_str(), output.as_ref()),
        };
        Self { kind, cut: text.is_some_and(|text| is_abridged(text)), item }
    }

    /// Returns this entry with each of its texts shortened to about `limit` bytes.
    pub(crate) fn abridged(&self, limit: usize) -> Self {
        let mut item = self.item.clone();
        let (names, texts): (Vec<_>, Vec<_>) = match &mut item {
            Item::Diagnostic(FullDiagnostic { base, details }) => (
                base.file.iter_mut().chain(&mut details.code).collect(),
                (details.suggestion.iter_mut().chain(&mut details.rendered))
                    .chain([&mut base.message])
                    .collect(),
            ),
            Item::Test { id, output, .. } => {
                (vec![&mut id.suite, &mut id.name], output.iter_mut().collect())
            }
        };
        for name in names {
            *name = abridge(name, limit);
        }
        for text in texts {
            *text = abridge_output(text, limit);
        }
        Self::new(item)
    }
}
