//! A machine's workspaces: which one a command gets, and which one goes when room is short.

use std::{
    cmp::Reverse,
    fs, mem,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use parking_lot::Mutex;
use toki_model::{IoContext, PlacedSource, Result, WarmWorkspace, WorkspaceMode};

use crate::{
    Plan,
    churn::Visit,
    disk::{self, Trash},
    key::Key,
    listing::Listing,
    os,
    reads::Marks,
    record::Record,
    shelf::{Kept, Shelf},
    slot::{Label, Slot},
    stored,
};

pub(crate) const UNFINISHED: &str = "the last preparation did not finish";
const SPLIT: &str = "this branch gets a workspace of its own, since switching has cost more";

/// All the workspaces below one folder. The workers of one process share them.
#[derive(Clone)]
pub struct Workspaces(Arc<Pool>);

pub(crate) struct Pool {
    folder: PathBuf,
    budget: u64,
    boot: String,
    pub(crate) marks: Marks,
    pub(crate) trash: Trash,
    shelf: Mutex<Shelf>,
}

/// The sole use of a slot. Unless it is warm and has a record when this is dropped, it is discarded.
pub(crate) struct Claim {
    pub(crate) pool: Arc<Pool>,
    pub(crate) slot: Slot,
    pub(crate) record: Option<Record>,
    /// Why the project's earlier output is of no use to this command, if it had any.
    pub(crate) why_empty: Option<String>,
    /// The label that the slot must get before it is changed, if it lacks it.
    new_label: Option<Label>,
    pub(crate) may_have_grown: bool,
    visit: Option<Visit>,
    since: Instant,
}

impl Workspaces {
    /// Opens or creates the folder. No other process may be using it, and no command may still be
    /// running in it. `budget` is the bytes that [`Workspaces::make_room`] keeps it within.
    pub fn open(root: &Path, budget: u64) -> Result<Self> {
        let folder =
            fs::create_dir_all(root).and_then(|()| os::physical(root)).at("create", root)?;
        let trash = Trash::open(folder.join("trash"))?;
        let boot = os::boot();
        let mut shelf = Shelf::default();
        for slot in disk::children(&folder)?.iter().filter_map(|child| Slot::at(child.path())) {
            match stored::load::<Label>(&slot.label()) {
                Some(label) if label.boot == boot => shelf.kept.push(Kept::new(slot, label)),
                label => {
                    shelf.lost.extend(
                        label.map(|label| (label.project, "the worker's machine restarted")),
                    );
                    trash.put(slot.folder())?;
                }
            }
        }
        let marks = Marks::probe(&folder);
        Ok(Self(Arc::new(Pool { folder, budget, boot, marks, trash, shelf: shelf.into() })))
    }

    /// The warm workspaces, the most recently used first.
    pub fn warm(&self) -> Vec<WarmWorkspace> {
        let mut shelf = self.0.shelf.lock();
        shelf.kept.sort_by_key(|kept| Reverse(kept.last_used));
        let warm = |Kept { label, is_busy, .. }: &Kept| WarmWorkspace {
            busy: *is_busy,
            ..WarmWorkspace::new(label.project.clone(), label.source)
        };
        shelf.kept.iter().map(warm).collect()
    }

    /// Evicts idle workspaces, the least recently used first, until the rest fit the budget and the
    /// disk has room. False if it still has too little to start a command.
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

    /// Fills in `listing` if the choice needs one.
    pub(crate) fn claim(&self, plan: &Plan, listing: &mut Option<Listing>) -> Result<Claim> {
        let pool = &self.0;
        if plan.mode == WorkspaceMode::Fresh {
            return Ok(Claim::new(self, Slot::create(&pool.folder)?));
        }
        let PlacedSource { identity: source, commit, .. } = plan.tree.placed();
        let label = Label {
            project: plan.project.clone(),
            source,
            key: Key::of(plan, &pool.folder),
            boot: pool.boot.clone(),
        };
        if !pool.shelf.lock().has_clear_choice(&label, plan.tree) {
            *listing = Some(Listing::of(plan.tree)?);
        }

        let mut shelf = pool.shelf.lock();
        let has_room = shelf.has_room_for_another(plan.project, pool.budget);
        let mut nearest = shelf.nearest(&label, plan.tree, listing.as_ref());
        let is_far_return = (nearest.as_ref().zip(listing.as_ref()))
            .is_some_and(|(kept, listing)| kept.has_left_far(commit.as_ref(), listing));
        let is_split = nearest
            .take_if(|kept| is_far_return && has_room && kept.churn.pays_for_another())
            .is_some();
        let visit = Some(Visit { commit, is_far_return: is_far_return && !is_split });
        let Some(kept) = nearest else {
            let why_empty = if is_split { Some(SPLIT.to_owned()) } else { shelf.why_none(&label) };
            let slot = Slot::create(&pool.folder)?;
            shelf.kept.push(Kept { is_busy: true, ..Kept::new(slot.clone(), label.clone()) });
            let mut claim = Claim::new(self, slot);
            (claim.why_empty, claim.new_label, claim.visit) = (why_empty, Some(label), visit);
            return Ok(claim);
        };
        kept.is_busy = true;
        let mut claim = Claim::new(self, kept.slot.clone());
        claim.new_label = Some(label).filter(|label| *label != kept.label);
        claim.visit = visit;
        let record = kept.record.take();
        drop(shelf);
        claim.record = record.or_else(|| stored::load(&claim.slot.record()));
        if claim.record.is_none() {
            claim.why_empty = Some(UNFINISHED.to_owned());
        }
        Ok(claim)
    }
}

impl Pool {
    /// Measures the idle workspaces that may have grown. It keeps a command waiting only for the
    /// survey of a large one, which the command would otherwise make itself.
    fn measure(&self) {
        let mut unmeasured = Vec::new();
        for kept in self.shelf.lock().kept.iter_mut().filter(|kept| !kept.is_busy) {
            kept.record.iter_mut().for_each(|record| record.rest(&kept.slot));
            if mem::take(&mut kept.may_have_grown) {
                let known = kept.record.as_ref().and_then(|record| record.extent(&kept.slot));
                unmeasured.push((kept.slot.clone(), known));
            }
        }
        for (slot, known) in unmeasured {
            let (source, rest) = known.unwrap_or_else(|| (0, vec![slot.folder().to_owned()]));
            let size = source + rest.iter().map(|path| disk::size_of(path)).sum::<u64>();
            if let Some(kept) = self.shelf.lock().find(&slot) {
                kept.size = size;
            }
        }
    }

    /// Evicts one workspace if the total size meets the condition. False if none went.
    fn evict_if(&self, condition: impl Fn(u64) -> bool, why: &'static str) -> Result<bool> {
        let mut shelf = self.shelf.lock();
        let total = shelf.kept.iter().map(|kept| kept.size).sum();
        let oldest =
            shelf.kept.iter().filter(|kept| !kept.is_busy).min_by_key(|kept| kept.last_used);
        let Some(slot) = oldest.filter(|_| condition(total)).map(|kept| kept.slot.clone()) else {
            return Ok(false);
        };
        shelf.remove(&slot, Some(why));
        drop(shelf);
        self.discard(&slot).map(|()| true)
    }

    fn discard(&self, slot: &Slot) -> Result<()> {
        // Without its label, whatever remains of it is never used again.
        disk::remove(&slot.label())?;
        self.trash.put(slot.folder())
    }
}

impl Claim {
    fn new(workspaces: &Workspaces, slot: Slot) -> Self {
        let pool = Arc::clone(&workspaces.0);
        Self {
            pool,
            slot,
            record: None,
            why_empty: None,
            new_label: None,
            may_have_grown: true,
            visit: None,
            since: Instant::now(),
        }
    }

    pub(crate) fn save_label(&mut self) -> Result<()> {
        let Some(label) = self.new_label.take() else { return Ok(()) };
        stored::save(&self.slot.label(), &label)?;
        if let Some(kept) = self.pool.shelf.lock().find(&self.slot) {
            kept.label = label;
        }
        Ok(())
    }

    /// Throws away all that the slot holds, and keeps its path.
    pub(crate) fn empty(&self) -> Result<()> {
        disk::remove(&self.slot.record())?;
        disk::remove(&self.slot.clock().0)?;
        self.pool.trash.put(&self.slot.base())
    }

    /// Has the workspace discarded, and tells the project's next run why.
    pub(crate) fn give_up(&mut self, why: &'static str) {
        self.pool.shelf.lock().remove(&self.slot, Some(why));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut shelf = self.pool.shelf.lock();
        if let Some((kept, record)) = shelf.find(&self.slot).zip(self.record.take()) {
            (kept.record, kept.is_busy, kept.last_used) = (Some(record), false, SystemTime::now());
            kept.may_have_grown |= self.may_have_grown;
            let took = self.since.elapsed();
            if took > kept.churn.longest {
                // Without it, a restarted worker would merely add a workspace too soon.
                _ = stored::save(&self.slot.longest(), &took);
            }
            self.visit.take().into_iter().for_each(|visit| kept.churn.note(visit, took));
            return;
        }
        shelf.remove(&self.slot, None);
        drop(shelf);
        if let Err(problem) = self.pool.discard(&self.slot) {
            tracing::warn!("cannot discard a workspace: {problem}");
        }
    }
}
