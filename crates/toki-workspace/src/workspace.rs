//! One workspace, while a command has it.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use toki_cargo::{CargoInvocation, Invocation};
use toki_contain::Mount;
use toki_model::{
    ArtifactFilter, AttemptId, Code, Exit, FixedPath, Observation, Problem, RelativePath, Result,
    RunDetails, WorkspaceMode, millis,
};
use toki_source::{Kind, Tree};

use crate::{
    files::{CLOCK_WENT_BACK, disk, os, shown},
    hooks,
    output::{Activity, BuildOutput, Job, Preserved},
    plan::Plan,
    pool::{Claim, UNFINISHED, Workspaces},
    preparation::{Preparation, Prepared, Ready},
    record::WorkspaceRecord,
    results::{ArtifactSearch, FileVersion, FoundArtifacts, LastAttempt, RunChanges, absent_paths},
    seed::SeedMaker,
    source::Listing,
};

/// A folder that holds exactly the source and valid build output. Dropping it gives it back; every
/// process of the command must have ended by then.
pub struct Workspace {
    claim: Claim,
    root: PathBuf,
    directory: PathBuf,
    invocation: Invocation,
    invalidated: Option<String>,
    mount: Option<Result<Mount, String>>,
    variables: Vec<(OsString, OsString)>,
    mode: WorkspaceMode,
    is_new_source: bool,
    is_disk_suspect: bool,
}

impl Workspaces {
    /// Gets the command a workspace with the nearest build output, and readies it. It may wait for
    /// another command's first build, to clone that.
    ///
    /// If it is uncertain where the command builds, earlier output could escape invalidation, so the
    /// command gets a fresh workspace.
    pub fn prepare(&self, plan: &Plan) -> Result<Workspace> {
        let workspace = self.prepare_as_planned(plan)?;
        match workspace.invocation.cargo().and_then(CargoInvocation::uncertainty) {
            Some(why) if plan.mode == WorkspaceMode::Warm => {
                drop(workspace);
                let fresh =
                    self.prepare_as_planned(&Plan { mode: WorkspaceMode::Fresh, ..*plan })?;
                Ok(Workspace { invalidated: Some(format!("everything: {why}")), ..fresh })
            }
            _ => Ok(workspace),
        }
    }

    fn prepare_as_planned(&self, plan: &Plan) -> Result<Workspace> {
        let start =
            plan.directory.below(plan.tree.root()).ok_or_else(|| directory_missing(plan))?;
        let mut listing = None;
        let mut claim = self.claim(plan, &mut listing)?;
        disk::remove(&claim.slot.attempt())?;
        let mut invalidated = claim.invalidated.take();
        let (base, source) = (claim.slot.base(), Some(plan.tree.placed().identity));
        let ready = loop {
            let placed = claim.record.as_ref().map(|record| &record.source);
            let is_new_source = placed.is_none_or(|placed| placed.identity != source);
            if is_new_source && listing.as_ref().is_none_or(|it: &Listing| !it.is_whole) {
                let edits = placed.and_then(|it| Listing::of_edits(plan.tree, it));
                listing = Some(edits.map_or_else(|| Listing::of(plan.tree), Ok)?);
            }
            let listing = listing.as_ref().filter(|_| is_new_source);
            let folders = listing.map(|new| &new.folders).or(placed.map(|old| &old.folders));
            if !folders.is_some_and(|folders| folders.contains(start.as_path())) {
                return Err(directory_missing(plan));
            }

            let record = claim.record.take();
            let was_empty = record.is_none();
            if was_empty {
                claim.empty()?;
            }
            claim.save_label()?;
            let preparation = Preparation::new(plan, &claim, record.unwrap_or_default());
            let why = match preparation.run(listing, &base.join(&start)) {
                Ok(Prepared::Ready(ready)) => break ready,
                Ok(Prepared::Unusable(why)) => why,
                Err(problem) if problem.code == Code::Io && !was_empty => {
                    tracing::warn!("a workspace starts empty: {problem}");
                    "what the last run left could not be cleared up"
                }
                Err(problem) => {
                    if !was_empty {
                        claim.give_up(UNFINISHED);
                    }
                    return Err(problem);
                }
            };
            invalidated = Some(format!("everything: {why}"));
        };

        let Ready { record, invalidated: reason, invocation, mount, variables } = *ready;
        claim.record = Some(record);
        claim.allow_clones();
        Ok(Workspace {
            root: base.join(plan.tree.root()).components().collect(),
            directory: base.join(start).components().collect(),
            invalidated: invalidated.or(reason),
            mount,
            invocation,
            variables: variables?,
            mode: plan.mode,
            is_new_source: listing.is_some(),
            is_disk_suspect: false,
            claim,
        })
    }
}

