//! Compares a new run with its *peers*: the project's visible runs that have its
//! [peer key](toki_model::FullRecordedRun::peer_key). A test that fails in one of them and passes in
//! another, in a suite that ran in the same way, may be flaky.
//!
//! In SQL, `conditions` is the peer key, and `history_setbacks` holds each run's failure records.

use std::collections::HashMap;

use toki_model::{
    Digest, FailureRecord, Project, RecordedSuite, RecordedSuites, Result, RunNumber, TestKey, Try,
};

use super::{packing::Packed, pages};
use crate::sql::Transaction;

/// A run that is not visible yet.
pub(super) struct NewRun<'a> {
    pub(super) project: &'a Project,
    pub(super) number: RunNumber,
    pub(super) peer_key: Option<Digest>,
    pub(super) tries: &'a [Try],
    pub(super) suites: &'a RecordedSuites,
    /// The suite of each test, if the suites have setups.
    pub(super) suite_of: &'a HashMap<TestKey, TestKey>,
}

/// The result of comparing a new run with its peers.
pub(super) struct CrossCheck {
    pub(super) peer_key: Option<Digest>,
    /// The peers that were compared, newest first.
    pub(super) peers: Vec<RunNumber>,
    /// The failure records to store, for the new run and for each peer whose records changed.
    pub(super) changed: Vec<(RunNumber, Vec<FailureRecord>)>,
}

struct Peer {
    number: RunNumber,
    suites: RecordedSuites,
    failures: Vec<FailureRecord>,
}

impl NewRun<'_> {
    /// Compares the run's failures with its peers' results, and the peers' failures with the run's
    /// results.
    pub(super) fn cross_check(&self, tx: &mut Transaction<'_>) -> Result<CrossCheck> {
        let peers = self.peers(tx)?;
        let mut failures = FailureRecord::all_in(self.number, self.tries);
        let (mut changed, mut repeats) = (Vec::new(), vec![false; failures.len()]);
        for peer in &peers {
            for (failure, is_repeat) in failures.iter_mut().zip(&mut repeats) {
                if let Some(earlier) = FailureRecord::find(&peer.failures, failure.test)
                    && self.is_comparable(peer, failure.test)
                {
                    failure.mark_as_repeat_of(earlier);
                    *is_repeat = true;
                }
            }
            let mut updated = peer.failures.clone();
            for failure in updated.iter_mut().filter(|it| self.is_comparable(peer, it.test)) {
                failure.compare_with_run(self.number, self.tries);
            }
            if updated != peer.failures {
                changed.push((peer.number, updated));
            }
        }
        // Only a test's first failure under these conditions needs the results of every peer.
        let mut first =
            Vec::from_iter(failures.iter_mut().zip(repeats).filter(|(_, it)| !it).map(|it| it.0));
        for peer in &peers {
            first.retain(|failure| failure.passed_in.is_none());
            let tests = first.iter().map(|failure| failure.test);
            let tests = Vec::from_iter(tests.filter(|test| self.is_comparable(peer, *test)));
            let tries = pages::read_tests(tx, peer.number, &tests)?;
            for failure in &mut first {
                failure.compare_with_run(peer.number, &tries);
            }
        }
        if !failures.is_empty() {
            changed.push((self.number, failures));
        }
        let peers = peers.iter().map(|peer| peer.number).collect();
        Ok(CrossCheck { peer_key: self.peer_key, peers, changed })
    }

    /// Returns the peers, newest first.
    fn peers(&self, tx: &mut Transaction<'_>) -> Result<Vec<Peer>> {
        type List<T> = Option<Packed<Vec<T>>>;
        let rows: Vec<(RunNumber, List<RecordedSuite>, List<FailureRecord>)> = tx.all(
            "SELECT run, suites, bytes FROM history_runs LEFT JOIN history_setbacks USING (run)
             WHERE conditions = $1 AND project = $2 AND state = 'kept' ORDER BY run DESC",
            &[&self.peer_key, self.project],
        )?;
        let peer = |(number, suites, failures): (_, List<_>, List<_>)| Peer {
            number,
            suites: suites.into_iter().flat_map(|it| it.0).collect(),
            failures: failures.map(|it| it.0).unwrap_or_default(),
        };
        Ok(rows.into_iter().map(peer).collect())
    }

    /// Returns whether the peer ran the test's suite in the same way.
    fn is_comparable(&self, peer: &Peer, test: TestKey) -> bool {
        self.suite_of
            .get(&test)
            .is_none_or(|&suite| self.suites.setup(suite) == peer.suites.setup(suite))
    }
}
