//! Takes one workspace from whatever its last run left to exactly the source and valid output.

use std::{
    ffi::OsString,
    fs, mem,
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::{Invocation, StartingPoint, environment_as_text};
use toki_contain::Mount;
use toki_model::{IoContext, Result, WorkspaceMode};

use crate::{
    files::{CLOCK_WENT_BACK, Slot, disk},
    fixed_path,
    hooks::{self, HookRequest},
    output::{Activity, BuildOutput, Destination, Preserved},
    plan::Plan,
    pool::Claim,
    record::WorkspaceRecord,
    review::Review,
    source::{self, Listing, OutputFolder, Packages, Scan, Update},
    staleness::{Invalidation, SourceChanges},
};

/// Environment variables, by name.
type Variables = Vec<(OsString, OsString)>;

/// The work of readying one workspace for one command.
pub(crate) struct Preparation<'a> {
    plan: &'a Plan<'a>,
    claim: &'a Claim,
    slot: &'a Slot,
    base: PathBuf,
    record: WorkspaceRecord,
    preserved: Preserved,
    /// Whether the stored record has been removed, which it is before it becomes untrue.
    is_withdrawn: bool,
    invalidated: Option<String>,
}

/// The result of a [`Preparation`].
pub(crate) enum Prepared {
    Ready(Box<Ready>),
    /// The workspace cannot be trusted, for this reason.
    Unusable(&'static str),
}

/// A workspace that holds exactly the source and valid output.
pub(crate) struct Ready {
    pub(crate) record: WorkspaceRecord,
    pub(crate) invalidated: Option<String>,
    pub(crate) invocation: Invocation,
    /// The mount for the fixed path, or why a Cargo command gets none. Other commands have neither.
    pub(crate) mount: Option<Result<Mount, String>>,
    /// What the command's environment needs, or why it may not run. The workspace is valid anyway.
    pub(crate) variables: Result<Variables>,
}

impl<'a> Preparation<'a> {
    pub(crate) fn new(plan: &'a Plan, claim: &'a Claim, record: WorkspaceRecord) -> Self {
        let (kept, side_outputs) = (plan.kept_paths(), record.inputs.side_outputs());
        Self {
            plan,
            claim,
            slot: &claim.slot,
            base: claim.slot.base(),
            preserved: Preserved { kept, side_outputs, profiles: Vec::new() },
            record,
            is_withdrawn: false,
            invalidated: None,
        }
    }

    /// Prepares the workspace for a command that starts in `directory`. `listing` is given if the
    /// source is another than the record's.
    pub(crate) fn run(mut self, listing: Option<&Listing>, directory: &Path) -> Result<Prepared> {
        let (base, clock) = (self.base.clone(), self.slot.clock());
        fs::create_dir_all(&base).at("create", &base)?;
        let mut scan = self.record.scan_cache.scan_before_run(&base, &self.record.source)?;
        let review = Review::read(self.slot, &self.record, &mut self.preserved)?;
        let activity = review.activity(&self.record);
        if !clock.pass(activity.end)? {
            return Ok(Prepared::Unusable(CLOCK_WENT_BACK));
        }
        let outputs_before: Vec<_> = self.record.source.outputs.keys().cloned().collect();

        let mut invalidation = Invalidation::new(&base, self.plan.tree.root(), &review.output);
        invalidation.check_out_dirs(&activity);
        let strays = self.review_last_run(&scan, &review, &activity)?;
        scan.strays = self.preserved.removable(&base, mem::take(&mut scan.strays))?;
        let update = self.update_source(&scan, listing, activity.start())?;
        self.invalidate(invalidation, &update, &strays)?;

        let invocation = self.resolve_command(directory)?;
        let mount = invocation.cargo().map(|cargo| fixed_path::choose(self.plan, self.slot, cargo));
        let variables = self.ready_for(&invocation, mount.iter().flatten().next(), &strays)?;
        if self.is_withdrawn && self.plan.mode == WorkspaceMode::Warm {
            self.record.save_if_small(self.slot)?;
        }
        // An edit within the tick in which a file was written would leave its stamp as it is.
        if !update.written.is_empty() {
            clock.tick()?;
        }
        let has_new_outputs = self.record.source.outputs.keys().ne(&outputs_before);
        self.record.scan_cache.begin_run(has_new_outputs || listing.is_some_and(|it| it.is_whole));
        let Self { record, invalidated, .. } = self;
        Ok(Prepared::Ready(Box::new(Ready { record, invalidated, invocation, mount, variables })))
    }

