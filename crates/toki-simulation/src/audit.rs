//! The final audit, which compares the ledger with what the commands did and what the users saw.

use std::collections::{BTreeMap, BTreeSet};

use toki_coordinator::Hub;
use toki_model::{
    Attempt, AttemptId, AttemptState, Digester, EntryId, ExecutionPayload, ReceiptId, RequestId,
    RequestState, Summary, TerminalPayload,
};
use toki_wire::ListQuery;

use crate::{Scenario, coordinators::stored_log, simulation::Simulation};

/// A record of every command that really started.
#[derive(Default)]
pub(crate) struct CommandHistory(BTreeMap<AttemptId, CommandRecord>);

/// What one command really did.
#[derive(Default)]
struct CommandRecord {
    log: Vec<u8>,
    /// A number that only its own outcome carries; `None` unless it ran to its end.
    mark: Option<u64>,
}

impl CommandHistory {
    pub(crate) fn spawned(&mut self, attempt: AttemptId) {
        assert!(
            self.0.insert(attempt.clone(), CommandRecord::default()).is_none(),
            "{attempt} started twice"
        );
    }

    pub(crate) fn printed(&mut self, attempt: &AttemptId, bytes: &[u8]) {
        self.ran(attempt).log.extend(bytes);
    }

    pub(crate) fn finished(&mut self, attempt: &AttemptId, mark: u64) {
        self.ran(attempt).mark = Some(mark);
    }

    fn ran(&mut self, attempt: &AttemptId) -> &mut CommandRecord {
        self.0.get_mut(attempt).expect("it was spawned")
    }
}

impl Simulation {
    pub(crate) fn attempt(&self, id: &RequestId, attempt: &AttemptId) -> Attempt {
        let attempts = self.ledger.attempts(id).unwrap();
        attempts.into_iter().find(|stored| stored.id == *attempt).expect("no attempt is forgotten")
    }

    /// Checks every request against the invariants, and adds its final state to `history`.
    pub(crate) fn audit(&mut self, history: &mut Digester) {
        self.consume();
        let summaries = self.ledger.list(&ListQuery::default()).unwrap();
        assert_eq!(
            BTreeSet::from_iter(summaries.iter().map(|summary| &summary.request)),
            BTreeSet::from_iter(self.users.accepted.values()),
            "the ledger holds other requests than were accepted"
        );
        let reader = Hub::new(self.ledger.new_handle(), self.blobs.clone());
        for summary in &summaries {
            assert!(!summary.state.is_active(), "{} never ended", summary.request);
            self.scenarios.insert(Scenario::RequestEnded(summary.state));
            let attempts = self.ledger.attempts(&summary.request).unwrap();
            history.field(format!("{summary:?}{attempts:?}"));
            self.audit_starts(&attempts);
            for attempt in &attempts {
                self.audit_attempt(summary, attempt, &reader);
            }
            self.audit_payload(summary);
        }
        assert!(self.users.delivered.is_empty(), "the outbox held a second entry for a request");
    }

    /// Checks that a request's command was started again only after a user's retry.
    fn audit_starts(&mut self, attempts: &[Attempt]) {
        let mut started: Vec<_> =
            attempts.iter().filter(|attempt| self.commands.0.contains_key(&attempt.id)).collect();
        started.pop();
        for Attempt { id, .. } in &started {
            assert!(self.users.replaced.contains(id), "{id} was run again with no retry");
        }
        self.record_scenario_if(!started.is_empty(), Scenario::RanAgainAfterRetry);
    }

    /// Checks an attempt's state and log against what its command really did.
    fn audit_attempt(&mut self, summary: &Summary, attempt: &Attempt, reader: &Hub) {
        use AttemptState::{Begun, Finished, Leased, Lost, Stopped};
        let Attempt { id, state, began_at, .. } = attempt;
        assert!(!matches!(state, Leased | Begun | Lost), "{id} stays {state}");
        self.scenarios.insert(Scenario::AttemptEnded(*state));
        let Some(ran) = self.commands.0.get(id) else {
            return assert_ne!(*state, Finished, "{id} never started");
        };
        assert!(began_at.is_some(), "{id} started, and the ledger says that it never began");

        let stored = stored_log(reader, id);
        let is_whole = stored == ran.log || !matches!(state, Finished | Stopped);
        assert!(is_whole && ran.log.starts_with(&stored), "the log of {id} is not its worker's");

        let is_wanted = !self.users.cancelled.contains(id) && !self.users.replaced.contains(id);
        if is_wanted && ran.mark.is_some() {
            let actual = (summary.state, summary.attempt.as_ref());
            assert_eq!(actual, (RequestState::Completed, Some(id)), "the outcome of {id} was lost");
        }
    }

    /// Checks that the outbox delivered the request's payload, and that a receipt belongs to the
    /// right attempt.
    fn audit_payload(&mut self, summary: &Summary) {
        let id = &summary.request;
        let payload = self.ledger.payload(id).ok();
        let delivered = self.users.delivered.remove(&EntryId::from(id)).map(String::into_bytes);
        assert_eq!(delivered, payload, "the outbox did not deliver the payload of {id}");
        match (summary.state, payload) {
            (RequestState::Completed, payload) => {
                let payload = ExecutionPayload::read(&payload.expect("it has a receipt")).unwrap();
                let attempt = summary.attempt.as_ref().expect("it was dispatched");
                assert_eq!(payload.receipt, ReceiptId::from(attempt));
                let mark = self.commands.0[attempt].mark;
                assert_eq!(Some(payload.timings_ms.prepare), mark, "{id} has another's receipt");
            }
            (state, Some(payload)) => {
                assert_eq!(TerminalPayload::read(&payload).unwrap().state, state);
                self.scenarios.insert(Scenario::TerminalExported);
            }
            (_, None) => {}
        }
    }
}
