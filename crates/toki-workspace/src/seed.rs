//! Makes and uses seeds: clones that travel between machines.
//!
//! A seed's folder is laid out like a slot, with one file that holds the label and the record. It
//! has no file named `label`, so one that a killed worker leaves behind is never used.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use toki_model::{IoContext, Problem, Result, Start};

use crate::{
    cloning::{self, CloneOptions},
    files::{Slot, storage},
    hooks::BuildProgress,
    output::Preserved,
    plan::{Plan, SeedLabel},
    pool::{Claim, Label, Origin, Pool},
    record::WorkspaceRecord,
    review::Review,
};

/// The means to make a seed of one run's build, during the run or after it.
pub struct SeedMaker {
    pool: Arc<Pool>,
    slot: Slot,
    label: SeedLabel,
}

/// A folder of build output that is ready to be packed. Dropping this deletes it.
pub struct Seed {
    pool: Arc<Pool>,
    slot: Slot,
}

/// How long the builds in a workspace have taken, with those of its origins.
#[derive(Clone, Copy, Debug)]
pub struct BuildTime {
    /// All of it.
    pub total: Duration,
    /// The part since the workspace started from a seed, or last made one.
    pub unseeded: Duration,
}

impl SeedMaker {
    /// Returns none if a build may have stored a secret, or ran before the system last changed.
    pub(crate) fn new(claim: &Claim) -> Option<Self> {
        let label = claim.label.as_ref().filter(|Label { lineage, .. }| {
            !lineage.has_seen_secret && lineage.system == claim.pool.digests.system()
        })?;
        let (pool, slot) = (Arc::clone(&claim.pool), claim.slot.clone());
        Some(Self { pool, slot, label: seed_label(label, claim) })
    }

    /// Returns what the seed will be chosen by.
    pub fn label(&self) -> &SeedLabel {
        &self.label
    }

    /// Waits until the command has ended its build. Returns none if it built nothing, or if the
    /// workspace has another source by now.
    pub fn wait_for_build(&self) -> Option<BuildTime> {
        while !self.pool.wait_for_build(&self.slot, &|| true) {}
        if BuildProgress::of(&self.slot) == BuildProgress::NotBegun {
            return None;
        }
        let origin = self.hold()?;
        let record: WorkspaceRecord = storage::load(&self.slot.record())?;
        let review = Review::read(&self.slot, &record, &mut Preserved::default()).ok()?;
        let total = record.build_time + review.activity(&record).duration();
        Some(BuildTime { total, unseeded: total.saturating_sub(origin.label.lineage.seeded_time) })
    }

    /// Clones what the builds made, and nothing that tests wrote.
    pub fn make(self) -> Result<Seed> {
        let moved_on = || Problem::internal("the workspace has moved on to another run");
        let origin = self.hold().ok_or_else(moved_on)?;
        let seed = Seed { slot: Slot::create(&self.pool.folder)?, pool: Arc::clone(&self.pool) };
        let record = cloning::clone(&self.slot, &seed.slot, &CloneOptions::default())?.record;
        if !origin.is_trusted() {
            return Err(moved_on());
        }
        let mut label = Label::clone(&origin.label);
        label.lineage.kinds.insert(self.label.command);
        label.lineage.seeded_time = record.build_time;
        origin.note_seeded(record.build_time);
        storage::save(&description(&seed.slot), &(label, record))?;
        Ok(seed)
    }

    fn hold(&self) -> Option<Origin> {
        self.pool.hold(&self.slot).filter(|origin| origin.label.source == self.label.source)
    }
}

impl Seed {
    /// Returns the folder. Its files' modification times must survive the journey.
    pub fn folder(&self) -> &Path {
        self.slot.folder()
    }
}

impl Drop for Seed {
    fn drop(&mut self) {
        if let Err(problem) = self.pool.discard(&self.slot) {
            tracing::warn!("cannot discard a seed's folder: {problem}");
        }
    }
}

/// Fills an empty slot from a seed. Returns false if there is none that suits.
pub(crate) fn download(claim: &mut Claim, plan: &Plan) -> Result<bool> {
    let seed = Slot::unnamed(claim.slot.scratch());
    let filled = fill_from(&seed, claim, plan);
    let is_partial = filled != Ok(true) && seed.folder().exists();
    claim.pool.trash.put(seed.folder())?;
    // The download may have filled the disk, and the build that takes its place needs the room.
    if is_partial {
        claim.pool.trash.wait();
    }
    filled
}

fn fill_from(seed: &Slot, claim: &mut Claim, plan: &Plan) -> Result<bool> {
    let source = plan.seeds.filter(|_| plan.fixed_path.is_ok());
    let Some((source, wanted)) = source.zip(claim.label.as_ref()) else { return Ok(false) };
    let Some(id) = source.download(&seed_label(wanted, claim), seed.folder()) else {
        return Ok(false);
    };
    let described = storage::load::<(Label, WorkspaceRecord)>(&description(seed));
    let Some((label, mut record)) = described.filter(|(label, _)| label.suits(wanted)) else {
        return Ok(false);
    };
    let now = claim.slot.clock().tick()?;
    // Cargo compares the times of files, so it would miss an edit that is older than the output.
    if record.built_until >= now {
        return Err(Problem::internal("it was built later than this machine's clock says it is"));
    }
    for (from, to) in [(seed.base(), claim.slot.base()), (seed.hooks(), claim.slot.hooks())] {
        fs::rename(from, &to).at("create", &to)?;
    }
    (record.checked_at, record.seed) = (now, Some(id));
    if let Some(Label { lineage, .. }) = &mut claim.label {
        (lineage.kinds, lineage.seeded_time) = (label.lineage.kinds, label.lineage.seeded_time);
    }
    (claim.record, claim.start, claim.invalidated) = (Some(record), Start::Downloaded, None);
    Ok(true)
}

fn seed_label(label: &Label, claim: &Claim) -> SeedLabel {
    SeedLabel {
        project: label.project.clone(),
        key: label.key.for_seeds(&label.lineage.system),
        command: claim.kind,
        source: label.source,
        commit: label.commit.clone(),
    }
}

fn description(seed: &Slot) -> PathBuf {
    seed.folder().join("seed")
}
