//! The summary of a request, which is small enough for an agent to read, and its exit status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AttemptId, Code, Command, Ending, Evidence, Extended, Findings, Platform, Problem, Project,
    ReceiptId, RelativePath, RequestId, RequestState, RunDetails, SourceId, Subject, Timestamp,
    Tolerant, UnknownValue, Verdict, WorkerName, WorkspaceMode, evidence::FullFindings,
};

/// The exit statuses that Toki uses for its own reasons, as opposed to the command's.
pub mod status {
    /// Toki's own command line was wrong.
    pub const USAGE: i32 = 2;
    /// The command exited 0, but the verdict is not `passed`.
    pub const NOT_PROVEN: i32 = 4;
    /// The command began, and its outcome is unknown.
    pub const INDETERMINATE: i32 = 123;
    /// The command was killed at its time-out.
    pub const TIMED_OUT: i32 = 124;
    /// Toki could not run the command or deliver what was asked.
    pub const UNABLE: i32 = 125;
    /// The request was cancelled.
    pub const CANCELLED: i32 = 130;
}

/// A request's current state and, once it has one, its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The request's id.
    pub request: RequestId,
    /// Its current state.
    pub state: RequestState,
    /// The error code, if it is refused, cancelled, expired, failed or indeterminate.
    pub code: Option<Code>,
    /// What failed and why. Present with `code`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What to do next. Present with `code`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The result of its command.
    #[serde(flatten)]
    pub result: RunResult,
    /// The worker of its latest attempt. Null if it has had none.
    pub worker: Option<WorkerName>,
    /// The platform on which it runs, once that is known.
    pub platform: Option<Platform>,
    /// Whether it asked for a reused or a new workspace.
    pub workspace: WorkspaceMode,
    /// How many times it has been dispatched to a worker.
    pub attempts: u32,
    /// The id of its latest attempt. Null if it has had none.
    pub attempt: Option<AttemptId>,
    /// The command that it asked for.
    pub command: Command,
    /// The project that it belongs to.
    pub project: Project,
    /// Who submitted it.
    pub subject: Subject,
    /// When the coordinator admitted it.
    pub submitted_at: Timestamp,
    /// Whether the verdict `no-tests` gives exit status 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_no_tests: bool,
}

/// A summary, with the details of its run.
pub type FullSummary = Extended<Summary, RunDetails>;

impl Tolerant for Summary {
    /// After an unknown state or ending, the summary says to upgrade and holds nothing that suggests
    /// a success.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        let state = UnknownValue::of::<RequestState>(&json["state"]);
        if let Some(unknown) = state.or_else(|| UnknownValue::of::<Ending>(&json["ending"])) {
            let Problem { code, mut message, hint } = Problem::unknown_value(&unknown);
            if let Some(original) = json["message"].as_str() {
                message = format!("{message}\n{original}");
            }
            json["code"] = code.as_str().into();
            json["message"] = message.into();
            json["hint"] = hint.into();
            json["ending"] = Value::Null;
            if json["exitCode"] == 0 {
                json["exitCode"] = Value::Null;
            }
            Verdict::withdraw_pass(&mut json["verdict"]);
        }
        RequestState::downgrade_field(json, "state")?;
        Option::<Platform>::downgrade_field(json, "platform")?;
        WorkspaceMode::downgrade_field(json, "workspace")?;
        Option::<SourceId>::downgrade_field(json, "source")?;
        Findings::downgrade(json)
    }
}

/// The part of a summary that is filled in when the receipt is published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    /// How the command ended. Null until there is a receipt.
    pub ending: Option<Ending>,
    /// The command's exit code, if it `exited`.
    pub exit_code: Option<i32>,
    /// The signal that ended it, if it was `signalled` or `out-of-memory`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// The verdict and the first few failures.
    #[serde(flatten)]
    pub findings: Findings,
    /// The identity of the source, once it is known.
    pub source: Option<SourceId>,
    /// Why earlier build output was discarded, if it was.
    pub invalidated: Option<String>,
    /// How many packages were compiled, if that is known.
    pub compiled: Option<u32>,
    /// The receipt's id. Null until there is one.
    pub receipt: Option<ReceiptId>,
    /// The source files that the command wrote, created or deleted.
    pub changed_files: Vec<RelativePath>,
    /// How many artefacts were kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<u32>,
    /// Why the requested artefacts could not be kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts_problem: Option<Problem>,
    /// How long each stage took, in milliseconds. Null until there is a receipt.
    pub timings_ms: Option<Timings>,
}

