//! Attempts, and the leases that permit their writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AttemptId, Epoch, LeaseId, ProcessId, Timestamp, WorkerName, text::words};

/// What a worker presents with each write for an attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    pub attempt: AttemptId,
    pub lease: LeaseId,
    pub epoch: Epoch,
}

/// One worker process's permission to write for one attempt, until a deadline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub id: LeaseId,
    pub epoch: Epoch,
    pub holder: ProcessId,
    /// On the ledger's clock.
    pub deadline: Timestamp,
}

impl Lease {
    /// A lease is void from the very instant of its deadline.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        now >= self.deadline
    }

    /// The fence: whether a write that presents `fence` comes from this lease's owner.
    pub fn is_owned(&self, fence: &Fence, writer: &ProcessId) -> bool {
        self.id == fence.lease && self.epoch == fence.epoch && self.holder == *writer
    }
}

words! {
    AttemptState {
        /// Dispatched; the command may not start yet.
        Leased = "leased",
        /// The command may have started.
        Begun = "begun",
        /// It provably never began.
        Abandoned = "abandoned",
        /// It began and lost its lease. Its worker may still confirm the outcome.
        Lost = "lost",
        /// It began, and nobody will learn its outcome.
        Unknown = "unknown",
        /// The command ran to an end.
        Finished = "finished",
        /// Toki or the machine failed, or the worker refused the request.
        Failed = "failed",
        /// The worker killed it, because the request was cancelled.
        Stopped = "stopped",
    }
}

/// One dispatch of a request, as the API and receipts show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub id: AttemptId,
    pub worker: WorkerName,
    /// The lease under which it was dispatched: the only one that can let it begin.
    pub lease: LeaseId,
    pub epoch: Epoch,
    #[serde(rename = "outcome")]
    pub state: AttemptState,
    pub dispatched_at: Timestamp,
    pub began_at: Option<Timestamp>,
    /// When it last lost or gave up a lease.
    pub ended_at: Option<Timestamp>,
}

impl Attempt {
    /// The fence of its dispatch, which the worker journals.
    pub fn grant(&self) -> Fence {
        Fence { attempt: self.id.clone(), lease: self.lease.clone(), epoch: self.epoch }
    }
}
