//! Stands in for a worker's process, disk and commands, around the production [`StateMachine`].

use std::{cell::RefCell, rc::Rc, sync::Arc};

use toki_ledger::Ledger;
use toki_model::{
    AttemptId, Digest, Execution, Fence, Identity, Outcome, Problem, ProcessId, Result, Role,
    Secret, WorkerProfile,
};
use toki_wire::{Hello, Protocols, ToCoordinator, ToWorker};
use toki_worker::{Effect, Entry, Input, Journal, StateMachine};

use crate::{
    Path,
    agenda::{ConnectionId, Event, Life, Millis, WorkerEvent},
    faults::LATENCY,
    simulation::Simulation,
};

const TICK: Millis = 1000;

/// A connection that has been silent for so long is given up.
const PATIENCE: Millis = 5000;

pub(crate) struct Worker {
    pub(crate) token: Secret,
    pub(crate) frozen_until: Millis,
    pub(crate) cut_off_until: Millis,
    life: Life,
    journal: Disk,
    /// The log of the attempt in hand, which outlives the process.
    spool: Vec<u8>,
    process: Option<Process>,
}

struct Process {
    machine: StateMachine<Disk>,
    connection: Option<ConnectionId>,
    is_welcome: bool,
    heard_at: Millis,
    /// The fence that the log goes out under, and how much of it has.
    courier: Option<(Fence, usize)>,
    run: Option<Run>,
    has_attempt: bool,
}

struct Run {
    /// The step that it takes next. Any other that was planned for it has been overtaken.
    next: u64,
    attempt: AttemptId,
    is_spawned: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Prepared,
    Prints,
    Finishes,
    Ends(Outcome),
}

#[derive(Clone, Default)]
struct Disk(Rc<RefCell<Written>>);

#[derive(Default)]
struct Written {
    entry: Option<Entry>,
    /// Clearing is not durable, so a crash may bring the entry back.
    is_cleared: bool,
}

impl Journal for Disk {
    fn intend(&mut self, grant: &Fence) -> Result<()> {
        let entry = Some(Entry { grant: grant.clone(), outcome: None });
        self.0.replace(Written { entry, is_cleared: false });
        Ok(())
    }

    fn record(&mut self, grant: &Fence, outcome: &Outcome) -> Result<()> {
        if let Some(entry) =
            self.0.borrow_mut().entry.as_mut().filter(|entry| entry.grant == *grant)
        {
            entry.outcome = Some(outcome.clone());
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.0.borrow_mut().is_cleared = true;
    }
}

impl Worker {
    pub(crate) fn enrol(worker: usize, ledger: &Ledger) -> Self {
        let name = format!("worker{worker}");
        let token = Secret::presented(&name);
        ledger
            .enrol(&token, &Identity { subject: name.parse().unwrap(), role: Role::Worker })
            .unwrap();
        Self {
            token,
            frozen_until: 0,
            cut_off_until: 0,
            life: Life { worker, number: 0 },
            journal: Disk::default(),
            spool: Vec::new(),
            process: None,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.is_welcome && !process.has_attempt)
    }

    fn hello(&self) -> Hello {
        let profile = WorkerProfile {
            repositories: ["shop".parse().unwrap()].into(),
            ..WorkerProfile::example()
        };
        let holder =
            ProcessId::from_bits((self.life.worker as u128) << 32 | u128::from(self.life.number));
        Hello { protocols: Protocols::OURS, number: 1, holder, seat: Digest::of(b"seat"), profile }
    }
}

impl Simulation {
    pub(crate) fn start_worker(&mut self, worker: usize) {
        let journal = self.workers[worker].journal.clone();
        let mut written = journal.0.take();
        let found = written.entry.take().filter(|_| !written.is_cleared || self.rng.bool());
        journal.0.replace(Written { entry: found.clone(), is_cleared: false });
        self.reached.extend(found.as_ref().map(|entry| match entry.outcome {
            None => Path::RestartedWithIntent,
            Some(_) => Path::RestartedWithOutcome,
        }));
        let has_attempt = found.is_some();
        let (machine, effects) = StateMachine::start(journal, found);
        self.workers[worker].process = Some(Process {
            machine,
            connection: None,
            is_welcome: false,
            heard_at: 0,
            courier: None,
            run: None,
            has_attempt,
        });
        self.tell(worker, 0, WorkerEvent::Tick);
        effects.into_iter().for_each(|effect| self.carry_out(worker, effect));
    }

