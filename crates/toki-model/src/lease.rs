//! Attempts, and the leases that permit their writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AttemptId, Epoch, LeaseId, ProcessId, Timestamp, WorkerName, text::words, tolerant};

/// The fencing token that a worker presents with each write for an attempt. The write is rejected
/// unless the token matches the current lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    /// The attempt that is written to.
    pub attempt: AttemptId,
    /// The lease that the worker holds.
    pub lease: LeaseId,
    /// That lease's epoch.
    pub epoch: Epoch,
}

/// One worker process's permission to write for one attempt, until a deadline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The lease's random id.
    pub id: LeaseId,
    /// The request's epoch when the lease was issued.
    pub epoch: Epoch,
    /// The worker process that holds it.
    pub holder: ProcessId,
    /// When it expires, on the ledger's clock.
    pub deadline: Timestamp,
}

impl Lease {
    /// Returns whether the deadline has come. A lease is void from the very instant of its deadline.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        now >= self.deadline
    }

    /// Returns whether `writer` holds this lease and `fence` names it.
    pub fn is_owned(&self, fence: &Fence, writer: &ProcessId) -> bool {
        self.id == fence.lease && self.epoch == fence.epoch && self.holder == *writer
    }
}

words! {
    /// The state of one attempt.
    AttemptState {
        /// It was dispatched, and the command may not start yet.
        Leased = "leased",
        /// The command was permitted to start, and may have.
        Begun = "begun",
        /// It lost its lease before the command was permitted to start.
        Abandoned = "abandoned",
        /// It began and lost its lease. Its worker may still confirm the outcome.
        Lost = "lost",
        /// It may have begun, and its outcome will never be known.
        Unknown = "unknown",
        /// The command ran until it ended.
        Finished = "finished",
        /// Toki or the machine failed, or the worker refused the request.
        Failed = "failed",
        /// The worker killed it, because the request was cancelled.
        Stopped = "stopped",
    }
    unknown = Unknown;
    one_of = ["leased", "begun", "abandoned", "lost", "unknown", "finished", "failed", "stopped"];
}

/// One dispatch of a request to a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// The attempt's id.
    pub id: AttemptId,
    /// The worker that it was dispatched to.
    pub worker: WorkerName,
    /// The lease under which it was dispatched. No other lease can permit its command to start.
    pub lease: LeaseId,
    /// That lease's epoch.
    pub epoch: Epoch,
    /// Its current or final state.
    #[serde(rename = "outcome")]
    pub state: AttemptState,
    /// When it was given to the worker.
    pub dispatched_at: Timestamp,
    /// When its command was permitted to start, if it was.
    pub began_at: Option<Timestamp>,
    /// When it last lost or gave up a lease, if it has.
    pub ended_at: Option<Timestamp>,
}

tolerant!(Attempt { "outcome": AttemptState });

impl Attempt {
    /// Returns the fence under which the attempt was dispatched, which its worker journals.
    pub fn grant(&self) -> Fence {
        Fence { attempt: self.id.clone(), lease: self.lease.clone(), epoch: self.epoch }
    }
}
