//! Simulates a worker's process, disk and commands around the production [`StateMachine`].

use std::{cell::RefCell, rc::Rc, sync::Arc};

use toki_ledger::Ledger;
use toki_model::{
    AttemptId, Digest, Execution, Exit, Fence, FullProfile, Identity, Outcome, Problem, ProcessId,
    Result, Role, Secret, WorkerProfile,
};
use toki_wire::{Hello, Protocols, ToCoordinator, ToWorker};
use toki_worker::{Effect, Input, Journal, JournalEntry, StateMachine};

use crate::{
    Scenario,
    event_queue::{ConnectionId, Event, Incarnation, Millis, WorkerEvent},
    faults::LATENCY,
    simulation::Simulation,
};

const TICK: Millis = 1000;

/// How long a connection may be silent before the worker drops it.
const SILENCE_LIMIT: Millis = 5000;

/// A simulated worker's machine: the state that outlives its process.
pub(crate) struct Worker {
    pub(crate) token: Secret,
    pub(crate) frozen_until: Millis,
    pub(crate) cut_off_until: Millis,
    incarnation: Incarnation,
    journal: MemoryJournal,
    /// The log of the current attempt.
    spool: Vec<u8>,
    process: Option<Process>,
}

/// The state that a worker loses in a crash.
struct Process {
    machine: StateMachine<MemoryJournal>,
    connection: Option<ConnectionId>,
    has_session: bool,
    heard_at: Millis,
    /// The fence that the log is sent under, and the number of bytes sent.
    log_upload: Option<(Fence, usize)>,
    run: Option<SimulatedCommand>,
    has_attempt: bool,
}

/// The simulated command of the current attempt.
struct SimulatedCommand {
    /// The number of its next step. A step scheduled under another number is ignored.
    next: u64,
    attempt: AttemptId,
    is_spawned: bool,
}

/// A step in the life of a simulated command.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Prepared,
    Prints,
    Finishes,
    Ends(Outcome),
}

/// The worker's journal, in memory that survives a simulated crash.
#[derive(Clone, Default)]
struct MemoryJournal(Rc<RefCell<JournalState>>);

#[derive(Default)]
struct JournalState {
    entry: Option<JournalEntry>,
    /// Whether the entry was cleared. Clearing is not durable, so a crash may bring the entry back.
    is_cleared: bool,
}

impl Journal for MemoryJournal {
    fn record_intent(&mut self, grant: &Fence) -> Result<()> {
        let entry = Some(JournalEntry { grant: grant.clone(), outcome: None });
        self.0.replace(JournalState { entry, is_cleared: false });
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
            incarnation: Incarnation { worker, number: 0 },
            journal: MemoryJournal::default(),
            spool: Vec::new(),
            process: None,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.has_session && !process.has_attempt)
    }

    fn hello(&self) -> Hello {
        let mut profile = FullProfile::from(WorkerProfile {
            repositories: ["shop".parse().unwrap()].into(),
            ..WorkerProfile::example()
        });
        profile.details.protocol = Some(Protocols::OURS.max);
        let holder = ProcessId::from_bits(
            (self.incarnation.worker as u128) << 32 | u128::from(self.incarnation.number),
        );
        Hello { protocols: Protocols::OURS, number: 1, holder, seat: Digest::of(b"seat"), profile }
    }
}

impl Simulation {
    pub(crate) fn start_worker(&mut self, worker: usize) {
        let journal = self.workers[worker].journal.clone();
        let mut written = journal.0.take();
        let found = written.entry.take().filter(|_| !written.is_cleared || self.rng.bool());
        journal.0.replace(JournalState { entry: found.clone(), is_cleared: false });
        self.scenarios.extend(found.as_ref().map(|entry| match entry.outcome {
            None => Scenario::RestartedWithIntent,
            Some(_) => Scenario::RestartedWithOutcome,
        }));
        let has_attempt = found.is_some();
        let (machine, effects) = StateMachine::start(journal, found);
        self.workers[worker].process = Some(Process {
            machine,
            connection: None,
            has_session: false,
            heard_at: 0,
            log_upload: None,
            run: None,
            has_attempt,
        });
        self.schedule_for_worker(worker, 0, WorkerEvent::Tick);
        for effect in effects {
            self.perform(worker, effect);
        }
    }

