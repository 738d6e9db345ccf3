//! The rule of a budget.

use std::time::Duration;

use toki_model::Timestamp;
use toki_wire::StorageUsage;

use super::Budget;

/// Is given things of one kind, newest first, and keeps those that still fit.
pub(super) struct Scale {
    budget: Budget,
    /// Nothing younger goes for its size: somebody is probably about to ask for it.
    respite: Duration,
    now: Timestamp,
    pub(super) holdings: StorageUsage,
}

impl Scale {
    pub(super) fn new(budget: Budget, respite: Duration, now: Timestamp) -> Self {
        Self { budget, respite, now, holdings: StorageUsage::default() }
    }

    pub(super) fn is_due(&self, at: Timestamp, size: u64) -> bool {
        let age = self.now.since(at);
        let fits = self.holdings.kept.bytes + size <= self.budget.bytes;
        age >= self.budget.age || !fits && age >= self.respite
    }

    /// Counts it as kept or deleted, and says whether it is to be deleted.
    pub(super) fn weigh(&mut self, at: Timestamp, size: u64) -> bool {
        let is_due = self.is_due(at, size);
        if is_due { &mut self.holdings.deleted } else { &mut self.holdings.kept }.add(size);
        is_due
    }
}
