//! All that goes wrong during the storm.

use fastrand::Rng;
use parking_lot::Mutex;
use toki_ledger::World;
use toki_model::{Code, Problem, Result, Timestamp};

use crate::{
    agenda::{Event, Millis, WorkerEvent},
    simulation::{STORM, Simulation},
};

pub(crate) const LATENCY: Millis = 10;

/// How often each small fault strikes, in percent. The default is calm.
#[derive(Clone, Copy, Default)]
pub(crate) struct Storm {
    loss: u8,
    doubling: u8,
    lateness: u8,
    ambiguity: u8,
    /// Of a process dying right after a step, before anybody has heard of it.
    pub(crate) sudden_death: u8,
}

impl Storm {
    /// Each seed lacks some faults, since one that is always there hides what the others do.
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let [loss, doubling, lateness, ambiguity, sudden_death] =
            [20, 25, 25, 10, 12].map(|most| if rng.u8(..3) == 0 { 0 } else { rng.u8(1..=most) });
        Self { loss, doubling, lateness, ambiguity, sudden_death }
    }
}

/// The ledger's clock, its random numbers and the fate of its commits.
pub(crate) struct Surroundings(Mutex<State>);

struct State {
    rng: Rng,
    time: Millis,
    skew: i64,
    ambiguity: u8,
}

impl Surroundings {
    pub(crate) fn new(rng: Rng) -> Self {
        Self(Mutex::new(State { rng, time: 0, skew: 1_700_000_000_000, ambiguity: 0 }))
    }

    pub(crate) fn set_time(&self, time: Millis) {
        self.0.lock().time = time;
    }

    pub(crate) fn now(&self) -> Timestamp {
        let state = self.0.lock();
        Timestamp(state.skew + state.time.cast_signed())
    }
}

impl World for Surroundings {
    fn random(&self) -> u128 {
        self.0.lock().rng.u128(..)
    }

    fn clock(&self) -> Option<Timestamp> {
        Some(self.now())
    }

    fn committed(&self) -> Result<()> {
        let mut state = self.0.lock();
        if state.rng.u8(..100) < state.ambiguity {
            return Err(Problem::new(Code::LedgerUnavailable, "the commit timed out", ""));
        }
        Ok(())
    }
}

impl Simulation {
    pub(crate) fn plan_faults(&mut self) {
        self.surroundings.0.lock().ambiguity = self.storm.ambiguity;
        for _ in 0..self.rng.u8(..10) {
            self.agenda.after(self.rng.u64(..STORM), Event::Fault);
        }
        self.agenda.after(STORM, Event::Heal);
    }

    /// What is down, cut off or on its way comes back in its own time.
    pub(crate) fn heal(&mut self) {
        self.storm = Storm::default();
        self.surroundings.0.lock().ambiguity = 0;
    }

    pub(crate) fn strike(&mut self) {
        let (hub, worker) =
            (self.rng.usize(..self.hubs.len()), self.rng.usize(..self.workers.len()));
        let until = self.agenda.now() + self.outage();
        match self.rng.u8(..8) {
            0 => self.crash_coordinator(hub),
            1 => self.end_worker(worker),
            2 => self.workers[worker].frozen_until = until,
            3 => self.workers[worker].cut_off_until = until,
            4 => self.hang_up(worker),
            5 => self.tell(worker, 0, WorkerEvent::Drain),
            6 => self.surroundings.0.lock().skew += self.rng.i64(1..60_000),
            _ => self.surroundings.0.lock().skew -= self.rng.i64(1..10_000),
        }
    }

    /// Either well within a lease, or up to a few of them.
    pub(crate) fn outage(&mut self) -> Millis {
        let longest = if self.rng.bool() { 500 } else { 8000 };
        self.rng.u64(1..longest)
    }

    /// Carries a message to or from `worker`: once and in order, or not at all, twice, or late.
    pub(crate) fn transmit(&mut self, worker: usize, arrival: Event) {
        if self.agenda.now() < self.workers[worker].cut_off_until || self.chance(self.storm.loss) {
            return;
        }
        if self.chance(self.storm.doubling) {
            let delay = self.outage();
            self.agenda.after(delay, arrival.clone());
        }
        let delay = if self.chance(self.storm.lateness) { self.outage() } else { LATENCY };
        self.agenda.after(delay, arrival);
    }
}
