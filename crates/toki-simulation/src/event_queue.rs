//! The queue of scheduled events, in virtual time. Handling an event takes no time.

use std::collections::BTreeMap;

use toki_wire::{ToCoordinator, ToWorker};

use crate::{users::Call, workers::Step};

/// Milliseconds since the start of the simulation, on a clock that never jumps.
pub(crate) type Millis = u64;

/// A connection's index, in order of creation.
pub(crate) type ConnectionId = usize;

/// Something that is scheduled to happen.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    /// A random fault is injected.
    Fault,
    /// The faults stop.
    Heal,
    /// A user calls a coordinator.
    Call(Call),
    /// The consumer reads the outbox.
    Consume,
    StartCoordinator(usize),
    /// Every running coordinator sweeps, and stores the logs that it holds.
    Sweep,
    /// A worker's message reaches its coordinator.
    AtCoordinator(ConnectionId, ToCoordinator),
    /// The coordinator learns that the connection has closed.
    Closed(ConnectionId),
    StartWorker(usize),
    /// An event for one incarnation of a worker. It is dropped if that process has ended.
    AtWorker(Incarnation, WorkerEvent),
}

/// One process of a worker, between a start and a crash or exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Incarnation {
    pub(crate) worker: usize,
    /// The number of times that the worker had ended before.
    pub(crate) number: u32,
}

/// Something that happens to a worker's process.
#[derive(Clone, Debug)]
pub(crate) enum WorkerEvent {
    Tick,
    Message(ConnectionId, ToWorker),
    Closed(ConnectionId),
    /// The clean-up after an attempt has finished.
    CleanedUp,
    /// The next step of the command, if it is still the one scheduled under this number.
    Command(u64, Step),
    Drain,
}

/// The scheduled events, ordered by time and then by when they were scheduled.
#[derive(Default)]
pub(crate) struct EventQueue {
    now: Millis,
    scheduled: u64,
    events: BTreeMap<(Millis, u64), Event>,
}

impl EventQueue {
    pub(crate) fn now(&self) -> Millis {
        self.now
    }

    /// Schedules `event` for `delay` from now.
    pub(crate) fn after(&mut self, delay: Millis, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.now + delay, self.scheduled), event);
    }

    /// Moves the clock to the next event, and returns it.
    pub(crate) fn advance(&mut self) -> Event {
        let ((time, _), event) = self.events.pop_first().expect("the next sweep is always planned");
        self.now = time;
        event
    }
}
