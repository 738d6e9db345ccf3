//! The index of a machine's warm workspaces, and what each is doing.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use toki_model::{Digest, Project};

use super::label::Label;
use crate::{files::Slot, record::WorkspaceRecord};

/// The warm workspaces of a pool.
#[derive(Default)]
pub(crate) struct PoolIndex {
    pub(super) entries: Vec<PoolEntry>,
    /// Why a project lost its last workspace, to tell its next run.
    pub(super) lost: HashMap<Project, &'static str>,
}

/// A warm workspace.
pub(super) struct PoolEntry {
    pub(super) slot: Slot,
    pub(super) label: Arc<Label>,
    /// Read when first needed, and lent to the claim while the workspace is busy.
    pub(super) record: Option<WorkspaceRecord>,
    pub(super) state: State,
    /// The running command's kind, until its build ends, if no earlier one here had that kind.
    pub(super) first_build: Option<Digest>,
    /// Whether the running command found no build output.
    pub(super) is_cold: bool,
    /// How many clones are being made of it. It is neither prepared nor evicted meanwhile.
    pub(super) readers: usize,
    /// When a command last gave it back.
    pub(super) last_used: SystemTime,
    /// Whether its slot has the mark that all of it is on the disk.
    pub(super) is_synced: bool,
    /// The time before which every write is known to be on the disk.
    pub(super) synced_until: SystemTime,
    /// Its bytes on disk, when last measured.
    pub(super) size: u64,
    /// Whether that may be out of date.
    pub(super) needs_measuring: bool,
}

/// What is happening in a workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Idle,
    /// Toki is changing it, so it cannot be cloned.
    Preparing,
    /// A command has it, and its record is saved and current.
    Running,
}

impl PoolIndex {
    pub(super) fn find(&mut self, slot: &Slot) -> Option<&mut PoolEntry> {
        self.entries.iter_mut().find(|entry| entry.slot == *slot)
    }

    /// Removes a workspace, and notes `why` for its project's next run.
    pub(super) fn remove(&mut self, slot: &Slot, why: Option<&'static str>) {
        let Some(removed) = self.entries.extract_if(.., |it| it.slot == *slot).next() else {
            return;
        };
        let project = &removed.label.project;
        self.lost.extend(why.map(|why| (project.clone(), why)));
        // The files that they shared with it now count for more.
        for entry in self.entries.iter_mut().filter(|entry| entry.label.project == *project) {
            entry.needs_measuring = true;
        }
        self.forget_partial_losses();
    }

    /// Keeps the reason for a loss only for the projects that have no workspace left.
    pub(super) fn forget_partial_losses(&mut self) {
        self.lost.retain(|project, _| self.entries.iter().all(|it| it.label.project != *project));
    }

    /// Returns why no workspace suits, unless the project is new here or its workspaces are just busy.
    pub(super) fn why_none(&mut self, wanted: &Label) -> Option<String> {
        let own = self.entries.iter().filter(|entry| entry.label.is_related_to(wanted));
        let conflicts: Option<Vec<_>> = own
            .map(|entry| Some((entry.last_used, wanted.key.conflict(&entry.label.key)?)))
            .collect();
        let lost = self.lost.remove(&wanted.project).map(str::to_owned);
        lost.or_else(|| Some(conflicts?.into_iter().max()?.1))
    }
}

impl PoolEntry {
    pub(super) fn new(slot: Slot, label: Label, state: State) -> Self {
        Self {
            last_used: slot.clock().last_reading(),
            slot,
            label: label.into(),
            record: None,
            state,
            first_build: None,
            is_cold: false,
            readers: 0,
            is_synced: false,
            synced_until: SystemTime::UNIX_EPOCH,
            size: 0,
            needs_measuring: true,
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.state != State::Idle
    }

    /// Whether it can be deleted without disturbing anyone.
    pub(super) fn is_unused(&self) -> bool {
        !self.is_busy() && self.readers == 0
    }

    /// Whether its slot still has the parts that a preparation takes for granted.
    pub(super) fn is_on_disk(&self) -> bool {
        let has_hooks = self.record.as_ref().is_some_and(|it| it.hook_settings.is_some());
        self.slot.label().exists()
            && self.slot.base().exists()
            && (!has_hooks || self.slot.hooks().exists())
    }

    /// Notes that the running command's build has ended.
    pub(super) fn end_first_build(&mut self) {
        if let Some(kind) = self.first_build.take() {
            Arc::make_mut(&mut self.label).lineage.kinds.insert(kind);
        }
    }
}
