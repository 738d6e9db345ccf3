//! Simulates the coordinators' processes and sockets, and passes their messages to the
//! [`LeaseChecker`].
//!
//! [`LeaseChecker`]: crate::leases::LeaseChecker

use std::sync::Arc;

use toki_coordinator::{Hub, Link};
use toki_model::{AttemptId, AttemptState, Code, Fence, Result};
use toki_wire::{ToCoordinator, ToWorker};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{
    Scenario,
    event_queue::{ConnectionId, Event, Incarnation, WorkerEvent},
    simulation::Simulation,
};

/// A simulated connection between a worker and a coordinator.
pub(crate) struct Connection {
    hub: usize,
    incarnation: Incarnation,
    end: ConnectionState,
    /// Whether more of a log has arrived since the last flush.
    unflushed: bool,
    /// The last fence that the coordinator accepted for a log on this connection.
    log_fence: Option<Fence>,
}

/// The state of the coordinator's end of a connection.
enum ConnectionState {
    Connecting,
    Open(Box<Link>, UnboundedReceiver<ToWorker>),
    Closed,
}

impl Simulation {
    pub(crate) fn start_coordinator(&mut self, hub: usize) {
        let started = Hub::new(self.ledger.new_handle(), self.blobs.clone());
        let swept = started.sweep();
        self.hubs[hub] = Some(Arc::new(started));
        if self.tolerate(hub, swept).is_none() {
            self.crash_coordinator(hub);
        }
    }

    pub(crate) fn crash_coordinator(&mut self, hub: usize) {
        if self.hubs[hub].take().is_none() {
            return;
        }
        for id in 0..self.connections.len() {
            if self.connections[id].hub == hub {
                self.drop_connection(id);
            }
        }
        let downtime = self.outage();
        self.event_queue.after(downtime, Event::StartCoordinator(hub));
    }

    /// Returns the value of a coordinator's operation, or `None` if it failed.
    ///
    /// Only an ambiguous commit or an ended session may fail. After an ambiguous commit the
    /// coordinator may crash.
    pub(crate) fn tolerate<T>(&mut self, hub: usize, result: Result<T>) -> Option<T> {
        let problem = match result {
            Ok(value) => return Some(value),
            Err(problem) => problem,
        };
        if problem.code != Code::WorkerLost {
            assert_eq!(problem.code, Code::LedgerUnavailable, "{problem}");
            self.scenarios.insert(Scenario::AmbiguousCommit);
            if self.chance(self.fault_rates.crash) {
                self.crash_coordinator(hub);
            }
        }
        None
    }

    pub(crate) fn sweep(&mut self) {
        self.event_queue.after(self.rng.u64(1000..2000), Event::Sweep);
        for hub in 0..self.hubs.len() {
            if let Some(swept) = self.hubs[hub].as_deref().map(Hub::sweep) {
                self.tolerate(hub, swept);
            }
        }
        self.send_all();
        for id in 0..self.connections.len() {
            self.flush(id);
        }
    }

    /// Connects a worker to a random coordinator. Returns `None` if that one is down.
    pub(crate) fn connect(&mut self, incarnation: Incarnation) -> Option<ConnectionId> {
        let hub = self.rng.usize(..self.hubs.len());
        self.hubs[hub].as_ref()?;
        let end = ConnectionState::Connecting;
        self.connections.push(Connection {
            hub,
            incarnation,
            end,
            unflushed: false,
            log_fence: None,
        });
        Some(self.connections.len() - 1)
    }

    pub(crate) fn at_coordinator(&mut self, id: ConnectionId, message: ToCoordinator) {
        let Connection { hub, incarnation, ref end, .. } = self.connections[id];
        let result = match (end, message) {
            (ConnectionState::Connecting, ToCoordinator::Hello(hello)) => {
                let (sender, outgoing) = unbounded_channel();
                let up = self.hubs[hub].clone().expect("a crash closes its connections");
                let link = Link::open(up, &self.workers[incarnation.worker].token, *hello, sender);
                self.leases.session_opened(incarnation);
                link.map(|link| {
                    self.connections[id].end = ConnectionState::Open(Box::new(link), outgoing)
                })
            }
            (ConnectionState::Open(..), message) => self.receive(id, message),
            (ConnectionState::Connecting | ConnectionState::Closed, _) => return,
        };
        if self.tolerate(hub, result).is_none() {
            self.close(id);
        }
        self.send_all();
    }

