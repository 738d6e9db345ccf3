//! The events in nextest's recording of a run, as far as Toki reads them.

use std::time::Duration;

use serde::Deserialize;

/// One line of the run's log.
#[derive(Deserialize)]
pub(super) struct LogLine {
    pub(super) kind: Event,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(super) enum Event {
    RunStarted {
        cli_args: Vec<String>,
    },
    SetupScriptFinished {
        script_id: String,
        run_status: ScriptRun,
    },
    TestFinished {
        test_instance: Instance,
        /// Which pass of a stress run this is.
        stress_index: Option<StressIndex>,
        run_statuses: Tries,
    },
    RunBeginCancel {
        reason: CancelReason,
    },
    RunFinished {},
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum CancelReason {
    TestFailure,
    TestFailureImmediate,
    Signal,
    Interrupt,
    GlobalTimeout,
    #[serde(other)]
    Other,
}

#[derive(Clone, Deserialize)]
pub(super) struct ScriptRun {
    pub(super) result: Status,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Instance {
    pub(super) binary_id: String,
    pub(super) name: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) struct StressIndex {
    current: u32,
}

/// The tries of one test, oldest first.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Tries {
    pub(super) statuses: Vec<Try>,
    /// What a pass on a retry counts as. Older releases have no such setting.
    pub(super) flaky_result: Option<Policy>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Try {
    pub(super) result: Status,
    pub(super) time_taken: Duration,
    pub(super) output: Process,
    pub(super) error_summary: Option<ErrorSummary>,
}

#[derive(Clone, Deserialize)]
pub(super) struct ErrorSummary {
    pub(super) description: String,
}

/// How a process ended, and what nextest made of that.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub(super) enum Status {
    Pass,
    Leak { result: Policy },
    Timeout { result: Policy },
    Fail { failure: Failure },
    ExecFail,
}

impl Status {
    pub(super) fn is_success(self) -> bool {
        use Policy::Pass;
        matches!(self, Self::Pass | Self::Leak { result: Pass } | Self::Timeout { result: Pass })
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) struct Failure {
    /// The exit status, unless the process was killed.
    pub(super) code: Option<i64>,
}

/// The user's choice of whether a leak, a time-out or a flaky test passes.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Policy {
    Pass,
    Fail,
}

#[derive(Clone, Deserialize)]
pub(super) struct Process {
    /// Absent if the process did not start.
    #[serde(default)]
    pub(super) output: Streams,
}

/// The streams that nextest captured. With `--no-capture` there are none.
#[derive(Clone, Default, Deserialize)]
pub(super) struct Streams {
    /// It includes stderr if nextest prints libtest's JSON.
    #[serde(alias = "output")]
    pub(super) stdout: Option<Captured>,
    pub(super) stderr: Option<Captured>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Captured {
    /// Absent if the stream was empty.
    pub(super) file_name: Option<String>,
}
