//! Counts the seeds that reach each interesting scenario, since an invariant holds trivially in a
//! simulation that never tests it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use toki_model::{AttemptState, RequestState};

/// A situation that may occur in a simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scenario {
    /// A commit succeeded and reported a time-out.
    AmbiguousCommit,
    /// The commit that published a worker's report succeeded and reported a time-out.
    AmbiguousPublication,
    /// An attempt ended in this state.
    AttemptEnded(AttemptState),
    /// A worker confirmed its attempt and got a new lease.
    ConfirmedUnderNewEpoch,
    /// A renewal was rejected because its lease had expired.
    ExpiredLeaseRejected,
    /// A sharded run ended in this state.
    GroupEnded(RequestState),
    /// A worker was asked for the missing part of its log.
    LogSentAgain,
    /// The consumer got an outbox entry a second time.
    OutboxDeliveredAgain,
    /// A request's command ran again after a user's retry.
    RanAgainAfterRetry,
    /// A request ended in this state.
    RequestEnded(RequestState),
    /// A worker restarted with an unfinished attempt in its journal.
    RestartedWithIntent,
    /// A worker restarted with an outcome in its journal.
    RestartedWithOutcome,
    /// A retry created a new request.
    RetriedAsNewRequest,
    /// A member of a sharded run ran again after a user's retry.
    ShardRanAgain,
    /// A renewal was rejected because its lease had been replaced.
    StaleEpochRejected,
    /// A request published a terminal payload.
    TerminalExported,
    /// The simulation had two coordinators.
    TwoCoordinators,
}

/// The number of seeds that reached each scenario.
#[derive(Debug, Default)]
pub struct Coverage(BTreeMap<Scenario, u64>);

impl Coverage {
    /// Returns the number of seeds that reached `scenario`.
    pub fn seeds(&self, scenario: Scenario) -> u64 {
        self.0.get(&scenario).copied().unwrap_or(0)
    }

    pub(crate) fn add(&mut self, scenarios: BTreeSet<Scenario>) {
        for scenario in scenarios {
            *self.0.entry(scenario).or_default() += 1;
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(scenario, seeds)| writeln!(f, "{seeds:>8}  {scenario:?}"))
    }
}
