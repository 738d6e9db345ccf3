//! What a worker does next, as a function of what has happened to it.
//!
//! The order that makes "never began" provable is here: journal the intent, have `begin` committed,
//! and only then spawn. The outcome is journalled before it is reported, and kept until it is settled.

use std::sync::Arc;

use toki_model::{AttemptId, Digest, Fence, Outcome};
use toki_wire::{Assignment, ToCoordinator, ToWorker};

use crate::{Entry, Journal};

#[derive(Debug)]
pub enum Input {
    /// A coordinator has welcomed the worker.
    Connected,
    Disconnected,
    Message(ToWorker),
    /// A third of a lease has passed.
    Tick,
    /// Answers [`Effect::Rest`].
    Rested,
    /// The command is ready to spawn, with the toolchain of this digest.
    Prepared(Digest),
    /// Answers [`Effect::Prepare`] in the end, whatever came between. No process is left.
    Ended(Outcome),
    /// Finish the attempt in hand, then leave.
    Drain,
}

#[derive(Debug)]
pub enum Effect {
    Send(ToCoordinator),
    /// Say that the worker is ready, with the workspaces as they now are: others share them.
    Offer,
    /// Send the log under this lease, from this offset, and go on as it grows.
    Stream {
        fence: Fence,
        offset: u64,
    },
    /// Send the report, behind the log.
    Report(Arc<Outcome>),
    Prepare(Box<Assignment>),
    Spawn,
    /// Kill the command, or give up preparing it, and end with this outcome.
    Kill(Outcome),
    /// Tidy up, and wait until there is room for another run.
    Rest,
    Exit,
}

pub struct StateMachine<J> {
    journal: J,
    state: State,
    connected: bool,
    draining: bool,
    /// Counts this process's `begin`s, so that a late answer to one cannot start another.
    serial: u64,
    effects: Vec<Effect>,
}

enum State {
    Resting,
    Idle,
    Busy(Job),
}

struct Job {
    grant: Fence,
    /// The lease that this connection is known to hold.
    lease: Option<Fence>,
    stage: Stage,
    journalled: bool,
    /// The coordinator wants nothing more.
    settled: bool,
}

enum Stage {
    Preparing,
    Beginning { toolchain: Digest },
    Running,
    Stopping,
    Ended(Arc<Outcome>),
}

impl<J: Journal> StateMachine<J> {
    /// A restarted worker only reports what its journal holds. It never runs that again.
    pub fn start(journal: J, found: Option<Entry>) -> (Self, Vec<Effect>) {
        let (state, effects) = match found {
            None => (State::Resting, vec![Effect::Rest]),
            Some(Entry { grant, outcome }) => {
                let stage = Stage::Ended(Arc::new(outcome.unwrap_or(Outcome::Unknown)));
                (
                    State::Busy(Job {
                        grant,
                        lease: None,
                        stage,
                        journalled: true,
                        settled: false,
                    }),
                    Vec::new(),
                )
            }
        };
        (
            Self {
                journal,
                state,
                connected: false,
                draining: false,
                serial: 0,
                effects: Vec::new(),
            },
            effects,
        )
    }

