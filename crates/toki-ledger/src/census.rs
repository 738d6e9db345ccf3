//! What a monitor wants to know: how things stand, and what each commit has brought about.

use std::time::Duration;

use toki_model::{
    Affinity, AttemptState, Lifecycle, Platform, RequestState, Requirements, Result, Timestamp,
    Timings,
};

use crate::{Ledger, sql::Json};

/// The whole ledger at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LedgerStats {
    /// For each class of queued requests, its platform and its backlog.
    pub queues: Vec<(Option<Platform>, Backlog)>,
    pub outbox: Backlog,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backlog {
    pub length: u64,
    /// How long the oldest has waited; zero if there is none.
    pub age: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LedgerEvent {
    /// A request was leased. One that runs in a fresh workspace has no nearness.
    Dispatched {
        waited: Duration,
        nearness: Option<Affinity>,
    },
    /// An attempt that had begun lost its lease.
    LeaseLost,
    Published(Timings),
    /// A request came to a state other than queued or running.
    Ended(RequestState),
}

impl LedgerEvent {
    /// Those that a change of a request's standing shows.
    pub(crate) fn between(before: &Lifecycle, after: &Lifecycle) -> impl Iterator<Item = Self> {
        let [was, is] = [before, after].map(|it| it.attempt.as_ref().map(|attempt| attempt.state));
        let is_lost = was == Some(AttemptState::Begun)
            && matches!(is, Some(AttemptState::Lost | AttemptState::Unknown));
        let has_ended = after.state != before.state && !after.state.is_active();
        [is_lost.then_some(Self::LeaseLost), has_ended.then_some(Self::Ended(after.state))]
            .into_iter()
            .flatten()
    }
}

impl Ledger {
    pub fn census(&self) -> Result<LedgerStats> {
        self.read(|tx| {
            let now = tx.now()?;
            let queues = tx.all(
                "SELECT needs, count(*), min(queued_at) FROM requests WHERE state = 'queued' GROUP BY needs",
                &[],
            )?;
            let queue = |(Json::<Requirements>(needs), length, oldest)| {
                (needs.platform, Backlog { length, age: now.since(oldest) })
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

    /// Tells `observer` what this handle's commits bring about. Only the first counts.
    pub fn observe_with(&self, observer: impl Fn(&LedgerEvent) + Send + Sync + 'static) {
        _ = self.observer.set(Box::new(observer));
    }
}
