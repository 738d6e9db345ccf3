//! One command's exclusive use of a slot.

use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use toki_model::Result;

use super::{index::Label, shared::Pool, switches::WorkspaceUse};
use crate::{
    files::{Slot, disk, storage},
    record::WorkspaceRecord,
};

pub(crate) const UNFINISHED: &str = "the last preparation did not finish";

/// A slot in use. Unless it is warm and has a record when this is dropped, it is discarded.
pub(crate) struct Claim {
    pub(crate) pool: Arc<Pool>,
    pub(crate) slot: Slot,
    pub(crate) record: Option<WorkspaceRecord>,
    /// Why the project's earlier output is of no use to this command, if it had any.
    pub(crate) why_empty: Option<String>,
    pub(crate) may_have_grown: bool,
    /// The label that the slot must get before it is changed, if it lacks it.
    pub(super) new_label: Option<Label>,
    pub(super) usage: Option<WorkspaceUse>,
    since: Instant,
}

impl Claim {
    pub(super) fn new(pool: &Arc<Pool>, slot: Slot) -> Self {
        Self {
            pool: Arc::clone(pool),
            slot,
            record: None,
            why_empty: None,
            may_have_grown: true,
            new_label: None,
            usage: None,
            since: Instant::now(),
        }
    }

    pub(crate) fn save_label(&mut self) -> Result<()> {
        let Some(label) = self.new_label.take() else { return Ok(()) };
        storage::save(&self.slot.label(), &label)?;
        if let Some(entry) = self.pool.index.lock().find(&self.slot) {
            entry.label = label;
        }
        Ok(())
    }

    /// Throws away all that the slot holds, and keeps its path.
    pub(crate) fn empty(&self) -> Result<()> {
        for path in [self.slot.record(), self.slot.clock().0, self.slot.hooks()] {
            disk::remove(&path)?;
        }
        self.pool.trash.put(&self.slot.base())
    }

    /// Has the workspace discarded, and tells the project's next run why.
    pub(crate) fn give_up(&mut self, why: &'static str) {
        self.pool.index.lock().remove(&self.slot, Some(why));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut index = self.pool.index.lock();
        if let Some((entry, record)) = index.find(&self.slot).zip(self.record.take()) {
            (entry.record, entry.is_busy) = (Some(record), false);
            entry.last_used = SystemTime::now();
            entry.may_have_grown |= self.may_have_grown;
            let took = self.since.elapsed();
            if took > entry.switches.longest {
                // Without it, a restarted worker would merely add a workspace too soon.
                _ = storage::save(&self.slot.longest(), &took);
            }
            if let Some(usage) = self.usage.take() {
                entry.switches.note(usage, took);
            }
            return;
        }
        index.remove(&self.slot, None);
        drop(index);
        if let Err(problem) = self.pool.discard(&self.slot) {
            tracing::warn!("cannot discard a workspace: {problem}");
        }
    }
}
