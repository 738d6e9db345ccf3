//! How much of this coordinator each subject holds at once: its connections, or its bytes in flight.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use toki_model::Subject;

#[derive(Clone)]
pub(crate) struct Quota {
    pub(super) limit: u64,
    held: Arc<Mutex<HashMap<Subject, u64>>>,
}

/// Dropping it gives it back.
pub(crate) struct Share {
    quota: Quota,
    pub(super) subject: Subject,
    amount: u64,
}

impl Quota {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, held: Arc::default() }
    }

    /// A subject that holds nothing gets any amount, so that waiting always helps.
    pub(super) fn take(&self, subject: &Subject, amount: u64) -> Option<Share> {
        let mut all = self.held.lock();
        let held = all.entry(subject.clone()).or_default();
        let total = held.checked_add(amount).filter(|&total| *held == 0 || total <= self.limit)?;
        *held = total;
        Some(Share { quota: self.clone(), subject: subject.clone(), amount })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut all = self.quota.held.lock();
        match all.get_mut(&self.subject) {
            Some(held) if *held > self.amount => *held -= self.amount,
            _ => _ = all.remove(&self.subject),
        }
    }
}
