//! The seeds that every change must pass.

mod hot_path;

use toki_model::{AttemptState, RequestState};
use toki_simulation::{Scenario::*, explore, replay};

#[test]
fn a_thousand_seeds_keep_every_invariant_in_every_scenario() {
    let coverage = explore(0..1000).unwrap_or_else(|seed| {
        panic!("`cargo xtask simulate --from {seed} --seeds 1` replays the failure")
    });
    let requests = RequestState::ALL.iter().copied().filter(|state| !state.is_active());
    let attempts = {
        use AttemptState::*;
        [Abandoned, Unknown, Finished, Failed, Stopped]
    };
    let others = [
        AmbiguousCommit,
        AmbiguousPublication,
        ConfirmedUnderNewEpoch,
        ExpiredLeaseRejected,
        GroupEnded(RequestState::Cancelled),
        GroupEnded(RequestState::Completed),
        GroupEnded(RequestState::Indeterminate),
        LogSentAgain,
        OutboxDeliveredAgain,
        RanAgainAfterRetry,
        RestartedWithIntent,
        RestartedWithOutcome,
        RetriedAsNewRequest,
        ShardRanAgain,
        StaleEpochRejected,
        TerminalExported,
        TwoCoordinators,
    ];
    for scenario in requests.map(RequestEnded).chain(attempts.map(AttemptEnded)).chain(others) {
        assert!(coverage.seeds(scenario) >= 20, "too few seeds reach {scenario:?}:\n{coverage}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        assert_eq!(replay(seed, false), replay(seed, false));
    }
    assert_ne!(replay(0, false), replay(1, false));
}
