//! Stands in for a coordinator's process and sockets, and shows [`Leases`] all that passes them.
//!
//! [`Leases`]: crate::leases::Leases

use std::sync::Arc;

use toki_coordinator::{Hub, Link};
use toki_model::{AttemptId, AttemptState, Code, Fence, Result};
use toki_wire::{ToCoordinator, ToWorker};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{
    Path,
    agenda::{ConnectionId, Event, Life, WorkerEvent},
    simulation::Simulation,
};

pub(crate) struct Connection {
    hub: usize,
    life: Life,
    end: End,
    /// Whether more of a log has arrived since the last flush.
    unflushed: bool,
    /// The last fence that the coordinator accepted here for a log.
    logs_under: Option<Fence>,
}

/// The coordinator's end of a connection.
enum End {
    Dialled,
    Open(Box<Link>, UnboundedReceiver<ToWorker>),
    Closed,
}

impl Simulation {
    pub(crate) fn start_coordinator(&mut self, hub: usize) {
        let started = Hub::new(self.ledger.share(), self.blobs.clone());
        let swept = started.sweep();
        self.hubs[hub] = Some(Arc::new(started));
        if self.survive(hub, swept).is_none() {
            self.crash_coordinator(hub);
        }
    }

    pub(crate) fn crash_coordinator(&mut self, hub: usize) {
        if self.hubs[hub].take().is_none() {
            return;
        }
        for id in 0..self.connections.len() {
            if self.connections[id].hub == hub {
                self.sever(id);
            }
        }
        let downtime = self.outage();
        self.agenda.after(downtime, Event::StartCoordinator(hub));
    }

    /// Lets only an ambiguous commit or an ended session be an error. The coordinator may die of it.
    pub(crate) fn survive<T>(&mut self, hub: usize, result: Result<T>) -> Option<T> {
        let problem = match result {
            Ok(value) => return Some(value),
            Err(problem) => problem,
        };
        if problem.code != Code::WorkerLost {
            assert_eq!(problem.code, Code::LedgerUnavailable, "{problem}");
            self.reached.insert(Path::AmbiguousCommit);
            if self.chance(self.storm.sudden_death) {
                self.crash_coordinator(hub);
            }
        }
        None
    }

    pub(crate) fn sweep(&mut self) {
        self.agenda.after(self.rng.u64(1000..2000), Event::Sweep);
        for hub in 0..self.hubs.len() {
            if let Some(swept) = self.hubs[hub].as_deref().map(Hub::sweep) {
                self.survive(hub, swept);
            }
        }
        self.send_all();
        (0..self.connections.len()).for_each(|id| self.flush(id));
    }

    /// To any coordinator, if that one is up.
    pub(crate) fn dial(&mut self, life: Life) -> Option<ConnectionId> {
        let hub = self.rng.usize(..self.hubs.len());
        self.hubs[hub].as_ref()?;
        let end = End::Dialled;
        self.connections.push(Connection { hub, life, end, unflushed: false, logs_under: None });
        Some(self.connections.len() - 1)
    }

    pub(crate) fn at_coordinator(&mut self, id: ConnectionId, message: ToCoordinator) {
        let Connection { hub, life, ref end, .. } = self.connections[id];
        let result = match (end, message) {
            (End::Dialled, ToCoordinator::Hello(hello)) => {
                let (outlet, outgoing) = unbounded_channel();
                let up = self.hubs[hub].clone().expect("a crash closes its connections");
                let link = Link::open(up, &self.workers[life.worker].token, hello, outlet);
                self.leases.welcomed(life);
                link.map(|link| self.connections[id].end = End::Open(Box::new(link), outgoing))
            }
            (End::Open(..), message) => self.receive(id, message),
            (End::Dialled | End::Closed, _) => return,
        };
        if self.survive(hub, result).is_none() {
            self.close(id);
        }
        self.send_all();
    }

