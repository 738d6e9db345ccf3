//! The events that committed transactions report, for metrics.

use std::time::Duration;

use toki_model::{Affinity, AttemptState, Lifecycle, RequestState, Timings};

/// Something that a committed transaction did, reported for metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LedgerEvent {
    /// A request was leased to a worker.
    Dispatched {
        /// How long the request was queued.
        waited: Duration,
        /// How close the worker's warm workspace was to the source. `None` for a request that runs
        /// in a fresh workspace.
        affinity: Option<Affinity>,
    },
    /// An attempt that had begun lost its lease.
    LeaseLost,
    /// A receipt was published, with these timings.
    Published(Timings),
    /// A request reached a state other than queued or running.
    Ended(RequestState),
}

impl LedgerEvent {
    /// Returns the events that a change of a request's lifecycle implies.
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
