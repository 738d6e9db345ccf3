//! Blocks a prepared command until `begin` has committed, and lets it be killed at any stage.

use parking_lot::{Condvar, Mutex};
use toki_contain::KillHandle;
use toki_model::Outcome;

/// Proof that the command may be spawned, once. Only [`RunControl::wait_for_start`] makes one.
pub(super) struct Permit(());

/// The start and kill signals that a slot sends to its attempt's thread.
#[derive(Default)]
pub(super) struct RunControl {
    state: Mutex<Signals>,
    changed: Condvar,
}

#[derive(Default)]
struct Signals {
    may_start: bool,
    /// The outcome to end with, once the attempt has been told to stop.
    stopped: Option<Outcome>,
    kill_handle: Option<KillHandle>,
}

impl RunControl {
    /// Lets the command start.
    pub(super) fn allow_start(&self) {
        self.state.lock().may_start = true;
        self.changed.notify_all();
    }

    /// Kills the command or prevents its start. The first call's `outcome` is the attempt's.
    pub(super) fn stop(&self, outcome: Outcome) {
        let mut state = self.state.lock();
        state.stopped.get_or_insert(outcome);
        if let Some(kill_handle) = &state.kill_handle {
            kill_handle.kill();
        }
        self.changed.notify_all();
    }

    /// Returns the outcome to end with, if the attempt has been told to stop.
    pub(super) fn stop_outcome(&self) -> Option<Outcome> {
        self.state.lock().stopped.clone()
    }

    /// Blocks until the command may start, or fails with the outcome that it was stopped with.
    pub(super) fn wait_for_start(&self) -> Result<Permit, Outcome> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !state.may_start && state.stopped.is_none());
        match &state.stopped {
            Some(outcome) => Err(outcome.clone()),
            None => Ok(Permit(())),
        }
    }

    /// Registers how to kill the spawned command, and kills it at once if it was already stopped.
    pub(super) fn set_kill_handle(&self, kill_handle: KillHandle) {
        let mut state = self.state.lock();
        if state.stopped.is_some() {
            kill_handle.kill();
        }
        state.kill_handle = Some(kill_handle);
    }
}