    /// Removes the stored record, so that a worker that is killed from here on starts empty.
    fn withdraw_record(&mut self) -> Result<()> {
        if !mem::replace(&mut self.is_withdrawn, true) {
            disk::remove(&self.slot.record())?;
        }
        Ok(())
    }

    /// Records what the last run's builds used, and clears the output folders of all else. Returns
    /// the strays there, of which the preserved parts are left.
    fn review_last_run(
        &mut self,
        scan: &Scan,
        review: &Review,
        activity: &Activity,
    ) -> Result<Vec<PathBuf>> {
        let unwanted = review.unwanted(activity)?;
        if review.has_builds(activity) {
            self.withdraw_record()?;
            review.add_builds(&mut self.record, scan, activity, &unwanted, &self.preserved);
            self.record.checked_at = self.slot.clock().last_reading();
            self.preserved.side_outputs = self.record.inputs.side_outputs();
            hooks::remove_traces(self.slot)?;
        }
        let all = [&unwanted.strays[..], &unwanted.disposable].concat();
        self.preserved.remove_others(&self.base, all)?;
        Ok(unwanted.strays)
    }

    /// Writes the source and its version control metadata.
    fn update_source(
        &mut self,
        scan: &Scan,
        listing: Option<&Listing>,
        built_from: Option<SystemTime>,
    ) -> Result<Update> {
        let (tree, mut update) = (self.plan.tree, Update::default());
        if listing.is_some() || !scan.is_empty() {
            self.withdraw_record()?;
            update = source::update(
                &self.base,
                tree,
                &mut self.record.source,
                scan,
                listing,
                built_from,
            )?;
        }
        if listing.is_some()
            || !update.written.is_empty()
            || !self.record.source.metadata.is_current(&self.base, tree)
        {
            self.withdraw_record()?;
            let source = &mut self.record.source;
            let mut metadata = mem::take(&mut source.metadata);
            // A repair changes files, but not what they say.
            let is_repair = listing.is_none() && metadata.describes(tree);
            let changes =
                metadata.write(&self.base, tree, &update.written, |it| source.holds(it))?;
            update.changes.extend(changes.into_iter().filter(|_| !is_repair));
            source.metadata = metadata;
        }
        Ok(update)
    }

    /// Makes Cargo rebuild the units that used something which has changed.
    fn invalidate(
        &mut self,
        mut invalidation: Invalidation,
        update: &Update,
        strays: &[PathBuf],
    ) -> Result<()> {
        let WorkspaceRecord { source, packages, inputs, .. } = &mut self.record;
        let earlier = (update.changes.iter().any(|change| packages.may_depend_on(&change.path)))
            .then(|| mem::replace(packages, Packages::read(&self.base, source)));
        invalidation.check_others(inputs, &update.changes);
        invalidation.check_nested(packages, &update.changes);
        if !update.changes.is_empty() {
            let (root, packages) =
                (self.plan.tree.root(), [earlier.as_ref().unwrap_or(packages), packages]);
            let changes = SourceChanges::new(&self.base, root, &update.changes, packages);
            invalidation.check_source(inputs, &changes);
        }
        if !invalidation.is_empty() {
            self.withdraw_record()?;
            self.invalidated =
                invalidation.apply(&mut self.record.inputs, &mut self.preserved, strays)?;
        }
        Ok(())
    }

