//! Counts the seeds that reach each interesting path, since an invariant holds trivially elsewhere.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use toki_model::{AttemptState, RequestState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Path {
    AmbiguousCommit,
    AmbiguousPublication,
    AttemptEnded(AttemptState),
    ConfirmedUnderNewEpoch,
    ExpiredLeaseRejected,
    LogSentAgain,
    OutboxDeliveredAgain,
    RanAgainAfterRetry,
    RequestEnded(RequestState),
    RestartedWithIntent,
    RestartedWithOutcome,
    RetriedAsNewRequest,
    StaleEpochRejected,
    TerminalExported,
    TwoCoordinators,
}

#[derive(Debug, Default)]
pub struct Coverage(BTreeMap<Path, u64>);

impl Coverage {
    pub fn seeds(&self, path: Path) -> u64 {
        self.0.get(&path).copied().unwrap_or(0)
    }

    pub(crate) fn add(&mut self, reached: BTreeSet<Path>) {
        reached.into_iter().for_each(|path| *self.0.entry(path).or_default() += 1);
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(path, seeds)| writeln!(f, "{seeds:>8}  {path:?}"))
    }
}
