//! The states that a request passes through.

use crate::text::words;

words! {
    /// The state of a request.
    RequestState {
        /// It is waiting for a worker.
        Queued = "queued",
        /// A worker holds its lease.
        Running = "running",
        /// The command ran until it ended, and there is a receipt. It may have passed or failed.
        Completed = "completed",
        /// It cannot run as submitted.
        Refused = "refused",
        /// A user cancelled it, or its attached client went away.
        Cancelled = "cancelled",
        /// No worker began it within its queue time-out.
        Expired = "expired",
        /// Toki or the machine failed. The code under test is never the cause.
        Failed = "failed",
        /// The command began, and its outcome is unknown.
        Indeterminate = "indeterminate",
    }
    unknown = Indeterminate;
    one_of = ["completed", "expired", "failed", "indeterminate"];
}

impl RequestState {
    /// Returns whether the request is queued or running.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    /// Returns whether only a retry can still change the state. An indeterminate request is not
    /// final, since its worker may yet report.
    pub fn is_final(self) -> bool {
        !self.is_active() && self != Self::Indeterminate
    }
}
