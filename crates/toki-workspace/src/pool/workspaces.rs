//! Opens a pool, and gives each command a workspace from it.

use std::{cmp::Reverse, fs, path::Path, sync::Arc, time::SystemTime};

use toki_model::{
    IoContext, Observation, PlacedSource, Project, Result, Timestamp, WarmWorkspace,
    WorkspaceEntry, WorkspaceMode, millis,
};

use super::{
    claim::{Claim, UNFINISHED},
    index::{Label, PoolEntry, PoolIndex},
    key::Key,
    shared::Pool,
    switches::WorkspaceUse,
};
use crate::{
    files::{
        Slot,
        disk::{self, Trash},
        os, storage,
    },
    hooks::BuildHooks,
    plan::Plan,
    source::Listing,
};

const SPLIT: &str = "this branch gets a workspace of its own, since switching has cost more";

/// All the workspaces below one folder. The workers of one process share them.
#[derive(Clone)]
pub struct Workspaces(Arc<Pool>);

impl Workspaces {
    /// Opens or creates the folder. No other process may be using it, and no command may still be
    /// running in it. `budget` is the bytes that [`Workspaces::make_room`] keeps it within.
    pub fn open(root: &Path, budget: u64, hooks: BuildHooks) -> Result<Self> {
        let folder =
            fs::create_dir_all(root).and_then(|()| os::physical(root)).at("create", root)?;
        let trash = Trash::open(folder.join("trash"))?;
        let boot = os::boot();
        let mut index = PoolIndex::default();
        for slot in disk::children(&folder)?.iter().filter_map(|child| Slot::at(child.path())) {
            match storage::load::<Label>(&slot.label()) {
                Some(label) if label.boot == boot => {
                    index.entries.push(PoolEntry::new(slot, label))
                }
                label => {
                    let why = "the worker's machine restarted";
                    index.lost.extend(label.map(|label| (label.project, why)));
                    trash.put(slot.folder())?;
                }
            }
        }
        Ok(Self(Arc::new(Pool { folder, budget, boot, hooks, trash, index: index.into() })))
    }

    /// Returns whether builds in warm workspaces are observed on this machine.
    pub fn observation(&self) -> Observation {
        self.0.hooks.observation()
    }

    /// Lists the warm workspaces, the most recently used first.
    pub fn warm(&self) -> Vec<WarmWorkspace> {
        let mut index = self.0.index.lock();
        index.entries.sort_by_key(|entry| Reverse(entry.last_used));
        let warm = |PoolEntry { label, is_busy, .. }: &PoolEntry| WarmWorkspace {
            busy: *is_busy,
            ..WarmWorkspace::new(label.project.clone(), label.source)
        };
        index.entries.iter().map(warm).collect()
    }

    /// Describes the warm workspaces for their users, the most recently used first.
    pub fn list(&self) -> Vec<WorkspaceEntry> {
        let mut index = self.0.index.lock();
        index.entries.sort_by_key(|entry| Reverse(entry.last_used));
        index.entries.iter().map(describe).collect()
    }

    /// Deletes the idle workspaces of one project or of all, and returns them once they are gone.
    pub fn drop_idle(&self, project: Option<&Project>) -> Result<Vec<WorkspaceEntry>> {
        let is_chosen = |entry: &mut PoolEntry| {
            !entry.is_busy && project.is_none_or(|project| entry.label.project == *project)
        };
        let dropped: Vec<_> = self.0.index.lock().entries.extract_if(.., is_chosen).collect();
        dropped.iter().try_for_each(|entry| self.0.discard(&entry.slot))?;
        self.0.trash.wait();
        Ok(dropped.iter().map(describe).collect())
    }

    /// Evicts idle workspaces, the least recently used first, until the rest fit the budget and the
    /// disk has room. Returns false if it still has too little to start a command.
    pub fn make_room(&self) -> Result<bool> {
        let pool = &self.0;
        pool.measure();
        while pool.evict_if(
            |total| total > pool.budget,
            "its workspace was evicted to meet the disk budget",
        )? {}
        while disk::is_short(&pool.folder)? {
            pool.trash.wait();
            if disk::is_short(&pool.folder)?
                && !pool.evict_if(|_| true, "its workspace was evicted from a nearly full disk")?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Claims the nearest idle workspace, or a new one. Fills in `listing` if the choice needs one.
    pub(crate) fn claim(&self, plan: &Plan, listing: &mut Option<Listing>) -> Result<Claim> {
        let pool = &self.0;
        if plan.mode == WorkspaceMode::Fresh {
            return Ok(Claim::new(pool, Slot::create(&pool.folder)?));
        }
        let PlacedSource { identity: source, commit, .. } = plan.tree.placed();
        let label = Label {
            project: plan.project.clone(),
            source,
            key: Key::of(plan, &pool.folder),
            boot: pool.boot.clone(),
        };
        if !pool.index.lock().has_clear_choice(&label, plan.tree) {
            *listing = Some(Listing::of(plan.tree)?);
        }

        let mut index = pool.index.lock();
        let has_room = index.has_room_for_another(plan.project, pool.budget);
        let mut nearest = index.nearest(&label, plan.tree, listing.as_ref());
        let is_far_return = (nearest.as_ref().zip(listing.as_ref()))
            .is_some_and(|(entry, listing)| entry.has_left_far(commit.as_ref(), listing));
        let is_split = nearest
            .take_if(|entry| is_far_return && has_room && entry.switches.pays_for_another())
            .is_some();
        let usage = Some(WorkspaceUse { commit, is_far_return: is_far_return && !is_split });
        let Some(entry) = nearest else {
            let why_empty = if is_split { Some(SPLIT.to_owned()) } else { index.why_none(&label) };
            let slot = Slot::create(&pool.folder)?;
            let entry = PoolEntry { is_busy: true, ..PoolEntry::new(slot.clone(), label.clone()) };
            index.entries.push(entry);
            let mut claim = Claim::new(pool, slot);
            (claim.why_empty, claim.new_label, claim.usage) = (why_empty, Some(label), usage);
            return Ok(claim);
        };
        entry.is_busy = true;
        let mut claim = Claim::new(pool, entry.slot.clone());
        claim.new_label = Some(label).filter(|label| *label != entry.label);
        claim.usage = usage;
        let record = entry.record.take();
        drop(index);
        claim.record = record.or_else(|| storage::load(&claim.slot.record()));
        if claim.record.is_none() {
            claim.why_empty = Some(UNFINISHED.to_owned());
        }
        Ok(claim)
    }
}

fn describe(entry: &PoolEntry) -> WorkspaceEntry {
    let age = entry.last_used.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let last_used = Timestamp(millis(age).cast_signed());
    let mut described = WorkspaceEntry::new(entry.label.project.clone(), last_used);
    (described.size_bytes, described.busy) = (entry.size, entry.is_busy);
    described
}