    /// Its command dies with it, and it is started again some time later.
    pub(crate) fn end_worker(&mut self, worker: usize) {
        let Some(process) = self.workers[worker].process.take() else { return };
        self.workers[worker].life.number += 1;
        let (noticed, downtime) = (LATENCY + self.outage(), self.outage());
        process.connection.into_iter().for_each(|id| self.agenda.after(noticed, Event::Closed(id)));
        self.agenda.after(downtime, Event::StartWorker(worker));
    }

    pub(crate) fn hang_up(&mut self, worker: usize) {
        let Some(process) = &mut self.workers[worker].process else { return };
        let Some(id) = process.connection.take() else { return };
        (process.is_welcome, process.courier) = (false, None);
        let noticed = self.outage();
        self.agenda.after(noticed, Event::Closed(id));
        self.feed(worker, Input::Disconnected);
    }

    pub(crate) fn tell(&mut self, worker: usize, delay: Millis, event: WorkerEvent) {
        self.agenda.after(delay, Event::AtWorker(self.workers[worker].life, event));
    }

    pub(crate) fn at_worker(&mut self, life: Life, event: WorkerEvent) {
        let (worker, now) = (life.worker, self.agenda.now());
        let Worker { life: current, frozen_until, process, .. } = &mut self.workers[worker];
        let Some(process) = process.as_mut().filter(|_| *current == life) else { return };
        if now < *frozen_until {
            return self.agenda.after(*frozen_until - now, Event::AtWorker(life, event));
        }
        match event {
            WorkerEvent::Tick => self.tick(worker),
            WorkerEvent::Message(id, message) if process.connection == Some(id) => {
                process.heard_at = now;
                match (message, process.is_welcome) {
                    (ToWorker::Welcome { .. }, false) => {
                        process.is_welcome = true;
                        self.feed(worker, Input::Connected);
                    }
                    (message, true) => self.feed(worker, Input::Message(message)),
                    (_, false) => {}
                }
            }
            WorkerEvent::Closed(id) if process.connection == Some(id) => self.hang_up(worker),
            WorkerEvent::Rested => self.feed(worker, Input::Rested),
            WorkerEvent::Run(number, step) => {
                if process.run.as_ref().is_some_and(|run| run.next == number) {
                    self.step(worker, step);
                }
            }
            WorkerEvent::Drain => self.feed(worker, Input::Drain),
            WorkerEvent::Message(..) | WorkerEvent::Closed(_) => {}
        }
    }

    fn process(&mut self, worker: usize) -> &mut Process {
        self.workers[worker].process.as_mut().expect("only a live process acts")
    }

    fn tick(&mut self, worker: usize) {
        let now = self.agenda.now();
        self.tell(worker, TICK, WorkerEvent::Tick);
        let process = self.process(worker);
        if now > process.heard_at + if process.is_welcome { PATIENCE } else { TICK } {
            self.hang_up(worker);
        }
        if self.process(worker).connection.is_none() {
            let connection = self.dial(self.workers[worker].life);
            let process = self.process(worker);
            (process.connection, process.heard_at) = (connection, now);
            self.say(worker, ToCoordinator::Hello(self.workers[worker].hello()));
        }
        self.feed(worker, Input::Tick);
    }

    fn feed(&mut self, worker: usize, input: Input) {
        let is_fatal = matches!(input, Input::Prepared(_) | Input::Ended(_))
            && self.chance(self.storm.sudden_death);
        let effects = self.process(worker).machine.handle(input);
        if is_fatal {
            return self.end_worker(worker);
        }
        effects.into_iter().for_each(|effect| self.carry_out(worker, effect));
    }