    pub fn handle(&mut self, input: Input) -> Vec<Effect> {
        match input {
            Input::Connected => {
                self.connected = true;
                self.speak();
            }
            Input::Disconnected => {
                self.connected = false;
                if let State::Busy(job) = &mut self.state {
                    job.lease = None;
                }
            }
            Input::Message(message) => self.hear(message),
            Input::Tick => self.tick(),
            Input::Rested if matches!(self.state, State::Resting) => {
                self.state = State::Idle;
                self.speak();
            }
            Input::Rested => {}
            Input::Prepared(toolchain) => self.prepared(toolchain),
            Input::Ended(outcome) => self.ended(outcome),
            Input::Drain => {
                self.draining = true;
                if !matches!(self.state, State::Busy(_)) {
                    self.leave();
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// Says where the worker stands, if that calls for an answer. It is always safe to repeat.
    fn speak(&mut self) {
        let effect = match &self.state {
            _ if !self.connected => return,
            State::Resting | State::Busy(Job { settled: true, .. }) => return,
            State::Idle => Effect::Offer,
            State::Busy(Job { grant, lease: None, .. }) => {
                Effect::Send(ToCoordinator::Confirm { grant: grant.clone() })
            }
            State::Busy(Job { lease: Some(fence), stage, .. }) => match stage {
                &Stage::Beginning { toolchain } => Effect::Send(ToCoordinator::Begin {
                    fence: fence.clone(),
                    serial: self.serial,
                    toolchain,
                }),
                Stage::Ended(outcome) => Effect::Report(Arc::clone(outcome)),
                Stage::Preparing | Stage::Running | Stage::Stopping => return,
            },
        };
        self.effects.push(effect);
    }

    fn tick(&mut self) {
        let job = if let State::Busy(job) = &self.state { Some(job) } else { None };
        if self.connected {
            let fence = job.and_then(|job| job.lease.clone());
            self.effects.push(Effect::Send(ToCoordinator::Renew { fence }));
            return self.speak();
        }
        // With nobody to tell, a draining worker waits only for a command that is running.
        match job.filter(|_| self.draining).map(|job| &job.stage) {
            Some(Stage::Preparing | Stage::Beginning { .. }) => self.stop(),
            Some(Stage::Ended(_)) => self.leave(),
            Some(Stage::Running | Stage::Stopping) | None => {}
        }
    }

    fn hear(&mut self, message: ToWorker) {
        let State::Busy(job) = &mut self.state else {
            if let (ToWorker::Assign(assignment), State::Idle) = (message, &self.state) {
                self.take(assignment);
            }
            return;
        };
        let is_ours = |attempt: &AttemptId| *attempt == job.grant.attempt && !job.settled;
        match message {
            ToWorker::Begun { serial }
                if serial == self.serial && matches!(job.stage, Stage::Beginning { .. }) =>
            {
                job.stage = Stage::Running;
                self.effects.push(Effect::Spawn);
            }
            ToWorker::Holds { fence, log_offset } if is_ours(&fence.attempt) => {
                job.lease = Some(fence.clone());
                self.effects.push(Effect::Stream { fence, offset: log_offset });
                self.speak();
            }
            ToWorker::Void { fence } if job.lease.as_ref() == Some(&fence) => {
                job.lease = None;
                self.speak();
            }
            ToWorker::Stop { attempt } if is_ours(&attempt) => self.stop(),
            ToWorker::Settled { attempt } if is_ours(&attempt) => {
                (job.settled, job.lease) = (true, None);
                if matches!(job.stage, Stage::Ended(_)) { self.put_away() } else { self.stop() }
            }
            _ => {}
        }
    }

    fn take(&mut self, assignment: Box<Assignment>) {
        let grant = assignment.grant.clone();
        self.effects.push(Effect::Prepare(assignment));
        self.effects.push(Effect::Stream { fence: grant.clone(), offset: 0 });
        let lease = Some(grant.clone());
        self.state = State::Busy(Job {
            grant,
            lease,
            stage: Stage::Preparing,
            journalled: false,
            settled: false,
        });
    }

    fn prepared(&mut self, toolchain: Digest) {
        let State::Busy(job @ Job { stage: Stage::Preparing, .. }) = &mut self.state else {
            return;
        };
        if let Err(problem) = self.journal.intend(&job.grant) {
            self.effects.push(Effect::Kill(Outcome::Failed(problem)));
            job.stage = Stage::Stopping;
            return;
        }
        (job.stage, job.journalled) = (Stage::Beginning { toolchain }, true);
        tracing::debug!(step = "intended", attempt = %job.grant.attempt);
        self.serial += 1;
        self.speak();
    }

    fn ended(&mut self, outcome: Outcome) {
        let State::Busy(job) = &mut self.state else { return };
        if job.settled {
            return self.put_away();
        }
        tracing::debug!(step = "ended", attempt = %job.grant.attempt);
        if job.journalled
            && let Err(problem) = self.journal.record(&job.grant, &outcome)
        {
            // The outcome is no less true for that, and is lost only if this process dies too.
            tracing::warn!("{problem}");
        }
        tracing::debug!(step = "recorded", attempt = %job.grant.attempt);
        job.stage = Stage::Ended(Arc::new(outcome));
        self.speak();
    }

    fn stop(&mut self) {
        if let State::Busy(job) = &mut self.state
            && !matches!(job.stage, Stage::Stopping | Stage::Ended(_))
        {
            job.stage = Stage::Stopping;
            self.effects.push(Effect::Kill(Outcome::Stopped));
        }
    }

    fn put_away(&mut self) {
        tracing::debug!(step = "settled");
        self.journal.clear();
        self.state = State::Resting;
        if self.draining { self.leave() } else { self.effects.push(Effect::Rest) }
    }

    fn leave(&mut self) {
        self.state = State::Resting;
        if self.connected {
            self.effects.push(Effect::Send(ToCoordinator::Goodbye));
        }
        self.effects.push(Effect::Exit);
    }
}
