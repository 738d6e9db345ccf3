//! One thing that was looked at, and what to do about it.

use serde::Serialize;
use toki_model::{Code, Problem};

#[derive(Serialize)]
pub(super) struct Check {
    pub(super) name: &'static str,
    pub(super) status: Status,
    message: String,
    /// The error that a command would end with.
    code: Option<Code>,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// Commands work, but not as well as they could.
    Warning,
    Failed,
    Skipped,
}

impl Check {
    pub(super) fn ok(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, status: Status::Ok, message: message.into(), code: None, fix: None }
    }

    pub(super) fn warning(name: &'static str, message: String, fix: impl Into<String>) -> Self {
        Self { status: Status::Warning, fix: Some(fix.into()), ..Self::ok(name, message) }
    }

    pub(super) fn failed(name: &'static str, problem: &Problem) -> Self {
        let Problem { code, message, hint } = problem.clone();
        Self { status: Status::Failed, code: Some(code), ..Self::warning(name, message, hint) }
    }

    pub(super) fn skipped(name: &'static str) -> Self {
        Self { status: Status::Skipped, ..Self::ok(name, "it needs a check that failed") }
    }

    pub(super) fn rows(&self) -> Vec<[String; 3]> {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Failed => "FAILED",
            Status::Skipped => "skipped",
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