    fn receive(&mut self, id: ConnectionId, message: ToCoordinator) -> Result<()> {
        let (life, now) = (self.connections[id].life, self.surroundings.now());
        let was_open = match &message {
            ToCoordinator::Report { fence, .. } => !self.is_concluded(&fence.attempt),
            _ => false,
        };
        let End::Open(link, outgoing) = &mut self.connections[id].end else { return Ok(()) };
        let result = link.receive(message.clone());
        let answers: Vec<_> = std::iter::from_fn(|| outgoing.try_recv().ok()).collect();

        match (&message, answers.last()) {
            (ToCoordinator::Begin { fence, .. }, Some(ToWorker::Begun { .. })) => {
                self.leases.accepted(fence, life, now);
                self.connections[id].logs_under = Some(fence.clone());
            }
            (
                ToCoordinator::Renew { fence: Some(fence) },
                Some(ToWorker::Heard | ToWorker::Stop { .. }),
            ) => {
                self.leases.accepted(fence, life, now);
                self.leases.maybe_renewed(&fence.attempt, now);
            }
            (ToCoordinator::Renew { fence: Some(fence) }, Some(_)) => {
                self.reached.extend(self.leases.objection(fence, life, now));
            }
            (
                ToCoordinator::Renew { fence: Some(fence) }
                | ToCoordinator::Confirm { grant: fence },
                None,
            ) => self.leases.maybe_renewed(&fence.attempt, now),
            (ToCoordinator::Confirm { .. }, Some(ToWorker::Holds { fence, .. })) => {
                let is_new = self.leases.held(fence, life, now);
                self.reach_if(is_new, Path::ConfirmedUnderNewEpoch);
                self.connections[id].logs_under = Some(fence.clone());
            }
            (ToCoordinator::Log { .. }, _) => self.connections[id].unflushed = true,
            (ToCoordinator::Report { .. }, Some(ToWorker::Holds { .. })) => {
                self.reached.insert(Path::LogSentAgain);
            }
            (ToCoordinator::Report { fence, .. }, _)
                if was_open && self.is_concluded(&fence.attempt) =>
            {
                self.leases.accepted(fence, life, now);
                self.reach_if(result.is_err(), Path::AmbiguousPublication);
            }
            _ => {}
        }
        answers.into_iter().for_each(|answer| self.send(id, answer));
        result
    }

    /// Whether the attempt is in a state that only its worker's report can give it.
    fn is_concluded(&self, attempt: &AttemptId) -> bool {
        use AttemptState::{Failed, Finished, Stopped};
        matches!(
            self.attempt(self.leases.request_of(attempt), attempt).state,
            Finished | Failed | Stopped
        )
    }

    fn flush(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        let (hub, life) = (connection.hub, connection.life);
        let (End::Open(link, _), Some(fence), true) = (
            &mut connection.end,
            &connection.logs_under,
            std::mem::take(&mut connection.unflushed),
        ) else {
            return;
        };
        let reader = self.hubs[hub].as_ref().expect("a crash closes its connections");
        let before = stored_log(reader, &fence.attempt);
        let flushed = link.flush();
        if stored_log(reader, &fence.attempt) != before {
            self.leases.accepted(fence, life, self.surroundings.now());
        }
        if self.survive(hub, flushed).is_none() {
            self.close(id);
        }
        self.send_all();
    }

    /// Sends whatever the hubs have put in their outlets.
    pub(crate) fn send_all(&mut self) {
        for id in 0..self.connections.len() {
            while let End::Open(_, outgoing) = &mut self.connections[id].end
                && let Ok(message) = outgoing.try_recv()
            {
                self.send(id, message);
            }
        }
    }

    fn send(&mut self, id: ConnectionId, message: ToWorker) {
        let life = self.connections[id].life;
        if let ToWorker::Assign(assignment) = &message {
            let at = self.attempt(&assignment.id, &assignment.grant.attempt).dispatched_at;
            self.leases.granted(&assignment.id, &assignment.grant, life, at);
        }
        self.transmit(life.worker, Event::AtWorker(life, WorkerEvent::Message(id, message)));
    }

    pub(crate) fn close(&mut self, id: ConnectionId) {
        if let Some(link) = self.sever(id) {
            self.survive(self.connections[id].hub, link.close());
        }
    }

    /// Ends the connection with no word to the ledger. The worker learns of it some time later.
    fn sever(&mut self, id: ConnectionId) -> Option<Link> {
        let link = match std::mem::replace(&mut self.connections[id].end, End::Closed) {
            End::Closed => return None,
            End::Dialled => None,
            End::Open(link, _) => Some(*link),
        };
        let noticed = Event::AtWorker(self.connections[id].life, WorkerEvent::Closed(id));
        self.agenda.after(self.rng.u64(..500), noticed);
        link
    }
}

pub(crate) fn stored_log(hub: &Hub, attempt: &AttemptId) -> Vec<u8> {
    let mut log = Vec::new();
    loop {
        match hub.stored_log(attempt, log.len() as u64).unwrap() {
            more if more.is_empty() => return log,
            more => log.extend(more),
        }
    }
}