/// How long each stage of a run took, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Timings {
    /// The client computing the identity of its source.
    pub snapshot: u64,
    /// Waiting, from admission to the dispatch of the attempt that finished.
    pub queued: u64,
    /// The worker fetching the source and preparing a workspace.
    pub prepare: u64,
    /// Running the command.
    pub command: u64,
    /// From the command's end to the publication of the receipt.
    pub publish: u64,
}

impl Summary {
    /// Returns the summary's `code`, `message` and `hint` as a problem, if it has a code.
    pub fn problem(&self) -> Option<Problem> {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        Some(Problem::new(self.code.clone()?, text(&self.message), text(&self.hint)))
    }

    /// Returns the exit status of `toki run` or `toki wait` for this request. It is the command's
    /// own, or one of [`status`].
    pub fn exit_status(&self) -> i32 {
        match self.state {
            RequestState::Completed => self.result.exit_status(self.allow_no_tests),
            RequestState::Cancelled => status::CANCELLED,
            RequestState::Indeterminate => status::INDETERMINATE,
            RequestState::Queued
            | RequestState::Running
            | RequestState::Refused
            | RequestState::Expired
            | RequestState::Failed => status::UNABLE,
        }
    }
}

impl FullSummary {
    /// Returns [`Summary::exit_status`], or 0 if all that failed is quarantined and that is allowed.
    pub fn exit_status(&self) -> i32 {
        match self.state {
            RequestState::Completed if self.details.excused => 0,
            _ => self.base.exit_status(),
        }
    }
}

impl RunDetails {
    /// Given these details of the receipt of `request`, and its `evidence`, returns the findings
    /// and the details of its summary.
    #[doc(hidden)]
    pub fn summarize(&self, request: &RequestId, evidence: &Evidence) -> (Findings, Self) {
        let FullFindings { findings, diagnostics, failed_tests, has_more } =
            evidence.full_findings(&self.evidence.diagnostics);
        let details = Self {
            failed_tests,
            more: has_more.then(|| format!("toki failures {request}")),
            diagnostics,
            evidence: Default::default(),
            judged_by: Default::default(),
            suites: Default::default(),
            setups: Default::default(),
            shard: None,
            shard_receipts: Vec::new(),
            absent_paths: Vec::new(),
            ..self.clone()
        };
        (findings, details)
    }
}

impl RunResult {
    /// Returns the exit status of a completed request.
    #[doc(hidden)]
    pub fn exit_status(&self, allow_no_tests: bool) -> i32 {
        match (self.ending, self.exit_code, self.signal) {
            (Some(Ending::TimedOut), ..) => status::TIMED_OUT,
            _ if self.artifacts_problem.is_some() => status::UNABLE,
            (_, _, Some(signal)) => 128 + signal,
            (Some(Ending::Exited), Some(0), _) => match self.findings.verdict {
                None | Some(Verdict::Passed) => 0,
                Some(Verdict::NoTests) if allow_no_tests => 0,
                // A test that failed under a runner that exits 0 is no pass either.
                Some(Verdict::NoTests | Verdict::Incomplete | Verdict::Failed) => {
                    status::NOT_PROVEN
                }
            },
            (_, Some(code), _) if code != 0 => code,
            _ => status::UNABLE,
        }
    }
}

#[cfg(test)]
mod size_tests;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Exit;

    fn status_of(exit: Exit, verdict: Option<Verdict>, allow_no_tests: bool) -> i32 {
        let findings = Findings { verdict, ..Findings::default() };
        let Exit { ending, exit_code, signal } = exit;
        RunResult { ending: Some(ending), exit_code, signal, findings, ..RunResult::default() }
            .exit_status(allow_no_tests)
    }

    #[test]
    fn the_status_is_the_commands_own_unless_it_would_be_a_false_pass() {
        assert_eq!(status_of(Exit::exited(0), None, false), 0);
        assert_eq!(status_of(Exit::exited(0), Some(Verdict::Passed), false), 0);
        assert_eq!(status_of(Exit::exited(101), Some(Verdict::Incomplete), false), 101);
        assert_eq!(status_of(Exit::signalled(9), None, false), 137);
        assert_eq!(status_of(Exit::OUT_OF_MEMORY, Some(Verdict::Incomplete), false), 137);
        assert_eq!(status_of(Exit::TIMED_OUT, Some(Verdict::Incomplete), false), 124);
        assert_eq!(status_of(Exit::exited(0), Some(Verdict::NoTests), false), 4);
        assert_eq!(status_of(Exit::exited(0), Some(Verdict::NoTests), true), 0);
        assert_eq!(status_of(Exit::exited(0), Some(Verdict::Incomplete), true), 4);
        assert_eq!(status_of(Exit::exited(0), Some(Verdict::Failed), true), 4);
    }
}
