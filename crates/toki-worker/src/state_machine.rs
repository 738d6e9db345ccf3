//! The state machine of a slot: it turns inputs into effects, and does no I/O but the journal's.
//!
//! The order that makes "never began" provable is here: journal the intent, have `begin` committed,
//! and only then spawn. The outcome is journalled before it is reported, and kept until it is
//! settled.

use std::sync::Arc;

use toki_model::{AttemptId, Digest, Fence, Outcome};
use toki_wire::{Assignment, ToCoordinator, ToWorker};

use crate::{Journal, JournalEntry};

/// An event that the [`StateMachine`] reacts to.
#[derive(Debug)]
pub enum Input {
    /// A coordinator has accepted the connection.
    Connected,
    /// The connection has closed, or could not be made.
    Disconnected,
    /// A message has arrived from the coordinator.
    Message(ToWorker),
    /// A timer has fired: every third of a lease while connected, and otherwise every second.
    Tick,
    /// [`Effect::CleanUp`] has finished, so there is room for another run.
    CleanedUp,
    /// The command is ready to spawn, with the toolchain of this digest.
    Prepared(Digest),
    /// The attempt has ended, and none of its processes is left. Exactly one follows each
    /// [`Effect::Prepare`].
    Ended(Outcome),
    /// The worker is to finish its current attempt, and then exit.
    Drain,
}

/// An action that the [`StateMachine`] asks its driver to perform.
#[derive(Debug)]
pub enum Effect {
    /// Send this message to the coordinator, ahead of any queued log data.
    Send(ToCoordinator),
    /// Tell the coordinator that the slot is ready, and list the warm workspaces. The driver reads
    /// that list when it sends it, because other slots change it.
    Offer,
    /// Upload the log, and keep uploading as it grows.
    Stream {
        /// The lease under which to send it.
        fence: Fence,
        /// The first byte that the coordinator lacks.
        offset: u64,
    },
    /// Report this outcome, once the whole log has been sent.
    Report(Arc<Outcome>),
    /// Fetch the source and prepare the command, without starting it.
    Prepare(Box<Assignment>),
    /// Start the prepared command.
    Spawn,
    /// Kill the command, or give up preparing it, and end with this outcome.
    Kill(Outcome),
    /// Clean up after the last attempt, and wait until the machine is fit for another.
    CleanUp,
    /// Stop the slot.
    Exit,
}

/// The protocol state of one slot, over the journal `J`.
pub struct StateMachine<J> {
    journal: J,
    state: SlotState,
    connected: bool,
    draining: bool,
    /// The number of the latest `begin`, so that a late answer to an earlier one starts nothing.
    serial: u64,
    effects: Vec<Effect>,
}

/// What the slot is doing.
enum SlotState {
    CleaningUp,
    Idle,
    Busy(CurrentAttempt),
}

/// The attempt that the slot is working on.
struct CurrentAttempt {
    /// The fence under which the attempt was assigned.
    grant: Fence,
    /// The lease that the coordinator has confirmed on this connection, if any.
    lease: Option<Fence>,
    stage: AttemptStage,
    /// Whether the intent is in the journal.
    journalled: bool,
    /// Whether the coordinator has said that it needs nothing more from this attempt.
    settled: bool,
}

/// How far an attempt has got.
enum AttemptStage {
    Preparing,
    /// The intent is journalled, and the coordinator has yet to confirm `begin`.
    Beginning {
        toolchain: Digest,
    },
    Running,
    Stopping,
    Ended(Arc<Outcome>),
}