    fn carry_out(&mut self, worker: usize, effect: Effect) {
        match effect {
            Effect::Send(message) => self.say(worker, message),
            Effect::Offer => self.say(worker, ToCoordinator::Ready { warm: Vec::new() }),
            Effect::Stream { fence, offset } => {
                self.process(worker).courier = Some((fence, offset as usize));
                self.send_log(worker);
            }
            Effect::Report(outcome) => {
                let Some((fence, _)) = self.process(worker).courier.clone() else { return };
                let (outcome, log_length) =
                    (Arc::unwrap_or_clone(outcome), self.workers[worker].spool.len() as u64);
                self.say(worker, ToCoordinator::Report { fence, outcome, log_length });
            }
            Effect::Prepare(assignment) => {
                self.workers[worker].spool.clear();
                let (process, attempt) = (self.process(worker), assignment.grant.attempt);
                process.has_attempt = true;
                process.run = Some(Run { next: 0, attempt, is_spawned: false });
                let fails =
                    Step::Ends(Outcome::Failed(Problem::internal("the source is unreadable")));
                let step = if self.chance(4) { fails } else { Step::Prepared };
                self.plan(worker, 800, step);
            }
            Effect::Spawn => {
                let run = self.process(worker).run.as_mut().expect("only what is prepared spawns");
                run.is_spawned = true;
                let attempt = run.attempt.clone();
                self.witness.spawned(attempt);
                self.plan(worker, 100, Step::Prints);
            }
            Effect::Kill(outcome) => {
                // A command may end by itself just before the signal arrives.
                let is_spawned =
                    self.process(worker).run.as_ref().is_some_and(|run| run.is_spawned);
                let step = if is_spawned && self.chance(20) {
                    Step::Finishes
                } else {
                    Step::Ends(outcome)
                };
                self.plan(worker, 300, step);
            }
            Effect::Rest => {
                let process = self.process(worker);
                (process.has_attempt, process.courier) = (false, None);
                let delay = self.rng.u64(..100);
                self.tell(worker, delay, WorkerEvent::Rested);
            }
            Effect::Exit => self.end_worker(worker),
        }
    }

    /// Makes `step` the run's next, in place of any other.
    fn plan(&mut self, worker: usize, within: Millis, step: Step) {
        let (number, delay) = (self.rng.u64(..), self.rng.u64(..within));
        self.process(worker).run.as_mut().expect("an attempt is in hand").next = number;
        self.tell(worker, delay, WorkerEvent::Run(number, step));
    }

    fn step(&mut self, worker: usize, step: Step) {
        let attempt =
            self.process(worker).run.as_ref().expect("it has a next step").attempt.clone();
        let outcome = match step {
            Step::Prepared => return self.feed(worker, Input::Prepared(tools())),
            Step::Prints => {
                let printed = self.rng.u32(..).to_le_bytes();
                self.witness.printed(&attempt, &printed);
                self.workers[worker].spool.extend(printed);
                self.send_log(worker);
                let next = if self.chance(35) { Step::Finishes } else { Step::Prints };
                return self.plan(worker, 1500, next);
            }
            Step::Finishes => {
                let mark = self.rng.u32(..).into();
                self.witness.finished(&attempt, mark);
                Outcome::Finished(Box::new(Execution { prepare_ms: mark, ..Execution::example() }))
            }
            Step::Ends(outcome) => outcome,
        };
        self.process(worker).run = None;
        self.feed(worker, Input::Ended(outcome));
    }

    fn send_log(&mut self, worker: usize) {
        let Worker { spool, process, .. } = &mut self.workers[worker];
        if let Some(Process { courier: Some((fence, sent)), .. }) = process
            && *sent < spool.len()
        {
            let (fence, offset, bytes) = (fence.clone(), *sent as u64, spool[*sent..].to_vec());
            *sent = spool.len();
            self.say(worker, ToCoordinator::Log { fence, offset, bytes });
        }
    }

    fn say(&mut self, worker: usize, message: ToCoordinator) {
        if let Some(id) = self.process(worker).connection {
            self.transmit(worker, Event::AtCoordinator(id, message));
        }
    }
}

/// The digest of every worker's toolchain.
fn tools() -> Digest {
    Digest::of(b"tools")
}