    /// Ends the worker's process and its command, and schedules a restart.
    pub(crate) fn end_worker(&mut self, worker: usize) {
        let Some(process) = self.workers[worker].process.take() else { return };
        self.workers[worker].incarnation.number += 1;
        let (noticed, downtime) = (LATENCY + self.outage(), self.outage());
        if let Some(id) = process.connection {
            self.event_queue.after(noticed, Event::Closed(id));
        }
        self.event_queue.after(downtime, Event::StartWorker(worker));
    }

    /// Drops the worker's connection. The coordinator notices some time later.
    pub(crate) fn disconnect(&mut self, worker: usize) {
        let Some(process) = &mut self.workers[worker].process else { return };
        let Some(id) = process.connection.take() else { return };
        (process.has_session, process.log_upload) = (false, None);
        let noticed = self.outage();
        self.event_queue.after(noticed, Event::Closed(id));
        self.handle_input(worker, Input::Disconnected);
    }

    /// Schedules an event for the worker's current process.
    pub(crate) fn schedule_for_worker(&mut self, worker: usize, delay: Millis, event: WorkerEvent) {
        self.event_queue.after(delay, Event::AtWorker(self.workers[worker].incarnation, event));
    }

    pub(crate) fn at_worker(&mut self, incarnation: Incarnation, event: WorkerEvent) {
        let (worker, now) = (incarnation.worker, self.event_queue.now());
        let Worker { incarnation: current, frozen_until, process, .. } = &mut self.workers[worker];
        let Some(process) = process.as_mut().filter(|_| *current == incarnation) else { return };
        if now < *frozen_until {
            return self
                .event_queue
                .after(*frozen_until - now, Event::AtWorker(incarnation, event));
        }
        match event {
            WorkerEvent::Tick => self.tick(worker),
            WorkerEvent::Message(id, message) if process.connection == Some(id) => {
                process.heard_at = now;
                match (message, process.has_session) {
                    (ToWorker::Welcome { .. }, false) => {
                        process.has_session = true;
                        self.handle_input(worker, Input::Connected);
                    }
                    (message, true) => self.handle_input(worker, Input::Message(message)),
                    (_, false) => {}
                }
            }
            WorkerEvent::Closed(id) if process.connection == Some(id) => self.disconnect(worker),
            WorkerEvent::CleanedUp => self.handle_input(worker, Input::CleanedUp),
            WorkerEvent::Command(number, step) => {
                if process.run.as_ref().is_some_and(|run| run.next == number) {
                    self.step(worker, step);
                }
            }
            WorkerEvent::Drain => self.handle_input(worker, Input::Drain),
            WorkerEvent::Message(..) | WorkerEvent::Closed(_) => {}
        }
    }

    fn process(&mut self, worker: usize) -> &mut Process {
        self.workers[worker].process.as_mut().expect("only a live process acts")
    }

    fn tick(&mut self, worker: usize) {
        let now = self.event_queue.now();
        self.schedule_for_worker(worker, TICK, WorkerEvent::Tick);
        let process = self.process(worker);
        if now > process.heard_at + if process.has_session { SILENCE_LIMIT } else { TICK } {
            self.disconnect(worker);
        }
        if self.process(worker).connection.is_none() {
            let connection = self.connect(self.workers[worker].incarnation);
            let process = self.process(worker);
            (process.connection, process.heard_at) = (connection, now);
            self.send_to_coordinator(
                worker,
                ToCoordinator::Hello(Box::new(self.workers[worker].hello())),
            );
        }
        self.handle_input(worker, Input::Tick);
    }

    /// Passes an input to the state machine and performs its effects, unless the process dies
    /// first.
    fn handle_input(&mut self, worker: usize, input: Input) {
        let is_fatal = matches!(input, Input::Prepared(_) | Input::Ended(_))
            && self.chance(self.fault_rates.crash);
        let effects = self.process(worker).machine.handle(input);
        if is_fatal {
            return self.end_worker(worker);
        }
        for effect in effects {
            self.perform(worker, effect);
        }
    }

