//! Checks whether a saved receipt shows a pass for a given source.

use crate::{
    AttemptState, Code, ExecutionPayload, Problem, ReceiptId, Result, SourceId, TestRun, Verdict,
    WorkspaceMode,
};

/// The conditions that a receipt must meet, besides recording a pass.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    /// The source that must have been tested.
    pub source: SourceId,
    /// Whether the run must have used a fresh workspace.
    pub fresh: bool,
}

impl ExecutionPayload {
    /// Checks that the payload is consistent, records a pass of a whole run, and meets `expected`.
    pub fn verify(&self, expected: Expectation) -> Result<()> {
        if self.evidence.run.as_ref().is_some_and(TestRun::is_partial) {
            return Err(Problem::new(
                Code::PartialRun,
                "the run left out tests, so it does not show that they pass for this source",
                "verify a whole run, with neither --failed nor --changed and not one of its shards, or accept this with --allow-partial",
            ));
        }
        self.verify_partial(expected)
    }

    /// Checks the payload as [`Self::verify`] does, but accepts a run that left out tests.
    pub fn verify_partial(&self, expected: Expectation) -> Result<()> {
        if let Some(gap) = self.evidence.unknown_value_gap() {
            let message = format!("the receipt cannot be verified: {gap}");
            return Err(Problem::new(Code::VersionUnsupported, message, "upgrade Toki"));
        }
        self.check_consistency()?;
        let run_again = "run the tests again and save the new receipt";
        match self.evidence.verdict {
            Some(Verdict::Passed) => {}
            Some(verdict) => {
                return Err(Problem::new(
                    Code::NotPassing,
                    format!("the verdict is {verdict}"),
                    run_again,
                ));
            }
            None => {
                let message =
                    format!("`{}` is not a test run, so it has no verdict", self.asked.command);
                return Err(Problem::new(
                    Code::NotPassing,
                    message,
                    "verify the receipt of a test run",
                ));
            }
        }
        if self.source.identity != expected.source {
            let message = format!(
                "the receipt is for another source\nreceipt   {}\ncheckout  {}",
                self.source.identity, expected.source
            );
            let wrote_lock =
                self.changed_files.iter().any(|file| file.path.as_str().ends_with("Cargo.lock"));
            let hint = if wrote_lock {
                "that run wrote a Cargo.lock, which is part of the source now; run the tests once more"
            } else {
                "run the tests again on this source; `toki source --files` marks the extras that a commit lacks"
            };
            return Err(Problem::new(Code::SourceMismatch, message, hint));
        }
        if expected.fresh && self.workspace != WorkspaceMode::Fresh {
            return Err(Problem::new(
                Code::NotFresh,
                "the run used a warm workspace",
                "run the tests again with --fresh",
            ));
        }
        Ok(())
    }

    /// Checks that the receipt id and the verdict follow from the rest of the payload.
    fn check_consistency(&self) -> Result<()> {
        let finished =
            self.attempts.last().filter(|attempt| attempt.state == AttemptState::Finished);
        let fault = if finished.is_none_or(|attempt| ReceiptId::from(&attempt.id) != self.receipt) {
            "its last attempt is not the one that finished"
        } else if self.evidence.judge(self.exit) != self.evidence.verdict {
            "its verdict does not follow from its evidence"
        } else {
            return Ok(());
        };
        let message = format!("the payload contradicts itself: {fault}");
        Err(Problem::new(Code::InvalidPayload, message, "fetch it again with `toki receipt REQ`"))
    }
}
