//! Opens a pool, and gives each command a workspace from it.

use std::{
    cmp::Reverse,
    fs, mem,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Condvar;
use toki_model::{
    IoContext, Observation, Project, Result, Start, Timestamp, WarmWorkspace, WorkspaceEntry,
    WorkspaceMode, millis,
};

use super::{
    choice::{Candidate, Choice, Search},
    claim::{Claim, UNFINISHED},
    durability,
    file_digests::FileDigests,
    index::{PoolEntry, PoolIndex, State},
    kind::kind_of,
    label::Label,
    origin::Origin,
    shared::Pool,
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

/// The slot that a command was given.
pub(crate) enum Granted {
    /// One that needs nothing from elsewhere: it has a record, or must start empty.
    Ready(Claim),
    /// A new one, and the workspace to clone into it.
    ToClone(Claim, Origin),
    /// A new one, for which no workspace on this machine has the right key.
    ToFill(Claim),
}

/// All the workspaces below one folder. The workers of one process share them.
#[derive(Clone)]
pub struct Workspaces(Arc<Pool>);

impl Workspaces {
    /// Opens or creates the folder. No other process may be using it, and no command may still be
    /// running in it. `budget` is the bytes that [`Workspaces::make_room`] keeps it within.
    pub fn open(root: &Path, budget: u64, hooks: BuildHooks) -> Result<Self> {
        Self::open_in_boot(root, budget, hooks, os::boot())
    }

    /// Like [`Workspaces::open`], with this id in place of the one of the machine's present boot.
    pub fn open_in_boot(root: &Path, budget: u64, hooks: BuildHooks, boot: String) -> Result<Self> {
        let folder =
            fs::create_dir_all(root).and_then(|()| os::physical(root)).at("create", root)?;
        let trash = Trash::open(folder.join("trash"))?;
        let mut index = PoolIndex::default();
        for slot in disk::children(&folder)?.iter().filter_map(|child| Slot::at(child.path())) {
            let is_synced = slot.synced().exists();
            let has_record = slot.record().exists();
            match storage::load::<Label>(&slot.label()) {
                Some(label) if has_record && (label.boot == boot || is_synced) => {
                    let entry = PoolEntry::new(slot, label, State::Idle);
                    let synced_until = if is_synced { entry.last_used } else { entry.synced_until };
                    index.entries.push(PoolEntry { is_synced, synced_until, ..entry });
                }
                label => {
                    let why =
                        if has_record { "the worker's machine restarted" } else { UNFINISHED };
                    index.lost.extend(label.map(|label| (label.project, why)));
                    trash.put(slot.folder())?;
                }
            }
        }
        index.forget_partial_losses();
        let (digests, index, changed) = (FileDigests::default(), index.into(), Condvar::new());
        Ok(Self(Arc::new(Pool { folder, budget, boot, hooks, trash, digests, index, changed })))
    }

    /// Creates the folder again if it has been deleted, and discards the idle workspaces of which
    /// Toki's own files have been.
    pub fn repair(&self) -> Result<()> {
        let pool = &self.0;
        pool.trash.create_folder()?;
        let mut index = pool.index.lock();
        let deleted = index.entries.iter().filter(|it| it.is_unused() && !it.is_on_disk());
        let deleted = Vec::from_iter(deleted.map(|entry| entry.slot.clone()));
        for slot in &deleted {
            index.remove(slot, Some("its workspace was deleted"));
        }
        drop(index);
        deleted.iter().try_for_each(|slot| pool.discard(slot))
    }

    /// Returns whether builds in warm workspaces are observed on this machine.
    pub fn observation(&self) -> Observation {
        self.0.hooks.observation()
    }

    /// Lists the warm workspaces, the most recently used first.
    pub fn warm(&self) -> Vec<WarmWorkspace> {
        let mut index = self.0.index.lock();
        index.entries.sort_by_key(|entry| Reverse(entry.last_used));
        let warm = |entry: &PoolEntry| WarmWorkspace {
            commit: entry.label.commit.clone(),
            checkout: entry.label.checkout(),
            busy: entry.is_busy(),
            ..WarmWorkspace::new(entry.label.project.clone(), entry.label.source)
        };
        index.entries.iter().map(warm).collect()
    }

    /// Describes the warm workspaces for their users, the most recently used first.
    pub fn list(&self) -> Vec<WorkspaceEntry> {
        self.0.measure();
        let mut index = self.0.index.lock();
        index.entries.sort_by_key(|entry| Reverse(entry.last_used));
        index.entries.iter().map(describe).collect()
    }

    /// Deletes the idle workspaces of one project or of all, and returns them once they are gone.
    pub fn drop_idle(&self, project: Option<&Project>) -> Result<Vec<WorkspaceEntry>> {
        self.0.measure();
        let is_chosen = |entry: &mut PoolEntry| {
            entry.is_unused() && project.is_none_or(|project| entry.label.project == *project)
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
        )? {
            pool.trash.wait();
            pool.measure();
        }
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

    /// Flushes to the disk the workspaces that have been idle for this long, so that they survive a
    /// restart of the machine.
    pub fn sync_idle(&self, idle_for: Duration) {
        self.0.sync_idle(idle_for);
    }

    /// Holds the first workspace whose slot is `wanted`, unless it is being prepared.
    pub(crate) fn hold_where(&self, wanted: impl Fn(&Slot) -> bool) -> Option<Origin> {
        let slots = Vec::from_iter(self.0.index.lock().entries.iter().map(|it| it.slot.clone()));
        self.0.hold(&slots.into_iter().find(wanted)?)
    }

    /// Gives a command a slot. Fills in `listing` if the choice needs one.
    pub(crate) fn grant(
        &self,
        plan: &Plan,
        listing: &mut Option<Listing>,
        may_clone: bool,
    ) -> Result<Granted> {
        let (pool, kind) = (&self.0, kind_of(plan.command));
        if plan.mode == WorkspaceMode::Fresh {
            return Ok(Granted::Ready(Claim::new(pool, Slot::create(&pool.folder)?, None, kind)));
        }
        let wanted = Label::new(plan, &pool.folder, &pool.boot, &pool.digests);
        let may_clone = may_clone && wanted.key.is_cargo;
        let mut search = Search { plan, wanted, kind, listing, may_clone, may_wait: true };
        // The choice reads files, so the index is not locked meanwhile, and may outdate it.
        loop {
            let candidates = search.candidates(&pool.index.lock());
            let granted = match search.choose(candidates)? {
                Choice::Take(candidate) => self.take(&search, &candidate)?,
                Choice::Clone(candidate) => self.create_clone(&search, &candidate)?,
                Choice::Create => self.create_first(&search)?,
                Choice::WaitFor(Candidate { slot, state, .. }) => {
                    search.may_wait = match state {
                        State::Preparing => pool.wait_until_prepared(&slot, plan.on_wait),
                        _ => pool.wait_for_build(&slot, plan.on_wait),
                    };
                    None
                }
            };
            if let Some(granted) = granted {
                return Ok(granted);
            }
        }
    }

    /// Claims a workspace, if it is still idle and as it was.
    fn take(&self, search: &Search, candidate: &Candidate) -> Result<Option<Granted>> {
        let (pool, slot) = (&self.0, &candidate.slot);
        let mut index = pool.index.lock();
        let is_unchanged = |it: &&mut PoolEntry| !it.is_busy() && it.label == candidate.label;
        let Some(entry) = index.find(slot).filter(is_unchanged) else { return Ok(None) };
        entry.state = State::Preparing;
        let (record, is_synced) = (entry.record.take(), mem::take(&mut entry.is_synced));
        let is_read = |index: &mut PoolIndex| index.find(slot).is_some_and(|it| it.readers > 0);
        pool.changed.wait_while(&mut index, is_read);
        let label = index.find(slot).map(|entry| search.wanted.after(&entry.label));
        drop(index);

        let mut claim = Claim::new(pool, slot.clone(), label, search.kind);
        if is_synced {
            durability::unmark(slot)?;
        }
        claim.record = record.or_else(|| storage::load(&slot.record()));
        match claim.record {
            Some(_) => claim.start = Start::Kept,
            None => claim.invalidated = Some(format!("everything: {UNFINISHED}")),
        }
        Ok(Some(Granted::Ready(claim)))
    }

    /// Claims a new slot to clone a workspace into, if that can still be cloned.
    fn create_clone(&self, search: &Search, candidate: &Candidate) -> Result<Option<Granted>> {
        let Some(origin) = self.0.hold(&candidate.slot) else { return Ok(None) };
        let mut index = self.0.index.lock();
        // A checkout that shared the workspace leaves it to the others.
        if let Some(entry) = index.find(&origin.slot).filter(|it| it.label.checkouts.len() > 1) {
            Arc::make_mut(&mut entry.label).checkouts.retain(|it| *it != search.plan.checkout);
        }
        Ok(Some(Granted::ToClone(self.create(search, &mut index)?, origin)))
    }

    /// Claims a new slot, if there is still no workspace to take, clone or wait for.
    fn create_first(&self, search: &Search) -> Result<Option<Granted>> {
        let mut index = self.0.index.lock();
        if !search.candidates(&index).is_empty() {
            return Ok(None);
        }
        let why = index.why_none(&search.wanted);
        let mut claim = self.create(search, &mut index)?;
        claim.invalidated = why.map(|why| format!("everything: {why}"));
        Ok(Some(if search.may_clone { Granted::ToFill(claim) } else { Granted::Ready(claim) }))
    }

    fn create(&self, search: &Search, index: &mut PoolIndex) -> Result<Claim> {
        let (slot, label) = (Slot::create(&self.0.folder)?, search.wanted.clone());
        let entry = PoolEntry::new(slot.clone(), label.clone(), State::Preparing);
        index.entries.push(PoolEntry { first_build: Some(search.kind), ..entry });
        Ok(Claim::new(&self.0, slot, Some(label), search.kind))
    }
}

fn describe(entry: &PoolEntry) -> WorkspaceEntry {
    let age = entry.last_used.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let last_used = Timestamp(millis(age).cast_signed());
    let mut described = WorkspaceEntry::new(entry.label.project.clone(), last_used);
    (described.size_bytes, described.busy) = (entry.size, entry.is_busy());
    described.checkout = entry.label.checkout();
    described
}
