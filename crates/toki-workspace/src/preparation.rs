//! Takes one workspace from whatever its last run left to exactly the source and valid output.

use std::{
    ffi::OsString,
    fs, mem,
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::{Invocation, StartingPoint, environment_as_text};
use toki_model::{IoContext, Result, WorkspaceMode};

use crate::{
    files::{CLOCK_WENT_BACK, Slot, disk},
    hooks::{self, HookRequest, Trace},
    output::{Activity, BuildOutput, Destination, Leftovers, Preserved},
    plan::Plan,
    pool::Claim,
    record::WorkspaceRecord,
    source::{self, Listing, OutputFolder, Packages, Scan, Update},
    staleness::{Invalidation, LastRun, SourceChanges},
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
    /// What the command's environment needs, or why it may not run. The workspace is valid anyway.
    pub(crate) variables: Result<Variables>,
}

impl<'a> Preparation<'a> {
    pub(crate) fn new(plan: &'a Plan, claim: &'a Claim, record: WorkspaceRecord) -> Self {
        let kept = plan.keep.iter().filter_map(|path| path.below(plan.tree.root())).collect();
        let side_outputs = record.inputs.side_outputs();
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
        let traces = hooks::read_traces(self.slot)?;
        let written = traces.iter().flat_map(|(trace, _)| trace.written());
        self.preserved.side_outputs.extend(written.map(Path::to_owned));
        let output = BuildOutput::read(&base, &self.record.source, &self.preserved)?;
        let activity = Activity::after(self.record.built_until, self.record.checked_at, &output);
        if !clock.pass(activity.end)? {
            return Ok(Prepared::Unusable(CLOCK_WENT_BACK));
        }
        let outputs_before: Vec<_> = self.record.source.outputs.keys().cloned().collect();

        let mut invalidation = Invalidation::new(&base, self.plan.tree.root(), &output);
        invalidation.check_out_dirs(&activity);
        let strays = self.review_last_run(&scan, &output, &activity, &traces)?;
        scan.strays = self.preserved.removable(&base, mem::take(&mut scan.strays))?;
        let update = self.update_source(&scan, listing)?;
        self.invalidate(invalidation, &update, &strays)?;

        let (invocation, variables) = self.resolve_command(directory)?;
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
        Ok(Prepared::Ready(Box::new(Ready { record, invalidated, invocation, variables })))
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
        output: &BuildOutput,
        activity: &Activity,
        traces: &[(Trace, SystemTime)],
    ) -> Result<Vec<PathBuf>> {
        let leftovers = Leftovers::of(output, activity)?;
        let relative = |lists: &[&[PathBuf]]| -> Vec<PathBuf> {
            let paths = lists.iter().copied().flatten();
            paths.filter_map(|path| Some(path.strip_prefix(&self.base).ok()?.into())).collect()
        };
        let strays = relative(&[&output.strays, &leftovers.strays]);
        let disposable = relative(&[&output.disposable, &leftovers.disposable]);
        self.preserved.profiles = relative(&[&output.profiles]);
        if !activity.jobs.is_empty() || !traces.is_empty() {
            self.withdraw_record()?;
            let WorkspaceRecord { source, packages, inputs, .. } = &mut self.record;
            let (base, output_strays) = (&self.base, &strays);
            LastRun { base, source, packages, scan, output, output_strays, activity, traces }
                .update(inputs);
            self.record.built_until = activity.end;
            self.record.checked_at = self.slot.clock().last_reading();
            self.preserved.side_outputs = self.record.inputs.side_outputs();
            hooks::remove_traces(self.slot)?;
        }
        self.preserved.remove_others(&self.base, [&strays[..], &disposable].concat())?;
        Ok(strays)
    }

    /// Writes the source and its version control metadata.
    fn update_source(&mut self, scan: &Scan, listing: Option<&Listing>) -> Result<Update> {
        let (tree, mut update) = (self.plan.tree, Update::default());
        if listing.is_some() || !scan.is_empty() {
            self.withdraw_record()?;
            update = source::update(&self.base, tree, &mut self.record.source, scan, listing)?;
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

    /// Resolves the command, and readies its output folders and hooks. Returns it with the variables
    /// that it needs, or with why it may not run.
    fn resolve_command(&mut self, directory: &Path) -> Result<(Invocation, Result<Variables>)> {
        hooks::hide_from_cargo(self.slot)?;
        let environment = &environment_as_text(self.plan.environment);
        let start = StartingPoint { directory, environment, declared: self.plan.declared };
        let invocation = Invocation::resolve(self.plan.command, start);
        let destination = (invocation.cargo())
            .map_or(Ok(None), |cargo| Destination::of(cargo, &self.base, &self.record.source));
        let mut variables = match destination {
            Ok(Some(destination)) => self.adopt(destination)?,
            Ok(None) => Vec::new(),
            Err(problem) => return Ok((invocation, Err(problem))),
        };
        if self.plan.mode == WorkspaceMode::Warm {
            let WorkspaceRecord { source, inputs, hook_settings, .. } = &mut self.record;
            let request = HookRequest {
                cargo: invocation.cargo(),
                environment: self.plan.environment,
                outputs: source.outputs.keys().cloned().collect(),
                assembly_crates: inputs.assembly_crates.clone(),
                side_outputs: inputs.side_outputs_by_unit(&self.base),
            };
            variables.extend(self.claim.pool.hooks.install(self.slot, request, hook_settings)?);
        }
        Ok((invocation, Ok(variables)))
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