impl<J: Journal> StateMachine<J> {
    /// Creates the state machine from the entry `found` in the journal, and returns its first
    /// effects. It only reports a recovered attempt, and never runs it again.
    pub fn start(journal: J, found: Option<JournalEntry>) -> (Self, Vec<Effect>) {
        let (state, effects) = match found {
            None => (SlotState::CleaningUp, vec![Effect::CleanUp]),
            Some(JournalEntry { grant, outcome }) => {
                let stage = AttemptStage::Ended(Arc::new(outcome.unwrap_or(Outcome::Unknown)));
                (
                    SlotState::Busy(CurrentAttempt {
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

    /// Handles one input, and returns the effects to apply, in order.
    pub fn handle(&mut self, input: Input) -> Vec<Effect> {
        match input {
            Input::Connected => {
                self.connected = true;
                self.announce();
            }
            Input::Disconnected => {
                self.connected = false;
                if let SlotState::Busy(current) = &mut self.state {
                    current.lease = None;
                }
            }
            Input::Message(message) => self.on_message(message),
            Input::Tick => self.on_tick(),
            Input::CleanedUp if matches!(self.state, SlotState::CleaningUp) => {
                self.state = SlotState::Idle;
                self.announce();
            }
            Input::CleanedUp => {}
            Input::Prepared(toolchain) => self.on_prepared(toolchain),
            Input::Ended(outcome) => self.on_ended(outcome),
            Input::Drain => {
                self.draining = true;
                if !matches!(self.state, SlotState::Busy(_)) {
                    self.exit();
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// Tells the coordinator the slot's state, if that state awaits an answer. It is safe to
    /// repeat.
    fn announce(&mut self) {
        let effect = match &self.state {
            _ if !self.connected => return,
            SlotState::CleaningUp | SlotState::Busy(CurrentAttempt { settled: true, .. }) => return,
            SlotState::Idle => Effect::Offer,
            SlotState::Busy(CurrentAttempt { grant, lease: None, .. }) => {
                Effect::Send(ToCoordinator::Confirm { grant: grant.clone() })
            }
            SlotState::Busy(CurrentAttempt { lease: Some(fence), stage, .. }) => match stage {
                &AttemptStage::Beginning { toolchain } => Effect::Send(ToCoordinator::Begin {
                    fence: fence.clone(),
                    serial: self.serial,
                    toolchain,
                }),
                AttemptStage::Ended(outcome) => Effect::Report(Arc::clone(outcome)),
                AttemptStage::Preparing | AttemptStage::Running | AttemptStage::Stopping => return,
            },
        };
        self.effects.push(effect);
    }

    /// Renews the lease, and repeats any message that is still unanswered.
    fn on_tick(&mut self) {
        let current = if let SlotState::Busy(current) = &self.state { Some(current) } else { None };
        if self.connected {
            let fence = current.and_then(|current| current.lease.clone());
            self.effects.push(Effect::Send(ToCoordinator::Renew { fence }));
            return self.announce();
        }
        // While disconnected, a draining worker waits only for a command that is running.
        match current.filter(|_| self.draining).map(|current| &current.stage) {
            Some(AttemptStage::Preparing | AttemptStage::Beginning { .. }) => self.stop(),
            Some(AttemptStage::Ended(_)) => self.exit(),
            Some(AttemptStage::Running | AttemptStage::Stopping) | None => {}
        }
    }

    fn on_message(&mut self, message: ToWorker) {
        let SlotState::Busy(current) = &mut self.state else {
            if let (ToWorker::Assign(assignment), SlotState::Idle) = (message, &self.state) {
                self.accept(assignment);
            }
            return;
        };
        let is_ours = |attempt: &AttemptId| *attempt == current.grant.attempt && !current.settled;
        match message {
            ToWorker::Begun { serial }
                if serial == self.serial
                    && matches!(current.stage, AttemptStage::Beginning { .. }) =>
            {
                current.stage = AttemptStage::Running;
                self.effects.push(Effect::Spawn);
            }
            ToWorker::Leased { fence, log_offset } if is_ours(&fence.attempt) => {
                current.lease = Some(fence.clone());
                self.effects.push(Effect::Stream { fence, offset: log_offset });
                self.announce();
            }
            ToWorker::Void { fence } if current.lease.as_ref() == Some(&fence) => {
                current.lease = None;
                self.announce();
            }
            ToWorker::Stop { attempt } if is_ours(&attempt) => self.stop(),
            ToWorker::Settled { attempt } if is_ours(&attempt) => {
                (current.settled, current.lease) = (true, None);
                if matches!(current.stage, AttemptStage::Ended(_)) {
                    self.finish_settled()
                } else {
                    self.stop()
                }
            }
            _ => {}
        }
    }

    fn accept(&mut self, assignment: Box<Assignment>) {
        let grant = assignment.grant.clone();
        self.effects.push(Effect::Prepare(assignment));
        self.effects.push(Effect::Stream { fence: grant.clone(), offset: 0 });
        let lease = Some(grant.clone());
        self.state = SlotState::Busy(CurrentAttempt {
            grant,
            lease,
            stage: AttemptStage::Preparing,
            journalled: false,
            settled: false,
        });
    }

    /// Journals the intent, and then asks to begin.
    fn on_prepared(&mut self, toolchain: Digest) {
        let SlotState::Busy(current @ CurrentAttempt { stage: AttemptStage::Preparing, .. }) =
            &mut self.state
        else {
            return;
        };
        if let Err(problem) = self.journal.record_intent(&current.grant) {
            self.effects.push(Effect::Kill(Outcome::Failed(problem)));
            current.stage = AttemptStage::Stopping;
            return;
        }
        (current.stage, current.journalled) = (AttemptStage::Beginning { toolchain }, true);
        tracing::debug!(step = "intended", attempt = %current.grant.attempt);
        self.serial += 1;
        self.announce();
    }

    /// Journals the outcome, and then reports it.
    fn on_ended(&mut self, outcome: Outcome) {
        let SlotState::Busy(current) = &mut self.state else { return };
        if current.settled {
            return self.finish_settled();
        }
        tracing::debug!(step = "ended", attempt = %current.grant.attempt);
        if current.journalled
            && let Err(problem) = self.journal.record(&current.grant, &outcome)
        {
            // The outcome is still reported. It is lost only if this process also dies.
            tracing::warn!("{problem}");
        }
        tracing::debug!(step = "recorded", attempt = %current.grant.attempt);
        current.stage = AttemptStage::Ended(Arc::new(outcome));
        self.announce();
    }

    /// Kills the current attempt, unless it is already stopping or has ended.
    fn stop(&mut self) {
        if let SlotState::Busy(current) = &mut self.state
            && !matches!(current.stage, AttemptStage::Stopping | AttemptStage::Ended(_))
        {
            current.stage = AttemptStage::Stopping;
            self.effects.push(Effect::Kill(Outcome::Stopped));
        }
    }

    /// Erases a settled attempt from the journal, and then cleans up or exits.
    fn finish_settled(&mut self) {
        tracing::debug!(step = "settled");
        self.journal.clear();
        self.state = SlotState::CleaningUp;
        if self.draining { self.exit() } else { self.effects.push(Effect::CleanUp) }
    }

    fn exit(&mut self) {
        self.state = SlotState::CleaningUp;
        if self.connected {
            self.effects.push(Effect::Send(ToCoordinator::Goodbye));
        }
        self.effects.push(Effect::Exit);
    }
}
