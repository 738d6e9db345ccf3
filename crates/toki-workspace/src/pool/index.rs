//! The index of a machine's warm workspaces, which finds the one that is nearest to a source.

use std::{cmp::Reverse, collections::HashMap, time::SystemTime};

use serde::{Deserialize, Serialize};
use toki_model::{ObjectId, Project, SourceId};
use toki_source::Tree;

use super::{
    key::Key,
    switches::{FAR, SwitchCost},
};
use crate::{
    files::{Slot, storage},
    record::WorkspaceRecord,
    source::Listing,
};

/// The number of workspaces from which a project gets no more for its branches.
const MAX_PER_PROJECT: usize = 4;

/// What is stored about a warm workspace to choose between workspaces without their records.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) project: Project,
    pub(crate) source: SourceId,
    pub(crate) key: Key,
    /// The boot that wrote the workspace. Nothing is synced, so no other boot can trust it.
    pub(crate) boot: String,
}

/// The warm workspaces of a pool.
#[derive(Default)]
pub(crate) struct PoolIndex {
    pub(crate) entries: Vec<PoolEntry>,
    /// Why a project lost its last workspace, to tell its next run.
    pub(crate) lost: HashMap<Project, &'static str>,
}

/// A warm workspace.
pub(crate) struct PoolEntry {
    pub(crate) slot: Slot,
    pub(crate) label: Label,
    /// Read when first needed, and lent to the claim while the workspace is busy.
    pub(crate) record: Option<WorkspaceRecord>,
    pub(crate) is_busy: bool,
    pub(crate) last_used: SystemTime,
    /// Its bytes on disk, when last measured.
    pub(crate) size: u64,
    pub(crate) may_have_grown: bool,
    pub(crate) switches: SwitchCost,
}

impl PoolIndex {
    pub(crate) fn find(&mut self, slot: &Slot) -> Option<&mut PoolEntry> {
        self.entries.iter_mut().find(|entry| entry.slot == *slot)
    }

    /// Removes a workspace, and notes `why` for its project's next run.
    pub(crate) fn remove(&mut self, slot: &Slot, why: Option<&'static str>) {
        for entry in self.entries.extract_if(.., |entry| entry.slot == *slot) {
            self.lost.extend(why.map(|why| (entry.label.project, why)));
        }
    }

    /// Whether one more of the project's would fit with nothing evicted.
    pub(crate) fn has_room_for_another(&self, project: &Project, budget: u64) -> bool {
        let own = || self.entries.iter().filter(|entry| entry.label.project == *project);
        let total: u64 = self.entries.iter().map(|entry| entry.size).sum();
        own().count() < MAX_PER_PROJECT && own().all(|entry| total + entry.size <= budget)
    }

    /// Returns the idle workspace with a matching key whose source differs least.
    pub(crate) fn nearest(
        &mut self,
        wanted: &Label,
        tree: &dyn Tree,
        listing: Option<&Listing>,
    ) -> Option<&mut PoolEntry> {
        let mut suitable: Vec<_> =
            self.entries.iter_mut().filter(|entry| entry.suits(wanted)).collect();
        let listing = listing.filter(|_| suitable.len() > 1);
        for entry in suitable.iter_mut().filter(|entry| listing.is_some() && entry.record.is_none())
        {
            entry.record = storage::load(&entry.slot.record());
        }
        suitable.into_iter().min_by_key(|entry| {
            let distance =
                listing.zip(entry.record.as_ref()).map(|(new, old)| new.distance(&old.source));
            let distance = entry.short_distance(tree).or(distance).unwrap_or(usize::MAX);
            (distance, Reverse(entry.last_used))
        })
    }

    /// Whether the nearest is known without listing the tree: it has no rival, or is one edit away.
    pub(crate) fn has_clear_choice(&self, wanted: &Label, tree: &dyn Tree) -> bool {
        let suitable = || self.entries.iter().filter(|entry| entry.suits(wanted));
        let least = suitable().filter_map(|entry| entry.short_distance(tree)).min();
        least.is_some_and(|distance| distance <= 2 || suitable().count() == 1)
    }

    /// Returns why no workspace suits, unless the project is new here or its workspaces are just busy.
    pub(crate) fn why_none(&mut self, wanted: &Label) -> Option<String> {
        let own = self.entries.iter().filter(|entry| entry.label.project == wanted.project);
        let conflicts: Option<Vec<_>> = own
            .map(|entry| Some((entry.last_used, wanted.key.conflict(&entry.label.key)?)))
            .collect();
        let lost = self.lost.remove(&wanted.project).map(str::to_owned);
        lost.or_else(|| Some(conflicts?.into_iter().max()?.1))
    }
}

impl PoolEntry {
    pub(crate) fn new(slot: Slot, label: Label) -> Self {
        let last_used = slot.clock().last_reading();
        let switches = SwitchCost::after(storage::load(&slot.longest()).unwrap_or_default());
        Self {
            slot,
            label,
            record: None,
            is_busy: false,
            last_used,
            size: 0,
            may_have_grown: true,
            switches,
        }
    }

    /// Whether it has held this commit before, and its present source is far from the listing.
    pub(crate) fn has_left_far(&self, commit: Option<&ObjectId>, listing: &Listing) -> bool {
        self.switches.has_left(commit)
            && self.record.as_ref().is_some_and(|record| listing.distance(&record.source) >= FAR)
    }

    /// Returns its distance, if that is not far and can be told without listing the tree.
    fn short_distance(&self, tree: &dyn Tree) -> Option<usize> {
        if self.label.source == tree.placed().identity {
            return Some(0);
        }
        Some(2 * tree.edits_since(self.label.source)?.len()).filter(|&distance| distance < FAR)
    }

    pub(crate) fn suits(&self, wanted: &Label) -> bool {
        !self.is_busy
            && self.label.project == wanted.project
            && wanted.key.conflict(&self.label.key).is_none()
    }
}
