//! One workspace, while a command has it.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use toki_cargo::{CargoInvocation, Invocation};
use toki_model::{
    ArtifactFilter, Code, Command, Environment, Exit, Problem, Project, RelativePath, Result,
    WorkspaceMode,
};
use toki_source::{Kind, Tree};

use crate::{
    Aftermath, Found,
    activity::Activity,
    artifacts::Search,
    clock::CLOCK_WENT_BACK,
    disk,
    listing::Listing,
    os,
    output::Output,
    pool::{Claim, UNFINISHED, Workspaces},
    preparation::{Preparation, Prepared, Ready},
    record::Record,
};

/// What a workspace is wanted for.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// The project whose warm workspaces may be reused.
    pub project: &'a Project,
    /// The source to place.
    pub tree: &'a dyn Tree,
    /// Whether earlier build output may be reused.
    pub mode: WorkspaceMode,
    /// As its user gave it.
    pub command: &'a Command,
    /// Where the command starts, from the repository's root.
    pub directory: &'a RelativePath,
    /// The command's complete environment. Each value of a variable that can affect a build gets a
    /// workspace of its own, so leave out whatever differs for every attempt.
    pub environment: &'a [(OsString, OsString)],
    /// The part of it that the request declared.
    pub declared: &'a Environment,
}

/// A folder that holds exactly the source and sound build output. Dropping it gives it back; every
/// process of the command must have ended by then.
pub struct Workspace {
    claim: Claim,
    root: PathBuf,
    directory: PathBuf,
    invocation: Invocation,
    invalidated: Option<String>,
    variables: Vec<(OsString, OsString)>,
    is_new_source: bool,
    is_disk_suspect: bool,
}

impl Workspaces {
    /// Takes the project's idle workspace whose last source is nearest, or makes another, and
    /// readies it for the command.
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
        let mut invalidated = claim.why_empty.take();
        let (base, source) = (claim.slot.base(), Some(plan.tree.placed().identity));
        let ready = loop {
            let is_new_source = claim.record.as_ref().is_none_or(|record| record.source != source);
            if is_new_source && listing.as_ref().is_none_or(|it: &Listing| !it.is_whole) {
                let edits = claim.record.as_ref().and_then(|it| Listing::of_edits(plan.tree, it));
                listing = Some(edits.map_or_else(|| Listing::of(plan.tree), Ok)?);
            }
            let listing = listing.as_ref().filter(|_| is_new_source);
            let folders =
                listing.map(|new| &new.folders).or(claim.record.as_ref().map(|old| &old.folders));
            if !folders.is_some_and(|folders| folders.contains(start.as_path())) {
                return Err(directory_missing(plan));
            }

            let record = claim.record.take();
            let was_empty = record.is_none();
            if was_empty {
                claim.empty()?;
            }
            claim.save_label()?;
            let (pool, record) = (&claim.pool, record.unwrap_or_default());
            let preparation = Preparation::new(plan, &claim.slot, &pool.trash, pool.marks, record);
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
            invalidated = Some(why.to_owned());
        };

        let Ready { record, invalidated: reason, invocation, variables } = *ready;
        claim.record = Some(record);
        Ok(Workspace {
            root: base.join(plan.tree.root()).components().collect(),
            directory: base.join(start).components().collect(),
            invalidated: invalidated.map(|why| format!("everything: {why}")).or(reason),
            invocation,
            variables: variables?,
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
    /// The repository's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the command starts.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The folder that holds the repository and all that was sent with it.
    pub fn source_folder(&self) -> PathBuf {
        self.claim.slot.base()
    }

    /// The plan's command, resolved against the source as it lies here.
    pub fn invocation(&self) -> &Invocation {
        &self.invocation
    }

    /// Which earlier output was thrown away or could not be used, and why.
    pub fn invalidated(&self) -> Option<&str> {
        self.invalidated.as_deref()
    }

    /// Variables that the command **must** get on top of the plan's. They keep Cargo's output in the
    /// workspace when a setting such as `build.target-dir` points elsewhere; usually there are none.
    pub fn variables(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    /// Call it once the command has started: a large workspace saves its record meanwhile.
    pub fn catch_up(&mut self) {
        if let Some(Err(problem)) = self.claim.record.as_mut().map(|it| it.save(&self.claim.slot)) {
            tracing::warn!("a workspace will not outlast this worker: {problem}");
        }
    }

    /// Notes that the command spoke of a full disk, so that more free space still counts as none.
    pub fn suspect_full_disk(&mut self) {
        self.is_disk_suspect = true;
    }

    /// The source's links that lead to something on this machine outside it, from the root.
    pub fn links_outside(&self) -> Result<Vec<PathBuf>> {
        let base = self.claim.slot.base();
        let links = self.record()?.files.iter().filter(|(_, file)| file.kind == Kind::Link);
        let outside = (links.map(|(place, _)| base.join(&**place)))
            .filter(|link| os::physical(link).is_ok_and(|target| !target.starts_with(&base)));
        let mut outside: Vec<_> =
            outside.map(|link| link.strip_prefix(&self.root).unwrap_or(&link).to_owned()).collect();
        outside.sort();
        Ok(outside)
    }

    /// The files that were asked for, once the command has ended.
    pub fn artifacts(&self, wanted: &ArtifactFilter) -> Result<Found> {
        let (base, record) = (self.claim.slot.base(), self.record()?);
        let profiles = Output::read(&base, record)?.profiles;
        let (root, directory) = (self.root(), self.directory());
        Search { base: &base, root, directory, profiles: &profiles, since: record.built_until }
            .find(wanted)
    }

    fn record(&self) -> Result<&Record> {
        self.claim.record.as_ref().ok_or_else(no_record)
    }

    /// Reports what the command did, and gives the workspace back. `exit` is none if the command was
    /// killed or never started. The contents of changed files are copied to `keep/<digest>`.
    pub fn finish(mut self, tree: &dyn Tree, exit: Option<Exit>, keep: &Path) -> Result<Aftermath> {
        self.catch_up();
        let (slot, record) = (&self.claim.slot, self.claim.record.as_mut().ok_or_else(no_record)?);
        let has_failed = exit.is_some_and(|exit| !exit.is_success());
        let is_full = exit.is_none_or(|exit| !exit.is_success())
            && disk::is_full(slot.folder(), self.is_disk_suspect);
        let output = Output::read(&slot.base(), record)?;
        let compiled = Activity::after(record.built_until, &output.units).packages().len() as u32;
        let mut aftermath =
            Aftermath { compiled, disk_full: has_failed && is_full, ..Aftermath::default() };
        if is_full {
            // Any file in it may have been cut short.
            self.claim.give_up("the disk was full");
            return Ok(aftermath);
        }
        let survey = record.survey_after_run(&slot.base())?;
        let is_as_prepared = compiled == 0 && survey.is_undisturbed() && output.strays.is_empty();
        aftermath.collect(slot, record, &survey, tree, keep)?;

        if slot.clock().pass(record.built_until) == Ok(false) {
            self.claim.give_up(CLOCK_WENT_BACK);
        }
        self.claim.may_have_grown = self.is_new_source || !is_as_prepared;
        Ok(aftermath)
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Workspace").field(&self.root).finish()
    }
}
