//! One command's exclusive use of a slot.

use std::{sync::Arc, time::SystemTime};

use toki_model::{Digest, Result, Start};

use super::{index::State, label::Label, shared::Pool};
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
    /// Where its build output came from.
    pub(crate) start: Start,
    /// Which of the project's earlier output is of no use to this command, and why.
    pub(crate) invalidated: Option<String>,
    pub(crate) needs_measuring: bool,
    /// The label that the slot must get before it is changed; none for a fresh workspace.
    pub(crate) label: Option<Label>,
    /// The command's kind of build.
    pub(crate) kind: Digest,
}

impl Claim {
    pub(super) fn new(pool: &Arc<Pool>, slot: Slot, label: Option<Label>, kind: Digest) -> Self {
        let (pool, start) = (Arc::clone(pool), Start::Empty);
        Self {
            pool,
            slot,
            record: None,
            start,
            invalidated: None,
            needs_measuring: true,
            label,
            kind,
        }
    }

    pub(crate) fn save_label(&self) -> Result<()> {
        let Some(label) = &self.label else { return Ok(()) };
        let mut is_saved = self.start == Start::Kept;
        if let Some(entry) = self.pool.index.lock().find(&self.slot) {
            is_saved &= *entry.label == *label;
            entry.label = label.clone().into();
            entry.is_cold = self.start == Start::Empty;
            entry.first_build = Some(self.kind).filter(|it| !label.lineage.kinds.contains(it));
        }
        if is_saved { Ok(()) } else { storage::save(&self.slot.label(), label) }
    }

    /// Lets the workspace be cloned, if its record is saved.
    pub(crate) fn allow_clones(&self) {
        if self.record.as_ref().is_some_and(WorkspaceRecord::is_saved)
            && let Some(entry) = self.pool.index.lock().find(&self.slot)
        {
            entry.state = State::Running;
            self.pool.changed.notify_all();
        }
    }

    /// Notes that the command's build has ended, so that the workspace has its kind of build.
    pub(crate) fn note_built(&self) -> Result<()> {
        if self.label.as_ref().is_none_or(|it| it.lineage.kinds.contains(&self.kind)) {
            return Ok(());
        }
        let label = self.pool.index.lock().find(&self.slot).map(|entry| {
            entry.end_first_build();
            Arc::clone(&entry.label)
        });
        label.map_or(Ok(()), |label| storage::save(&self.slot.label(), &*label))
    }

    /// Throws away all that the slot holds, and keeps its path.
    pub(crate) fn empty(&mut self) -> Result<()> {
        self.start = Start::Empty;
        if let Some(label) = &mut self.label {
            label.lineage.restart(self.pool.digests.system());
        }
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
        self.pool.changed.notify_all();
        if let Some((entry, record)) = index.find(&self.slot).zip(self.record.take()) {
            (entry.record, entry.state, entry.first_build) = (Some(record), State::Idle, None);
            entry.last_used = SystemTime::now();
            entry.needs_measuring |= self.needs_measuring;
            return;
        }
        index.remove(&self.slot, None);
        drop(index);
        if let Err(problem) = self.pool.discard(&self.slot) {
            tracing::warn!("cannot discard a workspace: {problem}");
        }
    }
}