    fn resolve_command(&self, directory: &Path) -> Result<Invocation> {
        hooks::hide_from_cargo(self.slot)?;
        let environment = &environment_as_text(self.plan.environment);
        let start = StartingPoint { directory, environment, declared: self.plan.declared };
        Ok(Invocation::resolve(self.plan.command, start))
    }

    /// Readies the command's output folders and hooks. Returns the variables that it needs, or why it
    /// may not run.
    fn ready_for(
        &mut self,
        invocation: &Invocation,
        mount: Option<&Mount>,
        strays: &[PathBuf],
    ) -> Result<Result<Variables>> {
        let seen = |path: &Path| mount.map_or_else(|| path.into(), |mount| mount.inside(path));
        let destination = (invocation.cargo())
            .map_or(Ok(None), |cargo| Destination::of(cargo, &self.base, &self.record.source));
        let mut variables = match destination {
            Ok(Some(destination)) => self.adopt(destination)?,
            Ok(None) => Vec::new(),
            Err(problem) => return Ok(Err(problem)),
        };
        if self.plan.mode == WorkspaceMode::Warm {
            let seen_base = seen(&self.base);
            self.relocate(&seen_base, strays)?;
            let WorkspaceRecord { source, inputs, hook_settings, .. } = &mut self.record;
            let request = HookRequest {
                cargo: invocation.cargo(),
                mount,
                environment: self.plan.environment,
                outputs: source.outputs.keys().cloned().collect(),
                assembly_crates: inputs.assembly_crates.clone(),
                side_outputs: inputs.side_outputs_by_unit(&seen_base),
                base: seen_base.into(),
            };
            variables.extend(self.claim.pool.hooks.install(self.slot, request, hook_settings)?);
        }
        let as_seen = |(name, path): (_, OsString)| (name, seen(path.as_ref()).into());
        Ok(Ok(variables.into_iter().map(as_seen).collect()))
    }

    /// Notes the path at which the command will see the base. If earlier builds saw another, it
    /// removes all output that may name that one.
    fn relocate(&mut self, seen_base: &Path, strays: &[PathBuf]) -> Result<()> {
        if self.record.seen_base.as_deref() == Some(seen_base) {
            return Ok(());
        }
        self.withdraw_record()?;
        let Some(earlier) = self.record.seen_base.replace(seen_base.into()) else { return Ok(()) };
        let WorkspaceRecord { source, packages, inputs, .. } = &mut self.record;
        let output = BuildOutput::read(&self.base, source, &self.preserved)?;
        for profile in &output.profiles {
            self.claim.pool.trash.put(&profile.join("incremental"))?;
        }
        let mut invalidation = Invalidation::new(&self.base, self.plan.tree.root(), &output);
        invalidation.check_path(inputs, packages, &earlier)?;
        let reason = invalidation.apply(inputs, &mut self.preserved, strays)?;
        self.invalidated = reason.or(self.invalidated.take());
        Ok(())
    }

    /// Records where the command will build, and empties a folder that was filled under another
    /// configuration.
    fn adopt(&mut self, destination: Destination) -> Result<Variables> {
        let Destination { cargo_root, folders, configuration, variables } = destination;
        let wanted = OutputFolder { owner: cargo_root, configuration };
        for folder in folders {
            if self.record.source.outputs.get(&folder) == Some(&wanted) {
                continue;
            }
            self.withdraw_record()?;
            if self.record.source.outputs.insert(folder.clone(), wanted.clone()).is_none() {
                continue;
            }
            let children = disk::children(&self.base.join(&*folder))?;
            let built = children.iter().map(|child| folder.join(child.file_name()));
            let built = built.filter(|path| !self.record.source.holds(path)).collect();
            self.preserved.side_outputs.clear();
            for path in self.preserved.removable(&self.base, built)? {
                self.claim.pool.trash.put(&self.base.join(path))?;
                self.invalidated = Some("everything: Cargo's configuration changed".to_owned());
            }
        }
        Ok(variables)
    }
}
