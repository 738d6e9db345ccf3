//! The simulation of one seed: its set-up, its event loop and its end.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fastrand::Rng;
use toki_blob::BlobFolder;
use toki_coordinator::Hub;
use toki_ledger::{Ledger, Location, Policy};
use toki_model::{Digest, Digester};

use crate::{
    Scenario,
    audit::CommandHistory,
    coordinators::Connection,
    event_queue::{Event, EventQueue, Millis},
    faults::{FaultRates, SimulatedEnvironment},
    leases::LeaseChecker,
    users::Users,
    workers::Worker,
};

pub(crate) const LEASE: Duration = Duration::from_secs(3);
/// How long faults are injected.
pub(crate) const FAULT_PERIOD: Millis = 20_000;
/// How long after that all work must have ended.
const RECOVERY_PERIOD: Millis = 120_000;

/// The number of events beyond which a simulation counts as a livelock.
const MAX_EVENTS: u32 = 100_000;

/// The whole state of the simulation of one seed.
pub(crate) struct Simulation {
    pub(crate) rng: Rng,
    pub(crate) event_queue: EventQueue,
    pub(crate) fault_rates: FaultRates,
    pub(crate) environment: Arc<SimulatedEnvironment>,
    /// The handle through which the simulation's own checks read the ledger. Each coordinator gets
    /// another handle on the same database.
    pub(crate) ledger: Ledger,
    pub(crate) blobs: BlobFolder,
    /// Each coordinator's hub; `None` while it is down.
    pub(crate) hubs: Vec<Option<Arc<Hub>>>,
    pub(crate) connections: Vec<Connection>,
    pub(crate) workers: Vec<Worker>,
    pub(crate) users: Users,
    pub(crate) leases: LeaseChecker,
    pub(crate) commands: CommandHistory,
    /// The scenarios that have occurred so far, for the coverage report.
    pub(crate) scenarios: BTreeSet<Scenario>,
}

impl Simulation {
    pub(crate) fn new(seed: u64, blobs: BlobFolder) -> Self {
        let mut rng = Rng::with_seed(seed);
        let environment = Arc::new(SimulatedEnvironment::new(rng.fork()));
        let ledger =
            Ledger::open(&Location::Memory, Policy::with_lease(LEASE), environment.clone())
                .expect("a ledger opens in memory");
        Self {
            event_queue: EventQueue::default(),
            fault_rates: FaultRates::draw(&mut rng),
            hubs: vec![None; rng.usize(1..=2)],
            connections: Vec::new(),
            workers: (0..rng.usize(1..=3)).map(|number| Worker::enrol(number, &ledger)).collect(),
            users: Users::default(),
            leases: LeaseChecker::default(),
            commands: CommandHistory::default(),
            scenarios: BTreeSet::new(),
            rng,
            environment,
            ledger,
            blobs,
        }
    }

    /// Handles events until all work has ended, then compares the ledger with what really happened.
    /// Returns a digest of what happened, and the scenarios that occurred.
    pub(crate) fn run(mut self, traced: bool) -> (Digest, BTreeSet<Scenario>) {
        self.record_scenario_if(self.hubs.len() > 1, Scenario::TwoCoordinators);
        for hub in 0..self.hubs.len() {
            self.event_queue.after(0, Event::StartCoordinator(hub));
        }
        for worker in 0..self.workers.len() {
            self.event_queue.after(0, Event::StartWorker(worker));
        }
        self.event_queue.after(1000, Event::Sweep);
        self.plan_calls();
        self.plan_faults();

        let mut history = Digester::new("toki.simulation");
        for _ in 0..MAX_EVENTS {
            let (event, now) = (self.event_queue.advance(), self.event_queue.now());
            if traced {
                println!("{now:>6}  {event:?}");
            }
            history.field(now.to_le_bytes());
            let may_end = now > FAULT_PERIOD && matches!(event, Event::Sweep);
            self.environment.set_time(now);
            self.handle_event(event);
            if may_end && self.is_idle() {
                self.audit(&mut history);
                return (history.finish(), self.scenarios);
            }
            assert!(
                now < FAULT_PERIOD + RECOVERY_PERIOD,
                "work never ends: {:?}",
                self.ledger.active()
            );
        }
        panic!("events never stop");
    }

    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Fault => self.inject_fault(),
            Event::Heal => self.heal(),
            Event::Call(call) => self.call(call),
            Event::Consume => self.consume(),
            Event::StartCoordinator(hub) => self.start_coordinator(hub),
            Event::Sweep => self.sweep(),
            Event::AtCoordinator(connection, message) => self.at_coordinator(connection, message),
            Event::Closed(connection) => self.close(connection),
            Event::StartWorker(worker) => self.start_worker(worker),
            Event::AtWorker(incarnation, event) => self.at_worker(incarnation, event),
        }
    }

    fn is_idle(&self) -> bool {
        self.users.unanswered == 0
            && self.workers.iter().all(Worker::is_idle)
            && self.ledger.active().unwrap().is_empty()
    }

    /// Returns `true` with this probability.
    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// Records that `scenario` has occurred, if `condition` holds.
    pub(crate) fn record_scenario_if(&mut self, condition: bool, scenario: Scenario) {
        if condition {
            self.scenarios.insert(scenario);
        }
    }
}
