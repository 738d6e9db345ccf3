//! The summary of a request, small enough for an agent to read whole, and its exit status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, Code, Command, Ending, Findings, Platform, Problem, Project, ReceiptId,
    RelativePath, RequestId, RequestState, SourceId, Subject, Timestamp, Verdict, WorkerName,
    WorkspaceMode,
};

/// The exit statuses that are Toki's own.
pub mod status {
    /// Toki's own command line was wrong.
    pub const USAGE: i32 = 2;
    /// The command exited 0, but the verdict is `no-tests` or `incomplete`.
    pub const NOT_PROVEN: i32 = 4;
    pub const INDETERMINATE: i32 = 123;
    pub const TIMED_OUT: i32 = 124;
    /// Toki could not run the command or deliver what was asked.
    pub const UNABLE: i32 = 125;
    pub const CANCELLED: i32 = 130;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub request: RequestId,
    pub state: RequestState,
    /// Why it is refused, cancelled, expired, failed or indeterminate.
    pub code: Option<Code>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(flatten)]
    pub result: RunResult,
    pub worker: Option<WorkerName>,
    pub platform: Option<Platform>,
    pub workspace: WorkspaceMode,
    pub attempts: u32,
    /// The latest attempt.
    pub attempt: Option<AttemptId>,
    pub command: Command,
    pub project: Project,
    pub subject: Subject,
    pub submitted_at: Timestamp,
    /// Whether `no-tests` exits 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_no_tests: bool,
}

/// The part of a summary that publishing a receipt fills in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    pub ending: Option<Ending>,
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    #[serde(flatten)]
    pub findings: Findings,
    pub source: Option<SourceId>,
    pub invalidated: Option<String>,
    pub compiled: Option<u32>,
    pub receipt: Option<ReceiptId>,
    pub changed_files: Vec<RelativePath>,
    /// How many artefacts were kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<u32>,
    /// Why the artefacts that were asked for could not be kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts_problem: Option<Problem>,
    pub timings_ms: Option<Timings>,
}

/// Where a run's time went, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Timings {
    /// The client naming its source.
    pub snapshot: u64,
    /// From admission to the dispatch of the attempt that finished.
    pub queued: u64,
    /// The worker fetching the source and readying a workspace.
    pub prepare: u64,
    pub command: u64,
    /// From the command's end to the receipt.
    pub publish: u64,
}

impl Summary {
    pub fn problem(&self) -> Option<Problem> {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        Some(Problem::new(self.code.clone()?, text(&self.message), text(&self.hint)))
    }

    /// The status with which a run or `wait` ends.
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

impl RunResult {
    fn exit_status(&self, allow_no_tests: bool) -> i32 {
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