    fn perform(&mut self, worker: usize, effect: Effect) {
        match effect {
            Effect::Send(message) => self.send_to_coordinator(worker, message),
            Effect::Offer => {
                self.send_to_coordinator(worker, ToCoordinator::Ready { warm: Vec::new() })
            }
            Effect::Stream { fence, offset } => {
                self.process(worker).log_upload = Some((fence, offset as usize));
                self.send_log(worker);
            }
            Effect::Report(outcome) => {
                let Some((fence, _)) = self.process(worker).log_upload.clone() else { return };
                let (outcome, log_length) =
                    (Arc::unwrap_or_clone(outcome), self.workers[worker].spool.len() as u64);
                self.send_to_coordinator(
                    worker,
                    ToCoordinator::Report { fence, outcome, log_length },
                );
            }
            Effect::Prepare(assignment) => {
                self.workers[worker].spool.clear();
                let (process, attempt) = (self.process(worker), assignment.grant.attempt);
                process.has_attempt = true;
                process.run = Some(SimulatedCommand { next: 0, attempt, is_spawned: false });
                let fails =
                    Step::Ends(Outcome::Failed(Problem::internal("the source is unreadable")));
                let step = if self.chance(4) { fails } else { Step::Prepared };
                self.schedule_step(worker, 800, step);
            }
            Effect::Spawn => {
                let run = self.process(worker).run.as_mut().expect("only what is prepared spawns");
                run.is_spawned = true;
                let attempt = run.attempt.clone();
                self.commands.spawned(attempt);
                self.schedule_step(worker, 100, Step::Prints);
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
                self.schedule_step(worker, 300, step);
            }
            Effect::CleanUp => {
                let process = self.process(worker);
                (process.has_attempt, process.log_upload) = (false, None);
                let delay = self.rng.u64(..100);
                self.schedule_for_worker(worker, delay, WorkerEvent::CleanedUp);
            }
            Effect::Exit => self.end_worker(worker),
        }
    }

    /// Schedules `step` as the command's next, replacing any other.
    fn schedule_step(&mut self, worker: usize, within: Millis, step: Step) {
        let (number, delay) = (self.rng.u64(..), self.rng.u64(..within));
        self.process(worker).run.as_mut().expect("there is a current attempt").next = number;
        self.schedule_for_worker(worker, delay, WorkerEvent::Command(number, step));
    }

    fn step(&mut self, worker: usize, step: Step) {
        let attempt =
            self.process(worker).run.as_ref().expect("it has a next step").attempt.clone();
        let outcome = match step {
            Step::Prepared => {
                return self.handle_input(worker, Input::Prepared(toolchain_digest()));
            }
            Step::Prints => {
                let printed = self.rng.u32(..).to_le_bytes();
                self.commands.printed(&attempt, &printed);
                self.workers[worker].spool.extend(printed);
                self.send_log(worker);
                let next = if self.chance(35) { Step::Finishes } else { Step::Prints };
                return self.schedule_step(worker, 1500, next);
            }
            Step::Finishes => {
                let mark = self.rng.u32(..).into();
                self.commands.finished(&attempt, mark);
                let exit = Exit::exited(self.chance(15).into());
                Outcome::Finished(Box::new(Execution {
                    prepare_ms: mark,
                    exit,
                    ..Execution::example()
                }))
            }
            Step::Ends(outcome) => outcome,
        };
        self.process(worker).run = None;
        self.handle_input(worker, Input::Ended(outcome));
    }

    fn send_log(&mut self, worker: usize) {
        let Worker { spool, process, .. } = &mut self.workers[worker];
        if let Some(Process { log_upload: Some((fence, sent)), .. }) = process
            && *sent < spool.len()
        {
            let (fence, offset, bytes) = (fence.clone(), *sent as u64, spool[*sent..].to_vec());
            *sent = spool.len();
            self.send_to_coordinator(worker, ToCoordinator::Log { fence, offset, bytes });
        }
    }

    fn send_to_coordinator(&mut self, worker: usize, message: ToCoordinator) {
        if let Some(id) = self.process(worker).connection {
            self.transmit(worker, Event::AtCoordinator(id, message));
        }
    }
}

/// Returns the digest of every worker's toolchain.
fn toolchain_digest() -> Digest {
    Digest::of(b"tools")
}
