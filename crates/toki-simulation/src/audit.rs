//! The final audit, which compares the ledger with what the commands did and what the users saw.

use std::collections::{BTreeMap, BTreeSet};

use toki_coordinator::Hub;
use toki_model::{
    Attempt, AttemptId, AttemptState, Digester, EntryId, ExecutionPayload, FullReceipt,
    FullSummary, ReceiptId, RequestId, RequestState, Summary, TerminalPayload,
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
            let members = self.ledger.members(&summary.request).unwrap();
            let members =
                Vec::from_iter(members.iter().map(|(_, id)| self.ledger.summary(id).unwrap()));
            self.scenarios.insert(Scenario::RequestEnded(summary.state));
            if members.is_empty() {
                self.audit_request(summary, &reader, history);
            } else {
                members.iter().for_each(|member| self.audit_request(member, &reader, history));
                self.audit_group(summary, &members);
            }
            self.audit_payload(summary);
        }
        assert!(self.users.delivered.is_empty(), "the outbox held a second entry for a request");
    }

    /// Checks a request that workers take, and adds it to `history`.
    fn audit_request(&mut self, summary: &FullSummary, reader: &Hub, history: &mut Digester) {
        let id = &summary.request;
        assert!(!summary.state.is_active(), "{id} never ended");
        let attempts = self.ledger.attempts(id).unwrap();
        history.field(format!("{summary:?}{attempts:?}"));
        let has_run_again = self.audit_starts(&attempts);
        self.record_scenario_if(has_run_again, Scenario::RanAgainAfterRetry);
        self.record_scenario_if(
            has_run_again && summary.details.group.is_some(),
            Scenario::ShardRanAgain,
        );
        for attempt in &attempts {
            self.audit_attempt(summary, attempt, reader);
        }
        if summary.state == RequestState::Completed {
            let payload = ExecutionPayload::read(&self.ledger.payload(id).unwrap()).unwrap();
            let mark = self.commands.0[summary.attempt.as_ref().expect("it was dispatched")].mark;
            assert_eq!(Some(payload.timings_ms.prepare), mark, "{id} has another's receipt");
        }
    }

    /// Checks that a group has ended as its members have, and that its receipt is made of theirs.
    fn audit_group(&mut self, group: &FullSummary, members: &[FullSummary]) {
        use RequestState::{Cancelled, Completed, Indeterminate};
        let (id, state) = (&group.request, group.state);
        self.scenarios.insert(Scenario::GroupEnded(state));
        let any = |state| members.iter().any(|member| member.state == state);
        assert!(any(state) || state == Cancelled, "no member of {id} is {state}");
        assert_eq!(any(Indeterminate), state == Indeterminate, "{id} is {state}");
        assert_eq!(
            members.iter().all(|it| it.state == Completed),
            state == Completed,
            "{id} is {state}"
        );
        for Attempt { id, state, .. } in self.ledger.attempts(id).unwrap() {
            assert!(
                !matches!(state, AttemptState::Begun | AttemptState::Lost),
                "{id} stays {state}"
            );
        }
        if state == Completed {
            let receipt = FullReceipt::read(&self.ledger.payload(id).unwrap()).unwrap();
            let shards = members.iter().filter(|it| group.details.shards.contains(&it.request));
            let receipts = Vec::from_iter(shards.filter_map(|shard| shard.result.receipt.clone()));
            assert_eq!(receipt.details.shard_receipts, receipts);
            let have_succeeded = members.iter().all(|member| member.result.exit_code == Some(0));
            assert_eq!(receipt.exit.is_success(), have_succeeded, "{id} has another status");
            assert!(receipts.len() >= 2 || !have_succeeded, "{id} succeeded without its shards");
        }
    }

    /// Checks that a request's command was started again only after a user's retry, and returns
    /// whether it was.
    fn audit_starts(&self, attempts: &[Attempt]) -> bool {
        let mut started: Vec<_> =
            attempts.iter().filter(|attempt| self.commands.0.contains_key(&attempt.id)).collect();
        started.pop();
        for Attempt { id, .. } in &started {
            assert!(self.users.replaced.contains(id), "{id} was run again with no retry");
        }
        !started.is_empty()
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
            }
            (state, Some(payload)) => {
                assert_eq!(TerminalPayload::read(&payload).unwrap().state, state);
                self.scenarios.insert(Scenario::TerminalExported);
            }
            (_, None) => {}
        }
    }
}
