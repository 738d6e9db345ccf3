//! Virtual time: what is to happen, in order. Nothing takes time but waiting.

use std::collections::BTreeMap;

use toki_wire::{ToCoordinator, ToWorker};

use crate::{users::Call, workers::Step};

/// Milliseconds since the start, by a clock that never jumps.
pub(crate) type Millis = u64;

/// Counts the connections, from 0.
pub(crate) type ConnectionId = usize;

#[derive(Clone, Debug)]
pub(crate) enum Event {
    Fault,
    Heal,
    Call(Call),
    Consume,
    StartCoordinator(usize),
    /// Every coordinator that is up sweeps, and stores the logs that it holds.
    Sweep,
    AtCoordinator(ConnectionId, ToCoordinator),
    /// The coordinator learns that the connection has closed.
    Closed(ConnectionId),
    StartWorker(usize),
    /// For one life of one worker. A later life never hears of it.
    AtWorker(Life, WorkerEvent),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Life {
    pub(crate) worker: usize,
    pub(crate) number: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum WorkerEvent {
    Tick,
    Message(ConnectionId, ToWorker),
    Closed(ConnectionId),
    Rested,
    /// Of the run with this number.
    Run(u64, Step),
    Drain,
}

#[derive(Default)]
pub(crate) struct Agenda {
    now: Millis,
    planned: u64,
    events: BTreeMap<(Millis, u64), Event>,
}

impl Agenda {
    pub(crate) fn now(&self) -> Millis {
        self.now
    }

    pub(crate) fn after(&mut self, delay: Millis, event: Event) {
        self.planned += 1;
        self.events.insert((self.now + delay, self.planned), event);
    }

    pub(crate) fn advance(&mut self) -> Event {
        let ((time, _), event) = self.events.pop_first().expect("the next sweep is always planned");
        self.now = time;
        event
    }
}
