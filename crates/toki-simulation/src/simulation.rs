//! One seed, from its cast to its audit.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fastrand::Rng;
use toki_blob::Blobs;
use toki_coordinator::Hub;
use toki_ledger::{Ledger, Location, Policy};
use toki_model::{Digest, Digester};

use crate::{
    Path,
    agenda::{Agenda, Event, Millis},
    audit::Witness,
    coordinators::Connection,
    faults::{Storm, Surroundings},
    leases::Leases,
    users::Users,
    workers::Worker,
};

pub(crate) const LEASE: Duration = Duration::from_secs(3);
pub(crate) const STORM: Millis = 20_000;
const HEALING: Millis = 120_000;

/// More than this is a livelock.
const MAX_EVENTS: u32 = 100_000;

pub(crate) struct Simulation {
    pub(crate) rng: Rng,
    pub(crate) agenda: Agenda,
    pub(crate) storm: Storm,
    pub(crate) surroundings: Arc<Surroundings>,
    /// The auditor's handle, and the source of each coordinator's.
    pub(crate) ledger: Ledger,
    pub(crate) blobs: Blobs,
    /// None while that coordinator is down.
    pub(crate) hubs: Vec<Option<Arc<Hub>>>,
    pub(crate) connections: Vec<Connection>,
    pub(crate) workers: Vec<Worker>,
    pub(crate) users: Users,
    pub(crate) leases: Leases,
    pub(crate) witness: Witness,
    pub(crate) reached: BTreeSet<Path>,
}

impl Simulation {
    pub(crate) fn new(seed: u64, blobs: Blobs) -> Self {
        let mut rng = Rng::with_seed(seed);
        let surroundings = Arc::new(Surroundings::new(rng.fork()));
        let ledger =
            Ledger::open(&Location::Memory, Policy::with_lease(LEASE), surroundings.clone())
                .expect("a ledger opens in memory");
        Self {
            agenda: Agenda::default(),
            storm: Storm::draw(&mut rng),
            hubs: vec![None; rng.usize(1..=2)],
            connections: Vec::new(),
            workers: (0..rng.usize(1..=3)).map(|number| Worker::enrol(number, &ledger)).collect(),
            users: Users::default(),
            leases: Leases::default(),
            witness: Witness::default(),
            reached: BTreeSet::new(),
            rng,
            surroundings,
            ledger,
            blobs,
        }
    }

    pub(crate) fn run(mut self, traced: bool) -> (Digest, BTreeSet<Path>) {
        self.reach_if(self.hubs.len() > 1, Path::TwoCoordinators);
        (0..self.hubs.len()).for_each(|hub| self.agenda.after(0, Event::StartCoordinator(hub)));
        (0..self.workers.len()).for_each(|worker| self.agenda.after(0, Event::StartWorker(worker)));
        self.agenda.after(1000, Event::Sweep);
        self.plan_calls();
        self.plan_faults();

        let mut history = Digester::new("toki.simulation");
        for _ in 0..MAX_EVENTS {
            let (event, now) = (self.agenda.advance(), self.agenda.now());
            if traced {
                println!("{now:>6}  {event:?}");
            }
            history.field(now.to_le_bytes());
            let may_end = now > STORM && matches!(event, Event::Sweep);
            self.surroundings.set_time(now);
            self.happen(event);
            if may_end && self.is_at_rest() {
                self.audit(&mut history);
                return (history.finish(), self.reached);
            }
            assert!(now < STORM + HEALING, "work never ends: {:?}", self.ledger.active());
        }
        panic!("events never stop");
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Fault => self.strike(),
            Event::Heal => self.heal(),
            Event::Call(call) => self.call(call),
            Event::Consume => self.consume(),
            Event::StartCoordinator(hub) => self.start_coordinator(hub),
            Event::Sweep => self.sweep(),
            Event::AtCoordinator(connection, message) => self.at_coordinator(connection, message),
            Event::Closed(connection) => self.close(connection),
            Event::StartWorker(worker) => self.start_worker(worker),
            Event::AtWorker(life, event) => self.at_worker(life, event),
        }
    }

    fn is_at_rest(&self) -> bool {
        self.users.unanswered == 0
            && self.workers.iter().all(Worker::is_idle)
            && self.ledger.active().unwrap().is_empty()
    }

    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub(crate) fn reach_if(&mut self, reached: bool, path: Path) {
        self.reached.extend(reached.then_some(path));
    }
}