fn no_record() -> Problem {
    Problem::internal("a workspace has no record")
}

fn directory_missing(plan: &Plan) -> Problem {
    Problem::new(
        Code::DirectoryMissing,
        format!(
            "the source has no folder {:?} for the command to start in",
            plan.directory.as_str()
        ),
        "a folder is sent only with a file in it that is not ignored; start from another",
    )
}

impl Workspace {
    /// Returns the repository's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the folder in which the command starts.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the folder that holds the repository and all that was sent with it.
    pub fn source_folder(&self) -> PathBuf {
        self.claim.slot.base()
    }

    /// Returns the plan's command, resolved against the source as it lies here.
    pub fn invocation(&self) -> &Invocation {
        &self.invocation
    }

    /// Returns which earlier output was thrown away or could not be used, and why.
    pub fn invalidated(&self) -> Option<&str> {
        self.invalidated.as_deref()
    }

    /// Returns the variables that the command **must** get on top of the plan's; usually none. They
    /// override a `build.target-dir` outside the workspace, and put the hooks before a user's wrapper.
    pub fn variables(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    /// Returns the mount with which the command **must** be started, if it gets the fixed path. This
    /// type's paths are the real ones, but its [variables](Self::variables) are as the command sees them.
    pub fn mount(&self) -> Option<&Mount> {
        self.mount.as_ref()?.as_ref().ok()
    }

    /// Returns the means to make a seed of this run's build, if other machines may use one.
    pub fn seed_maker(&self) -> Option<SeedMaker> {
        self.mount().and_then(|_| SeedMaker::new(&self.claim))
    }

    /// Says where the build output came from, and whether the command has the fixed path.
    pub fn describe(&self, details: &mut RunDetails) {
        details.start = Some(self.claim.start);
        details.seed = self.claim.record.as_ref().and_then(|record| record.seed);
        details.fixed_path = (self.mount.as_ref())
            .map(|mount| mount.as_ref().map_or_else(FixedPath::disabled, |_| FixedPath::enabled()));
    }

    /// Saves a large workspace's record. Call it once the command has started.
    pub fn catch_up(&mut self) {
        if let Some(Err(problem)) = self.claim.record.as_mut().map(|it| it.save(&self.claim.slot)) {
            tracing::warn!("a workspace will not outlast this worker: {problem}");
        }
        self.claim.allow_clones();
    }

    /// Notes that the command spoke of a full disk, so that more free space still counts as none.
    pub fn suspect_full_disk(&mut self) {
        self.is_disk_suspect = true;
    }

    /// Returns whether the builds of the source's packages were observed, so far; none for a fresh
    /// workspace, which has no use for that.
    pub fn observation(&self) -> Option<Observation> {
        let record = self.claim.record.as_ref().filter(|_| self.mode == WorkspaceMode::Warm)?;
        let of_worker = self.claim.pool.hooks.observation();
        if of_worker != Observation::observed() {
            return Some(of_worker);
        }
        let traces = hooks::read_traces(&self.claim.slot).unwrap_or_default();
        let latest = traces.iter().filter_map(|(it, _)| Some((&*it.package, it.gap.as_deref()?)));
        let gaps = latest.chain(record.inputs.gaps());
        Some(match gaps.filter(|(package, _)| record.packages.is_local(package)).min() {
            Some((package, gap)) => Observation::conservative(format!("{package}: {gap}")),
            None => of_worker,
        })
    }

    /// Lists paths that the observed builds looked for and did not find, from the repository's root.
    pub fn absent_paths(&self) -> Result<Vec<RelativePath>> {
        absent_paths(&self.claim.slot, self.record()?, &self.root)
    }

    /// Lists the folders of Cargo's output that the source has and that were not placed, as a user
    /// knows them.
    pub fn left_out(&self) -> Result<Vec<String>> {
        let root = self.root.strip_prefix(self.claim.slot.base()).unwrap_or(&self.root);
        Ok(self.record()?.source.left_out.iter().map(|folder| shown(folder, root)).collect())
    }

    /// Lists the source's links that lead to something on this machine outside it, from the root.
    pub fn links_outside(&self) -> Result<Vec<PathBuf>> {
        let base = self.claim.slot.base();
        let links = self.record()?.source.files.iter().filter(|(_, file)| file.kind == Kind::Link);
        let outside = (links.map(|(path, _)| base.join(&**path)))
            .filter(|link| os::physical(link).is_ok_and(|target| !target.starts_with(&base)));
        let mut outside: Vec<_> =
            outside.map(|link| link.strip_prefix(&self.root).unwrap_or(&link).to_owned()).collect();
        outside.sort();
        Ok(outside)
    }

    /// Finds the files that were asked for, once the command has ended.
    pub fn artifacts(&self, wanted: &ArtifactFilter) -> Result<FoundArtifacts> {
        self.search(|search| search.find(wanted))
    }

    /// Returns the present state of each file that a glob matches, from the command's folder or the root.
    pub fn file_versions(&self, glob: &str) -> Result<BTreeSet<FileVersion>> {
        self.search(|search| search.find_versions(glob))
    }

    fn search<T>(&self, find: impl FnOnce(ArtifactSearch<'_>) -> Result<T>) -> Result<T> {
        let (base, record) = (self.claim.slot.base(), self.record()?);
        let output = &BuildOutput::read(&base, &record.source, &Preserved::default())?;
        let (root, directory, mount) = (self.root(), self.directory(), self.mount());
        find(ArtifactSearch {
            base: &base,
            root,
            directory,
            output,
            mount,
            since: record.built_until,
        })
    }

    /// Lists the programs that Cargo has built under a hashed name, as it does a test binary. Earlier
    /// runs may have built them, from another source.
    pub fn hashed_programs(&self) -> Result<Vec<PathBuf>> {
        let (base, record) = (self.claim.slot.base(), self.record()?);
        BuildOutput::read(&base, &record.source, &Preserved::default())?.hashed_programs()
    }

    /// Notes that the files here are this attempt's, for [`Workspaces::left_by`]. Its command must
    /// have ended.
    pub fn note_attempt(&self, attempt: &AttemptId) -> Result<()> {
        LastAttempt::save(&self.claim.slot, attempt, &self.root, self.mount())
    }

    fn record(&self) -> Result<&WorkspaceRecord> {
        self.claim.record.as_ref().ok_or_else(no_record)
    }

    /// Reports what the command did, and gives the workspace back. `exit` is none if the command was
    /// killed or never started. The contents of changed files are copied to `copies/<digest>`.
    pub fn finish(
        mut self,
        tree: &dyn Tree,
        exit: Option<Exit>,
        copies: &Path,
    ) -> Result<RunChanges> {
        self.catch_up();
        let (slot, record) = (&self.claim.slot, self.claim.record.as_mut().ok_or_else(no_record)?);
        let has_failed = exit.is_some_and(|exit| !exit.is_success());
        let is_full = exit.is_none_or(|exit| !exit.is_success())
            && disk::is_full(slot.folder(), self.is_disk_suspect);
        let output = BuildOutput::read(&slot.base(), &record.source, &Preserved::default())?;
        let activity = Activity::after(record.built_until, record.checked_at, &output);
        let mut changes = RunChanges {
            compiled: activity.package_count() as u32,
            build_ms: millis(activity.duration()),
            disk_full: has_failed && is_full,
            ..RunChanges::default()
        };
        if is_full {
            // Any file in it may have been cut short.
            self.claim.give_up("the disk was full");
            return Ok(changes);
        }
        let is_finished = |job: &Job| job.work.finished.is_some();
        let has_built = !activity.jobs.is_empty() && activity.jobs.iter().all(is_finished);
        let scan = record.scan_cache.scan_after_run(&slot.base(), &record.source)?;
        let is_as_prepared =
            activity.jobs.is_empty() && scan.is_empty() && output.strays.is_empty();
        changes.collect(slot, &record.source, &scan, tree, copies)?;
        changes.note_left(&self.root, output.extras());

        if slot.clock().pass(record.built_until) == Ok(false) {
            self.claim.give_up(CLOCK_WENT_BACK);
        }
        self.claim.needs_measuring = self.is_new_source || !is_as_prepared;
        if exit.is_some() || has_built {
            self.claim.note_built()?;
        }
        Ok(changes)
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Workspace").field(&self.root).finish()
    }
}
