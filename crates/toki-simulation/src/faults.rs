//! Injects faults: crashes, freezes, network failures, clock jumps and ambiguous commits.

use fastrand::Rng;
use parking_lot::Mutex;
use toki_ledger::LedgerEnvironment;
use toki_model::{Code, Problem, Result, Timestamp};

use crate::{
    event_queue::{Event, Millis, WorkerEvent},
    simulation::{FAULT_PERIOD, Simulation},
};

/// The normal delay of a message.
pub(crate) const LATENCY: Millis = 10;

/// The probability of each frequent fault, in percent. The default has no faults.
#[derive(Clone, Copy, Default)]
pub(crate) struct FaultRates {
    loss: u8,
    duplication: u8,
    delay: u8,
    ambiguity: u8,
    /// The probability that a process dies right after a step, before anybody has heard of that
    /// step.
    pub(crate) crash: u8,
}

impl FaultRates {
    /// Chooses random rates. Each seed turns some faults off, since one that is always present
    /// hides the effects of others.
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let [loss, duplication, delay, ambiguity, crash] =
            [20, 25, 25, 10, 12].map(|most| if rng.u8(..3) == 0 { 0 } else { rng.u8(1..=most) });
        Self { loss, duplication, delay, ambiguity, crash }
    }
}

/// The ledger's simulated clock, random numbers and commit outcomes.
pub(crate) struct SimulatedEnvironment(Mutex<EnvironmentState>);

struct EnvironmentState {
    rng: Rng,
    time: Millis,
    skew: i64,
    ambiguity: u8,
}

impl SimulatedEnvironment {
    pub(crate) fn new(rng: Rng) -> Self {
        Self(Mutex::new(EnvironmentState { rng, time: 0, skew: 1_700_000_000_000, ambiguity: 0 }))
    }

    pub(crate) fn set_time(&self, time: Millis) {
        self.0.lock().time = time;
    }

    pub(crate) fn now(&self) -> Timestamp {
        let state = self.0.lock();
        Timestamp(state.skew + state.time.cast_signed())
    }
}

impl LedgerEnvironment for SimulatedEnvironment {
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
        self.environment.0.lock().ambiguity = self.fault_rates.ambiguity;
        for _ in 0..self.rng.u8(..10) {
            self.event_queue.after(self.rng.u64(..FAULT_PERIOD), Event::Fault);
        }
        self.event_queue.after(FAULT_PERIOD, Event::Heal);
    }

    /// Stops injecting faults. Processes that are down or cut off, and delayed messages, come back
    /// when they were scheduled to.
    pub(crate) fn heal(&mut self) {
        self.fault_rates = FaultRates::default();
        self.environment.0.lock().ambiguity = 0;
    }

    /// Injects one random fault.
    pub(crate) fn inject_fault(&mut self) {
        let (hub, worker) =
            (self.rng.usize(..self.hubs.len()), self.rng.usize(..self.workers.len()));
        let until = self.event_queue.now() + self.outage();
        match self.rng.u8(..8) {
            0 => self.crash_coordinator(hub),
            1 => self.end_worker(worker),
            2 => self.workers[worker].frozen_until = until,
            3 => self.workers[worker].cut_off_until = until,
            4 => self.disconnect(worker),
            5 => self.schedule_for_worker(worker, 0, WorkerEvent::Drain),
            6 => self.environment.0.lock().skew += self.rng.i64(1..60_000),
            _ => self.environment.0.lock().skew -= self.rng.i64(1..10_000),
        }
    }

    /// Returns a random duration: either well within a lease, or up to a few leases.
    pub(crate) fn outage(&mut self) -> Millis {
        let longest = if self.rng.bool() { 500 } else { 8000 };
        self.rng.u64(1..longest)
    }

    /// Sends a message to or from `worker`. It may be lost, duplicated or delayed.
    pub(crate) fn transmit(&mut self, worker: usize, arrival: Event) {
        if self.event_queue.now() < self.workers[worker].cut_off_until
            || self.chance(self.fault_rates.loss)
        {
            return;
        }
        if self.chance(self.fault_rates.duplication) {
            let delay = self.outage();
            self.event_queue.after(delay, arrival.clone());
        }
        let delay = if self.chance(self.fault_rates.delay) { self.outage() } else { LATENCY };
        self.event_queue.after(delay, arrival);
    }
}
