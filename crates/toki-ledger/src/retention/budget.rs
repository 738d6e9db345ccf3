//! Decides which items fit in a retention budget.

use std::time::Duration;

use toki_model::Timestamp;
use toki_wire::StorageUsage;

use crate::Budget;

/// A running total against the budget for one kind of data. Add items newest first; those past the
/// budget expire.
pub(super) struct BudgetTracker {
    budget: Budget,
    /// The age below which the size limit spares an item, since somebody is probably about to fetch
    /// it.
    min_age: Duration,
    now: Timestamp,
    pub(super) usage: StorageUsage,
}

impl BudgetTracker {
    pub(super) fn new(budget: Budget, min_age: Duration, now: Timestamp) -> Self {
        Self { budget, min_age, now, usage: StorageUsage::default() }
    }

    /// Returns whether an item last used `at` has expired, without counting it.
    pub(super) fn is_due(&self, at: Timestamp, size: u64) -> bool {
        let age = self.now.since(at);
        let fits = self.usage.kept.bytes + size <= self.budget.bytes;
        age >= self.budget.age || !fits && age >= self.min_age
    }

    /// Counts the item as kept or deleted, and returns `true` if it is to be deleted.
    pub(super) fn add(&mut self, at: Timestamp, size: u64) -> bool {
        let is_due = self.is_due(at, size);
        if is_due { &mut self.usage.deleted } else { &mut self.usage.kept }.add(size);
        is_due
    }
}
