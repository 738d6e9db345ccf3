//! Holds a prepared command back until `begin` has committed, and lets it be killed at any stage.

use parking_lot::{Condvar, Mutex};
use toki_contain::Killer;
use toki_model::Outcome;

/// Leave to spawn the command once. Only [`Gate::wait`] makes one.
pub(super) struct Permit(());

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    open: bool,
    shut: Option<Outcome>,
    killer: Option<Killer>,
}

impl Gate {
    pub(super) fn open(&self) {
        self.state.lock().open = true;
        self.changed.notify_all();
    }

    pub(super) fn shut(&self, outcome: Outcome) {
        let mut state = self.state.lock();
        state.shut.get_or_insert(outcome);
        state.killer.iter().for_each(Killer::kill);
        self.changed.notify_all();
    }

    /// How the attempt is to end, if it was told to.
    pub(super) fn verdict(&self) -> Option<Outcome> {
        self.state.lock().shut.clone()
    }

    pub(super) fn wait(&self) -> Result<Permit, Outcome> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !state.open && state.shut.is_none());
        state.shut.clone().map_or(Ok(Permit(())), Err)
    }

    /// Kills the command when the gate is shut, or now if it has been.
    pub(super) fn guard(&self, killer: Killer) {
        let mut state = self.state.lock();
        if state.shut.is_some() {
            killer.kill();
        }
        state.killer = Some(killer);
    }
}
