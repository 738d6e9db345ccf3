//! Simulates clients and an outbox consumer. A client calls a random coordinator, and retries until
//! it gets an answer.

use std::collections::{BTreeMap, BTreeSet};

use toki_coordinator::Hub;
use toki_ledger::Admission;
use toki_model::{
    AttemptId, Command, EntryId, Identity, Request, RequestId, RequestOptions, Result, Role,
    Selection, Source, TestId,
};
use toki_wire::{Origin, RetryOptions, Submission};

use crate::{
    Scenario,
    event_queue::Event,
    simulation::{FAULT_PERIOD, Simulation},
};

/// A client's call to a coordinator.
#[derive(Clone, Debug)]
pub(crate) enum Call {
    Submit(Box<Submission>, RequestOptions),
    /// The user inspects a request, and then cancels or retries it.
    Inspect,
    Cancel(RequestId),
    Retry(RequestId, RetryOptions),
}

/// What the clients and the consumer have asked for and been told.
#[derive(Default)]
pub(crate) struct Users {
    /// The number of calls that are scheduled or must be repeated.
    pub(crate) unanswered: u32,
    /// The request returned for each key, and for each retry that created a new request.
    pub(crate) accepted: BTreeMap<String, RequestId>,
    /// The attempts that were a request's latest when a cancellation reached a coordinator.
    pub(crate) cancelled: BTreeSet<AttemptId>,
    /// The attempts that a retry has named.
    pub(crate) replaced: BTreeSet<AttemptId>,
    pub(crate) delivered: BTreeMap<EntryId, String>,
    acknowledged: BTreeSet<EntryId>,
}

impl Users {
    fn accept(&mut self, key: String, id: RequestId) {
        assert_eq!(*self.accepted.entry(key).or_insert(id.clone()), id, "one key, two requests");
    }
}

impl Simulation {
    pub(crate) fn plan_calls(&mut self) {
        for number in 0..self.rng.u8(2..=6) {
            let (submission, delay) =
                (self.submission(number), self.rng.u64(50..FAULT_PERIOD * 3 / 4));
            let mut options = RequestOptions::default();
            options.shards = self.chance(25).then(|| self.rng.u32(2..=3));
            self.plan_call(delay, Call::Submit(submission.into(), options));
        }
        for _ in 0..self.rng.u8(..8) {
            let (inspect, consume) = (self.rng.u64(..FAULT_PERIOD), self.rng.u64(..FAULT_PERIOD));
            self.plan_call(inspect, Call::Inspect);
            self.event_queue.after(consume, Event::Consume);
        }
    }

    fn submission(&mut self, number: u8) -> Submission {
        let commit = "a".repeat(40).parse().unwrap();
        let source = Source::Repo { name: "shop".parse().unwrap(), commit };
        let mut request =
            Request::new("shop".parse().unwrap(), source, Command::new("cargo", ["test"]));
        if self.chance(30) {
            request.selection = Some(Selection { tests: vec![TestId::new("shop", "adds_tax")] });
        }
        if self.chance(15) {
            request.queue_timeout_ms = self.rng.u64(1..3000);
        }
        let key = number.to_string().parse().unwrap();
        Submission {
            key,
            request,
            origin: Origin::default(),
            pack: None,
            attach: false,
            silent: false,
        }
    }

    fn plan_call(&mut self, delay: u64, call: Call) {
        self.users.unanswered += 1;
        self.event_queue.after(delay, Event::Call(call));
    }

    pub(crate) fn call(&mut self, call: Call) {
        self.users.unanswered -= 1;
        let number = self.rng.usize(..self.hubs.len());
        let answer = self.hubs[number].clone().map(|hub| self.make_call(&hub, &call));
        let is_answered = answer.and_then(|answer| self.tolerate(number, answer)).is_some();
        self.send_all();
        // An answer can also be lost on its way back.
        if !is_answered || self.event_queue.now() < FAULT_PERIOD && self.chance(20) {
            let delay = self.rng.u64(..3000);
            self.plan_call(delay, call);
        }
    }

    fn make_call(&mut self, hub: &Hub, call: &Call) -> Result<()> {
        let user = Identity { subject: "ada".parse().unwrap(), role: Role::Client };
        match call {
            Call::Submit(submission, options) => {
                match hub.submit(&user.subject, submission, options)? {
                    Admission::Accepted(id) => self.users.accept(submission.key.to_string(), id),
                    Admission::SourceMissing(_) => panic!("a named repository needs no pack"),
                }
            }
            Call::Inspect => self.inspect(),
            Call::Cancel(id) => {
                self.users.cancelled.extend(self.ledger.summary(id)?.base.attempt);
                self.users.cancelled.extend(self.unfinished_members(id)?);
                hub.cancel(&user, id)?;
            }
            Call::Retry(id, options) => {
                self.users.replaced.extend(options.attempt.clone());
                let summary = self.ledger.summary(id)?.base;
                if (summary.state, summary.attempt) == (options.state, options.attempt.clone()) {
                    self.users.replaced.extend(self.unfinished_members(id)?);
                }
                let successor = hub.retry(&user, id, options)?;
                if successor != *id {
                    self.scenarios.insert(Scenario::RetriedAsNewRequest);
                    self.users.accept(id.to_string(), successor);
                }
            }
        }
        Ok(())
    }

    /// Returns the latest attempts of those of a group's members that have no receipt.
    fn unfinished_members(&self, group: &RequestId) -> Result<Vec<AttemptId>> {
        let mut attempts = Vec::new();
        for (_, member) in self.ledger.members(group)? {
            let summary = self.ledger.summary(&member)?.base;
            attempts.extend(summary.attempt.filter(|_| summary.result.receipt.is_none()));
        }
        Ok(attempts)
    }

    /// Picks a request and schedules a cancel or a retry. It prefers requests that are not final,
    /// where these can race.
    fn inspect(&mut self) {
        let mut seen = self.ledger.list(&Default::default()).unwrap();
        self.rng.shuffle(&mut seen);
        if self.chance(75) {
            seen.sort_by_key(|summary| (summary.state.is_final(), summary.state.is_active()));
        }
        let Some(summary) = seen.into_iter().next().map(|it| it.base) else { return };
        let call = if summary.state.is_active() || self.chance(20) {
            Call::Cancel(summary.request)
        } else {
            Call::Retry(
                summary.request,
                RetryOptions { state: summary.state, attempt: summary.attempt },
            )
        };
        let delay = self.rng.u64(..500);
        self.plan_call(delay, call);
    }

    /// Reads the whole outbox, and acknowledges some of it.
    pub(crate) fn consume(&mut self) {
        for entry in self.ledger.pending_outbox(u32::MAX).unwrap() {
            let (id, bytes) = (entry.id, entry.payload.get());
            assert!(!self.users.acknowledged.contains(&id), "{id} came back once acknowledged");
            if let Some(earlier) = self.users.delivered.insert(id.clone(), bytes.to_owned()) {
                assert_eq!(earlier, bytes, "the bytes of {id} changed");
                self.scenarios.insert(Scenario::OutboxDeliveredAgain);
            }
            if self.rng.bool() && self.ledger.acknowledge(std::slice::from_ref(&id)).is_ok() {
                self.users.acknowledged.insert(id);
            }
        }
    }
}
