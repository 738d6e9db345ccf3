//! What is known of a machine's warm workspaces, and which of them is nearest to a source.

use std::{cmp::Reverse, collections::HashMap, time::SystemTime};

use toki_model::{ObjectId, Project};
use toki_source::Tree;

use crate::{
    churn::{Churn, FAR},
    listing::Listing,
    record::Record,
    slot::{Label, Slot},
    stored,
};

/// A project that has so many gets no more for its branches' sake.
const MAX_PER_PROJECT: usize = 4;

#[derive(Default)]
pub(crate) struct Shelf {
    pub(crate) kept: Vec<Kept>,
    /// Why a project lost its last workspace, to tell its next run.
    pub(crate) lost: HashMap<Project, &'static str>,
}

/// A warm workspace.
pub(crate) struct Kept {
    pub(crate) slot: Slot,
    pub(crate) label: Label,
    /// Read when first needed, and lent to the claim while the workspace is busy.
    pub(crate) record: Option<Record>,
    pub(crate) is_busy: bool,
    pub(crate) last_used: SystemTime,
    /// Its bytes on disk, when last measured.
    pub(crate) size: u64,
    pub(crate) may_have_grown: bool,
    pub(crate) churn: Churn,
}

impl Shelf {
    pub(crate) fn find(&mut self, slot: &Slot) -> Option<&mut Kept> {
        self.kept.iter_mut().find(|kept| kept.slot == *slot)
    }

    pub(crate) fn remove(&mut self, slot: &Slot, why: Option<&'static str>) {
        for kept in self.kept.extract_if(.., |kept| kept.slot == *slot) {
            self.lost.extend(why.map(|why| (kept.label.project, why)));
        }
    }

    /// Whether one more of the project's would fit with nothing evicted.
    pub(crate) fn has_room_for_another(&self, project: &Project, budget: u64) -> bool {
        let own = || self.kept.iter().filter(|kept| kept.label.project == *project);
        let total: u64 = self.kept.iter().map(|kept| kept.size).sum();
        own().count() < MAX_PER_PROJECT && own().all(|kept| total + kept.size <= budget)
    }

    pub(crate) fn nearest(
        &mut self,
        wanted: &Label,
        tree: &dyn Tree,
        listing: Option<&Listing>,
    ) -> Option<&mut Kept> {
        let mut suitable: Vec<_> = self.kept.iter_mut().filter(|kept| kept.suits(wanted)).collect();
        let listing = listing.filter(|_| suitable.len() > 1);
        for kept in suitable.iter_mut().filter(|kept| listing.is_some() && kept.record.is_none()) {
            kept.record = stored::load(&kept.slot.record());
        }
        suitable.into_iter().min_by_key(|kept| {
            let distance = listing.zip(kept.record.as_ref()).map(|(new, old)| new.distance(old));
            let distance = kept.short_distance(tree).or(distance).unwrap_or(usize::MAX);
            (distance, Reverse(kept.last_used))
        })
    }

    /// Whether the nearest is known without listing the tree: it has no rival, or is one edit away.
    pub(crate) fn has_clear_choice(&self, wanted: &Label, tree: &dyn Tree) -> bool {
        let suitable = || self.kept.iter().filter(|kept| kept.suits(wanted));
        let least = suitable().filter_map(|kept| kept.short_distance(tree)).min();
        least.is_some_and(|distance| distance <= 2 || suitable().count() == 1)
    }

    /// Why no workspace suits, unless the project is new here or its workspaces are just busy.
    pub(crate) fn why_none(&mut self, wanted: &Label) -> Option<String> {
        let own = self.kept.iter().filter(|kept| kept.label.project == wanted.project);
        let conflicts: Option<Vec<_>> =
            own.map(|kept| Some((kept.last_used, wanted.key.conflict(&kept.label.key)?))).collect();
        let lost = self.lost.remove(&wanted.project).map(str::to_owned);
        lost.or_else(|| Some(conflicts?.into_iter().max()?.1))
    }
}

impl Kept {
    pub(crate) fn new(slot: Slot, label: Label) -> Self {
        let last_used = slot.clock().last_reading();
        let churn = Churn::after(stored::load(&slot.longest()).unwrap_or_default());
        Self {
            slot,
            label,
            record: None,
            is_busy: false,
            last_used,
            size: 0,
            may_have_grown: true,
            churn,
        }
    }

    pub(crate) fn has_left_far(&self, commit: Option<&ObjectId>, listing: &Listing) -> bool {
        self.churn.has_left(commit)
            && self.record.as_ref().is_some_and(|record| listing.distance(record) >= FAR)
    }

    /// Its distance, if that is not far and can be told without listing the tree.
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
