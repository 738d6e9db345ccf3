//! The result of one of `toki doctor`'s checks.

use serde::Serialize;
use toki_model::{Code, Problem};

/// The result of one check, with its fix.
#[derive(Serialize)]
pub(super) struct Check {
    /// The check's stable name, such as `login`.
    pub(super) name: &'static str,
    pub(super) status: CheckStatus,
    message: String,
    /// For a failed check, the code of the error that a command would fail with.
    code: Option<Code>,
    /// What the user should do; present for a warning or a failure.
    fix: Option<String>,
}

/// Whether a check passed.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CheckStatus {
    Ok,
    /// Commands work, but not as well as they could.
    Warning,
    /// Commands would fail.
    Failed,
    /// The check could not run, because one that it depends on failed.
    Skipped,
}

impl Check {
    pub(super) fn ok(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, status: CheckStatus::Ok, message: message.into(), code: None, fix: None }
    }

    pub(super) fn warning(name: &'static str, message: String, fix: impl Into<String>) -> Self {
        Self { status: CheckStatus::Warning, fix: Some(fix.into()), ..Self::ok(name, message) }
    }

    pub(super) fn failed(name: &'static str, problem: &Problem) -> Self {
        let Problem { code, message, hint } = problem.clone();
        Self { status: CheckStatus::Failed, code: Some(code), ..Self::warning(name, message, hint) }
    }

    pub(super) fn skipped(name: &'static str) -> Self {
        Self { status: CheckStatus::Skipped, ..Self::ok(name, "it depends on a check that failed") }
    }

    /// Returns the check's table rows: status, name and text. Only the first row has the first two.
    pub(super) fn rows(&self) -> Vec<[String; 3]> {
        let status = match self.status {
            CheckStatus::Ok => "ok",
            CheckStatus::Warning => "warning",
            CheckStatus::Failed => "FAILED",
            CheckStatus::Skipped => "skipped",
        };
        let fix = self.fix.iter().map(|fix| format!("fix: {fix}"));
        let mut heading = [status, self.name].map(String::from);
        let row = |line| {
            let [status, name] = std::mem::take(&mut heading);
            [status, name, line]
        };
        self.message.lines().map(String::from).chain(fix).map(row).collect()
    }
}