    /// Delivers a message to the link, and checks the answers against the lease checker.
    fn receive(&mut self, id: ConnectionId, message: ToCoordinator) -> Result<()> {
        let (incarnation, now) = (self.connections[id].incarnation, self.environment.now());
        let was_open = match &message {
            ToCoordinator::Report { fence, .. } => !self.is_concluded(&fence.attempt),
            _ => false,
        };
        let ConnectionState::Open(link, outgoing) = &mut self.connections[id].end else {
            return Ok(());
        };
        let result = link.receive(message.clone());
        let answers: Vec<_> = std::iter::from_fn(|| outgoing.try_recv().ok()).collect();

        match (&message, answers.last()) {
            (ToCoordinator::Begin { fence, .. }, Some(ToWorker::Begun { .. })) => {
                self.leases.accepted(fence, incarnation, now);
                self.connections[id].log_fence = Some(fence.clone());
            }
            (
                ToCoordinator::Renew { fence: Some(fence) },
                Some(ToWorker::Acknowledged | ToWorker::Stop { .. }),
            ) => {
                self.leases.accepted(fence, incarnation, now);
                self.leases.maybe_renewed(&fence.attempt, now);
            }
            (ToCoordinator::Renew { fence: Some(fence) }, Some(_)) => {
                self.scenarios.extend(self.leases.rejection_reason(fence, incarnation, now));
            }
            (
                ToCoordinator::Renew { fence: Some(fence) }
                | ToCoordinator::Confirm { grant: fence },
                None,
            ) => self.leases.maybe_renewed(&fence.attempt, now),
            (ToCoordinator::Confirm { .. }, Some(ToWorker::Leased { fence, .. })) => {
                let is_new = self.leases.held(fence, incarnation, now);
                self.record_scenario_if(is_new, Scenario::ConfirmedUnderNewEpoch);
                self.connections[id].log_fence = Some(fence.clone());
            }
            (ToCoordinator::Log { .. }, _) => self.connections[id].unflushed = true,
            (ToCoordinator::Report { .. }, Some(ToWorker::Leased { .. })) => {
                self.scenarios.insert(Scenario::LogSentAgain);
            }
            (ToCoordinator::Report { fence, .. }, _)
                if was_open && self.is_concluded(&fence.attempt) =>
            {
                self.leases.accepted(fence, incarnation, now);
                self.record_scenario_if(result.is_err(), Scenario::AmbiguousPublication);
            }
            _ => {}
        }
        for answer in answers {
            self.send(id, answer);
        }
        result
    }

    /// Returns whether the attempt is in a state that only its worker's report can produce.
    fn is_concluded(&self, attempt: &AttemptId) -> bool {
        use AttemptState::{Failed, Finished, Stopped};
        matches!(
            self.attempt(self.leases.request_of(attempt), attempt).state,
            Finished | Failed | Stopped
        )
    }

    fn flush(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        let (hub, incarnation) = (connection.hub, connection.incarnation);
        let (ConnectionState::Open(link, _), Some(fence), true) =
            (&mut connection.end, &connection.log_fence, std::mem::take(&mut connection.unflushed))
        else {
            return;
        };
        let reader = self.hubs[hub].as_ref().expect("a crash closes its connections");
        let before = stored_log(reader, &fence.attempt);
        let flushed = link.flush();
        if stored_log(reader, &fence.attempt) != before {
            self.leases.accepted(fence, incarnation, self.environment.now());
        }
        if self.tolerate(hub, flushed).is_none() {
            self.close(id);
        }
        self.send_all();
    }

    /// Transmits every message that the hubs have queued for workers.
    pub(crate) fn send_all(&mut self) {
        for id in 0..self.connections.len() {
            while let ConnectionState::Open(_, outgoing) = &mut self.connections[id].end
                && let Ok(message) = outgoing.try_recv()
            {
                self.send(id, message);
            }
        }
    }

    fn send(&mut self, id: ConnectionId, message: ToWorker) {
        let incarnation = self.connections[id].incarnation;
        if let ToWorker::Assign(assignment) = &message {
            let at = self.attempt(&assignment.id, &assignment.grant.attempt).dispatched_at;
            self.leases.granted(&assignment.id, &assignment.grant, incarnation, at);
        }
        self.transmit(
            incarnation.worker,
            Event::AtWorker(incarnation, WorkerEvent::Message(id, message)),
        );
    }

    pub(crate) fn close(&mut self, id: ConnectionId) {
        if let Some(link) = self.drop_connection(id) {
            self.tolerate(self.connections[id].hub, link.close());
        }
    }

    /// Ends the connection without telling the ledger. The worker notices some time later.
    fn drop_connection(&mut self, id: ConnectionId) -> Option<Link> {
        let link = match std::mem::replace(&mut self.connections[id].end, ConnectionState::Closed) {
            ConnectionState::Closed => return None,
            ConnectionState::Connecting => None,
            ConnectionState::Open(link, _) => Some(*link),
        };
        let noticed = Event::AtWorker(self.connections[id].incarnation, WorkerEvent::Closed(id));
        self.event_queue.after(self.rng.u64(..500), noticed);
        link
    }
}

/// Returns the attempt's whole stored log.
pub(crate) fn stored_log(hub: &Hub, attempt: &AttemptId) -> Vec<u8> {
    let mut log = Vec::new();
    loop {
        match hub.stored_log(attempt, log.len() as u64).unwrap() {
            more if more.is_empty() => return log,
            more => log.extend(more),
        }
    }
}
