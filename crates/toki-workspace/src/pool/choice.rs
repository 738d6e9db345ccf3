//! Chooses the workspace that a command uses or clones.
//!
//! A checkout keeps to a workspace of its own. It shares another's while that makes neither rebuild
//! anything, and otherwise clones the nearest.

use std::{cmp::Reverse, sync::Arc, time::SystemTime};

use toki_model::{Digest, Result};

use super::{
    index::{PoolIndex, State},
    label::Label,
};
use crate::{
    files::{Slot, storage},
    hooks,
    plan::Plan,
    record::WorkspaceRecord,
    source::{Listing, differences},
    staleness::would_rebuild,
};

/// The number of workspaces, the most recently used, whose sources are compared with a command's.
const MOST_COMPARED: usize = 8;

/// What a command should do to get a workspace.
pub(super) enum Choice {
    Take(Candidate),
    Clone(Candidate),
    /// Choose again once this workspace has been prepared, and has ended a first build of this kind.
    WaitFor(Candidate),
    Create,
}

/// A workspace with the right key, as it was when the index was read.
pub(super) struct Candidate {
    pub(super) slot: Slot,
    pub(super) label: Arc<Label>,
    pub(super) state: State,
    /// Whether it is making its first build of the command's kind.
    pub(super) is_building_same: bool,
    last_used: SystemTime,
}

/// One command's search for a workspace.
pub(super) struct Search<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) wanted: Label,
    /// The command's kind of build.
    pub(super) kind: Digest,
    /// The whole source, once the choice has needed it.
    pub(super) listing: &'a mut Option<Listing>,
    pub(super) may_clone: bool,
    pub(super) may_wait: bool,
}

impl Search<'_> {
    /// Lists the workspaces that the command could take, clone or wait for.
    pub(super) fn candidates(&self, index: &PoolIndex) -> Vec<Candidate> {
        let is_usable = |state| match state {
            State::Idle => true,
            State::Preparing => self.may_clone && self.may_wait,
            State::Running => self.may_clone,
        };
        (index.entries.iter())
            .filter(|entry| is_usable(entry.state) && entry.label.suits(&self.wanted))
            .map(|entry| Candidate {
                slot: entry.slot.clone(),
                label: Arc::clone(&entry.label),
                state: entry.state,
                is_building_same: self.may_wait && entry.first_build == Some(self.kind),
                last_used: entry.last_used,
            })
            .collect()
    }

    pub(super) fn choose(&mut self, candidates: Vec<Candidate>) -> Result<Choice> {
        let Some(best) = self.nearest(candidates)? else { return Ok(Choice::Create) };
        Ok(match best.state {
            State::Preparing => Choice::WaitFor(best),
            State::Running if best.is_building_same => Choice::WaitFor(best),
            State::Idle if !self.may_clone || self.may_take(&best)? => Choice::Take(best),
            State::Idle | State::Running => Choice::Clone(best),
        })
    }

    /// Prefers a workspace that has this kind of build, then the checkout's own, then a near source.
    fn nearest(&mut self, mut candidates: Vec<Candidate>) -> Result<Option<Candidate>> {
        let rank = |it: &Candidate| {
            let has_kind = it.label.lineage.kinds.contains(&self.kind);
            let is_own =
                it.state == State::Idle && it.label.checkouts.contains(&self.plan.checkout);
            let must_wait = it.state == State::Preparing || it.is_building_same;
            (!(has_kind || it.is_building_same), !is_own, must_wait)
        };
        let best = candidates.iter().map(rank).min();
        candidates.retain(|it| Some(rank(it)) == best);
        candidates.sort_by_key(|it| (it.state != State::Idle, Reverse(it.last_used)));
        let tree = self.plan.tree;
        let is_same = |it: &Candidate| it.label.source == self.wanted.source;
        let is_one_edit_away =
            |it: &Candidate| tree.edits_since(it.label.source).is_some_and(|it| it.len() <= 1);
        let clear_choice = (candidates.iter().position(is_same))
            .or_else(|| candidates.iter().position(is_one_edit_away))
            .or((candidates.len() == 1).then_some(0));
        if let Some(position) = clear_choice {
            return Ok(Some(candidates.swap_remove(position)));
        }
        if candidates.is_empty() {
            return Ok(None);
        }
        let listing = self.listing()?;
        Ok(candidates.into_iter().take(MOST_COMPARED).min_by_key(|it| {
            record_of(it).map_or(usize::MAX, |record| listing.distance(&record.source))
        }))
    }

    /// Whether the command can use an idle workspace without making another checkout rebuild.
    fn may_take(&mut self, candidate: &Candidate) -> Result<bool> {
        if candidate.label.checkouts.iter().all(|checkout| *checkout == self.plan.checkout) {
            return Ok(true);
        }
        let is_other_commit = candidate.label.commit != self.wanted.commit;
        if candidate.label.source == self.wanted.source && !is_other_commit {
            return Ok(true);
        }
        // With no record it will be emptied, and so is of no use to anybody.
        let Some(WorkspaceRecord { source, packages, inputs, .. }) = record_of(candidate) else {
            return Ok(true);
        };
        let changes = differences(&source, self.listing()?);
        let traces = hooks::read_traces(&candidate.slot)?;
        let traces = traces.iter().map(|(trace, _)| trace);
        Ok(!would_rebuild((&source, &packages, &inputs), traces, &changes, is_other_commit))
    }

    fn listing(&mut self) -> Result<&Listing> {
        Ok(match &mut *self.listing {
            Some(listing) => listing,
            none => none.insert(Listing::of(self.plan.tree)?),
        })
    }
}

fn record_of(candidate: &Candidate) -> Option<WorkspaceRecord> {
    storage::load(&candidate.slot.record())
}
