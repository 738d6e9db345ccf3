//! The transition for requests in a ledger that was restored from a backup.

use super::Lifecycle;
use crate::{AttemptState, Code, Problem, RequestState, Timestamp};

impl Lifecycle {
    /// Makes an unfinished request indeterminate, and voids its lease.
    ///
    /// Since the backup, a queued request may have run, and a running one may have exported its one
    /// payload. So nothing starts by itself, and no attempt may still report.
    pub fn restore(&mut self, now: Timestamp) {
        if self.lease.is_some() {
            self.release(AttemptState::Unknown, now);
        }
        self.stop_awaiting();
        if !self.state.is_final() {
            let why = Problem::new(
                Code::LedgerRestored,
                "the ledger was restored to a time when this request was unfinished, so it may have run",
                "`toki retry` runs it again; Toki never does so by itself",
            );
            self.end(RequestState::Indeterminate, why);
        }
    }

    /// Returns whether a restore ended this request. If so, consumers may hold a payload under its
    /// id, and it must never export another.
    pub(super) fn was_restored(&self) -> bool {
        self.problem.as_ref().is_some_and(|why| why.code == Code::LedgerRestored)
    }
}
