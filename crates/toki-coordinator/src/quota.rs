//! Per-subject quotas on a coordinator's resources: connections, and bytes being uploaded.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use toki_model::Subject;

/// A limit on how much of one resource each subject may hold at once.
#[derive(Clone)]
pub(crate) struct Quota {
    pub(crate) limit: u64,
    held: Arc<Mutex<HashMap<Subject, u64>>>,
}

/// An amount that a subject holds of a quota. Dropping it releases the amount.
pub(crate) struct Reservation {
    quota: Quota,
    pub(crate) subject: Subject,
    amount: u64,
}

impl Quota {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, held: Arc::default() }
    }

    /// Reserves `amount` for the subject, or returns `None` if that would exceed the limit. A
    /// subject that holds nothing may reserve any amount, so that waiting always succeeds in the
    /// end.
    pub(crate) fn take(&self, subject: &Subject, amount: u64) -> Option<Reservation> {
        let mut all = self.held.lock();
        let held = all.entry(subject.clone()).or_default();
        let total = held.checked_add(amount).filter(|&total| *held == 0 || total <= self.limit)?;
        *held = total;
        Some(Reservation { quota: self.clone(), subject: subject.clone(), amount })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut all = self.quota.held.lock();
        match all.get_mut(&self.subject) {
            Some(held) if *held > self.amount => *held -= self.amount,
            _ => _ = all.remove(&self.subject),
        }
    }
}
