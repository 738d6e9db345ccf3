//! A workspace that is being cloned, and the wait for one that is not yet worth cloning.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    index::{PoolEntry, PoolIndex, State},
    label::Label,
    shared::Pool,
};
use crate::{files::Slot, hooks::BuildProgress};

/// How often a wait looks at the build that it waits for.
const POLL: Duration = Duration::from_millis(50);
/// The least time for which a build may finish no unit before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(30);
/// The same for a cold build that has finished none yet, and so may be downloading crates.
const COLD_PATIENCE: Duration = Duration::from_secs(120);

/// A workspace that is neither prepared nor evicted until this is dropped.
pub(crate) struct Origin {
    pool: Arc<Pool>,
    pub(crate) slot: Slot,
    pub(crate) label: Arc<Label>,
}

impl Origin {
    /// Returns none if the workspace is being prepared.
    pub(super) fn hold(pool: &Arc<Pool>, entry: &mut PoolEntry) -> Option<Self> {
        (entry.state != State::Preparing).then(|| {
            entry.readers += 1;
            Self {
                pool: Arc::clone(pool),
                slot: entry.slot.clone(),
                label: Arc::clone(&entry.label),
            }
        })
    }

    /// Whether it is still trusted. Its command may have filled the disk meanwhile.
    pub(crate) fn is_trusted(&self) -> bool {
        self.pool.index.lock().find(&self.slot).is_some()
    }

    /// Notes that a seed holds this much of its build time.
    pub(crate) fn note_seeded(&self, time: Duration) {
        if let Some(entry) = self.pool.index.lock().find(&self.slot) {
            Arc::make_mut(&mut entry.label).lineage.seeded_time = time;
        }
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        if let Some(entry) = self.pool.index.lock().find(&self.slot) {
            entry.readers -= 1;
            entry.needs_measuring = true;
        }
        self.pool.changed.notify_all();
    }
}

impl Pool {
    /// Holds this workspace for cloning, unless it is being prepared or is gone.
    pub(crate) fn hold(self: &Arc<Self>, slot: &Slot) -> Option<Origin> {
        Origin::hold(self, self.index.lock().find(slot)?)
    }

    /// Holds the latest workspace that differs from the `wanted` one only in variables that rustc
    /// does not read.
    pub(crate) fn hold_similar(self: &Arc<Self>, wanted: &Label) -> Option<Origin> {
        let mut index = self.index.lock();
        let similar = index.entries.iter_mut().filter(|PoolEntry { label, state, .. }| {
            *state != State::Preparing
                && label.is_related_to(wanted)
                && wanted.key.compiles_like(&label.key)
        });
        Origin::hold(self, similar.max_by_key(|entry| entry.last_used)?)
    }

    /// Waits until a workspace is no longer being prepared. Returns false if `on_wait` does first.
    pub(super) fn wait_until_prepared(&self, slot: &Slot, on_wait: &dyn Fn() -> bool) -> bool {
        while self.stays(slot, State::Preparing) {
            if !on_wait() {
                return false;
            }
        }
        true
    }

    /// Waits until the command in a workspace has ended its build. Returns false if the build is
    /// stuck, or if `on_wait` returns false.
    pub(crate) fn wait_for_build(&self, slot: &Slot, on_wait: &dyn Fn() -> bool) -> bool {
        let start = Instant::now();
        let (mut last, mut since) = (BuildProgress::NotBegun, start);
        let is_cold = self.index.lock().find(slot).is_some_and(|entry| entry.is_cold);
        while self.stays(slot, State::Running) {
            match BuildProgress::of(slot) {
                BuildProgress::Ended => {
                    self.index.lock().find(slot).map(PoolEntry::end_first_build);
                    break;
                }
                progress if progress != last => (last, since) = (progress, Instant::now()),
                BuildProgress::NotBegun if is_cold && since.elapsed() < COLD_PATIENCE => {}
                _ if since.elapsed() > PATIENCE.max(since - start) => return false,
                _ => {}
            }
            if !on_wait() {
                return false;
            }
        }
        true
    }

    /// Whether a workspace is in this state, and still is a moment later.
    fn stays(&self, slot: &Slot, state: State) -> bool {
        let is_in_state =
            |index: &mut PoolIndex| index.find(slot).is_some_and(|entry| entry.state == state);
        self.changed.wait_while_for(&mut self.index.lock(), is_in_state, POLL).timed_out()
    }
}
