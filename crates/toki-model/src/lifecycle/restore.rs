//! The rule for a ledger that has gone back in time.

use super::{Lifecycle, RequestState};
use crate::{AttemptState, Code, Problem, Timestamp};

impl Lifecycle {
    /// Anything may have happened since: a queued request may have run, and a running one may have
    /// exported its one payload. So nothing starts by itself, and no attempt may still report.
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

    /// If so, consumers may hold a payload under this request's id, and it must never export another.
    pub(super) fn was_restored(&self) -> bool {
        self.problem.as_ref().is_some_and(|why| why.code == Code::LedgerRestored)
    }
}
