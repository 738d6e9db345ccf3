//! Statistics of the queue and the outbox, for metrics.
//!
//! In SQL, `needs` is a request's requirements.

use std::time::Duration;

use toki_model::{Platform, Requirements, Result, Timestamp};

use crate::{Ledger, sql::Json};

/// A consistent snapshot of the queue's and the outbox's sizes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LedgerStats {
    /// The platform and backlog of each group of queued requests with equal requirements.
    pub queues: Vec<(Option<Platform>, Backlog)>,
    /// The outbox entries that have not been acknowledged.
    pub outbox: Backlog,
}

/// The size and age of a set of waiting items.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backlog {
    /// The number of items.
    pub length: u64,
    /// How long the oldest item has waited; zero if there is none.
    pub age: Duration,
}

impl Ledger {
    /// Returns the current sizes and ages of the queue and the outbox.
    pub fn stats(&self) -> Result<LedgerStats> {
        self.read(|tx| {
            let now = tx.now()?;
            let queues = tx.all(
                "SELECT needs, count(*), min(queued_at) FROM requests
                 WHERE state = 'queued' AND share IS NOT NULL GROUP BY needs",
                &[],
            )?;
            let queue = |(Json::<Requirements>(requirements), length, oldest)| {
                (requirements.platform, Backlog { length, age: now.since(oldest) })
            };
            let (length, oldest): (u64, Option<Timestamp>) = tx.one(
                "SELECT (SELECT count(*) FROM outbox WHERE acknowledged_at IS NULL),
                        (SELECT published_at FROM outbox WHERE acknowledged_at IS NULL ORDER BY seq LIMIT 1)",
                &[],
            )?;
            let outbox = Backlog { length, age: now.since(oldest.unwrap_or(now)) };
            Ok(LedgerStats { queues: queues.into_iter().map(queue).collect(), outbox })
        })
    }
}
