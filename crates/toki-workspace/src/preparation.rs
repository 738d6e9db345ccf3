//! Takes one workspace from whatever its last run left to exactly the source and sound output.

use std::{
    ffi::OsString,
    fs, mem,
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::{Invocation, StartingPoint, environment_as_text};
use toki_model::{IoContext, Result, WorkspaceMode};

use crate::{
    Plan,
    activity::Activity,
    clock::CLOCK_WENT_BACK,
    destination::Destination,
    disk::{self, Trash},
    invalidation::{Invalidation, forget},
    listing::Listing,
    os,
    output::{Output, is_tampered_with},
    packages::{Packages, Role},
    placing::{self, How, Placed},
    products::Products,
    reads::{self, Evidence, Marks},
    record::{OutputFolder, Record},
    reruns,
    slot::Slot,
    stored::Place,
    survey::Survey,
};

pub(crate) struct Preparation<'a> {
    plan: &'a Plan<'a>,
    slot: &'a Slot,
    base: PathBuf,
    trash: &'a Trash,
    marks: Marks,
    record: Record,
    /// Whether the stored record has been withdrawn, which it is before it becomes untrue.
    is_withdrawn: bool,
    invalidated: Option<String>,
}

pub(crate) enum Prepared {
    Ready(Box<Ready>),
    /// The workspace cannot be trusted, for this reason.
    Unusable(&'static str),
}

pub(crate) struct Ready {
    pub(crate) record: Record,
    pub(crate) invalidated: Option<String>,
    pub(crate) invocation: Invocation,
    /// What the command's environment needs, or why it may not run. The workspace is sound anyway.
    pub(crate) variables: Result<Vec<(OsString, OsString)>>,
}

impl<'a> Preparation<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        slot: &'a Slot,
        trash: &'a Trash,
        marks: Marks,
        record: Record,
    ) -> Self {
        let base = slot.base();
        Self { plan, slot, base, trash, marks, record, is_withdrawn: false, invalidated: None }
    }

    /// `listing` is given if the source is another than the record's.
    pub(crate) fn run(mut self, listing: Option<&Listing>, directory: &Path) -> Result<Prepared> {
        fs::create_dir_all(&self.base).at("create", &self.base)?;
        let survey = self.record.survey_before_run(&self.base)?;
        let output = Output::read(&self.base, &self.record)?;
        let outputs: Vec<_> = self.record.outputs.keys().cloned().collect();
        let activity = Activity::after(self.record.built_until, &output.units);
        let clock = self.slot.clock();
        if !clock.pass(activity.until())? {
            return Ok(Prepared::Unusable(CLOCK_WENT_BACK));
        }

        let mut invalidation = Invalidation::new(self.plan.tree.root(), &output.units);
        self.review(&survey, &output, &activity, &mut invalidation)?;
        let mut written = Vec::new();
        if listing.is_some() || !survey.is_undisturbed() {
            let placed = self.place(&survey, listing, &activity, &mut invalidation)?;
            let due = reruns::due(&self.base, &self.record, &output.units, &placed.news());
            due.into_iter().try_for_each(forget)?;
            written = placed.written;
        }
        if self.write_history(listing.is_some(), &written)? {
            invalidation.commit(&self.record);
        }
        if !invalidation.is_empty() {
            self.withdraw()?;
            self.invalidated = invalidation.apply(&mut self.record)?;
        }
        let environment = &environment_as_text(self.plan.environment);
        let start = StartingPoint { directory, environment, declared: self.plan.declared };
        let invocation = Invocation::resolve(self.plan.command, start);
        let destination = (invocation.cargo())
            .map_or(Ok(None), |cargo| Destination::of(cargo, &self.base, &self.record));
        let variables = match destination {
            Ok(Some(destination)) => Ok(self.adopt(destination)?),
            other => other.map(|_| Vec::new()),
        };

        if self.plan.mode == WorkspaceMode::Warm {
            self.arm(survey.read.iter().map(|(path, _)| path).chain(&written))?;
            self.save()?;
        }
        // An edit within the tick in which a file was written would leave its stamp as it is.
        if !written.is_empty() {
            clock.tick()?;
        }
        let has_new_outputs = self.record.outputs.keys().ne(&outputs);
        self.record.begin_run(has_new_outputs || listing.is_some_and(|it| it.is_whole));
        let Self { record, invalidated, .. } = self;
        Ok(Prepared::Ready(Box::new(Ready { record, invalidated, invocation, variables })))
    }

    fn save(&mut self) -> Result<()> {
        if self.is_withdrawn {
            self.record.history.stamps = self.record.history.read_stamps(&self.base);
            self.record.save_soon(self.slot)?;
        }
        Ok(())
    }

    fn withdraw(&mut self) -> Result<()> {
        if !mem::replace(&mut self.is_withdrawn, true) {
            disk::remove(&self.slot.record())?;
        }
        Ok(())
    }

    /// Learns from the last run's builds, and clears the output folders of all else.
    fn review(
        &mut self,
        survey: &Survey,
        output: &Output,
        activity: &Activity,
        invalidation: &mut Invalidation,
    ) -> Result<()> {
        let built_until = activity.until();
        let mut products = Products::of(output, self.record.built_until, built_until)?;
        if !activity.is_empty() {
            self.withdraw()?;
            products.dep_info.extend(activity.jobs().filter_map(|job| job.unit.script_dep_info()));
            let evidence =
                Evidence { marks: self.marks, activity, survey, dep_info: &products.dep_info };
            evidence.teach(&self.base, &mut self.record);
            self.record.built_until = built_until;
        }
        for job in activity.jobs().filter(|job| job.is_script() && job.work.finished.is_none()) {
            invalidation.package(job.unit.package(), "its build script did not finish");
        }
        for unit in &output.units {
            if unit.out_dir().is_some_and(|out_dir| is_tampered_with(&out_dir, built_until)) {
                invalidation.package(unit.package(), "its OUT_DIR changed after the build");
            }
        }
        for stray in output.strays.iter().chain(&products.strays) {
            let place = stray.strip_prefix(&self.base).unwrap_or(stray);
            invalidation.undone(place, &times_written(stray), activity, &self.record);
            disk::remove(stray)?;
        }
        output.disposable.iter().chain(&products.disposable).try_for_each(|path| disk::remove(path))
    }

    /// Writes the source, and weighs every difference from what was there.
    fn place(
        &mut self,
        survey: &Survey,
        listing: Option<&Listing>,
        activity: &Activity,
        invalidation: &mut Invalidation,
    ) -> Result<Placed> {
        self.withdraw()?;
        let disturbed: Vec<_> = (survey.touched.iter().chain(&survey.strays))
            .map(|path| (path, times_written(&self.base.join(path))))
            .chain(survey.missing.iter().map(|path| (path, Vec::new())))
            .filter(|(path, _)| Role::of(path) != Role::Lock)
            .collect();
        let (tree, now) = (self.plan.tree, self.slot.clock().last_reading());
        let mut placed = placing::place(&self.base, tree, &mut self.record, survey, listing, now)?;
        self.record.source = Some(tree.placed().identity);
        for (path, times) in disturbed {
            if !placed.already_right.contains(path) {
                invalidation.undone(path, &times, activity, &self.record);
            } else if let Some(file) = self.record.files.get_mut(path.as_path()) {
                // Were the source to have it otherwise, a fresh build would overwrite it.
                activity
                    .writers(&times, &self.record.packages)
                    .for_each(|name| file.readers.add(name));
            }
        }

        let is_plain =
            |path, how| how == How::Edited && matches!(Role::of(path), Role::Rust | Role::Prose);
        let earlier = (!placed.changes.iter().all(|change| is_plain(&change.path, change.how)))
            .then(|| {
                let packages = Packages::read(&self.base, &self.record);
                mem::replace(&mut self.record.packages, packages)
            });
        if self.marks != Marks::None {
            reads::suspect_listers(&self.record, &mut placed.changes);
        }
        let now = &self.record.packages;
        invalidation.changes(&placed.changes, [earlier.as_ref().unwrap_or(now), now]);
        Ok(placed)
    }

    /// Writes `.git` and its like. Returns whether a build could now get another answer from it.
    fn write_history(&mut self, is_new_source: bool, written: &[PathBuf]) -> Result<bool> {
        let tree = self.plan.tree;
        let folders: Vec<_> = tree.metadata_paths().into_iter().map(Place::from).collect();
        let (key, history) = (Some(tree.metadata_key()), &self.record.history);
        let is_new = (key, &folders) != (history.key, &history.folders);
        let files_changed = is_new_source || !written.is_empty();
        if is_new || files_changed || history.stamps != history.read_stamps(&self.base) {
            self.withdraw()?;
            self.record.history.key = key;
            for old in mem::replace(&mut self.record.history.folders, folders) {
                if !self.record.history.folders.contains(&old) && !self.record.holds(&old) {
                    disk::remove(&self.base.join(&*old))?;
                }
            }
            tree.write_metadata(&self.base, written)?;
        }
        Ok(is_new)
    }

    /// Notes where the command will build, and empties a folder that was filled otherwise.
    fn adopt(&mut self, destination: Destination) -> Result<Vec<(OsString, OsString)>> {
        let Destination { cargo_root, folders, configuration, variables } = destination;
        let wanted = OutputFolder { owner: cargo_root.clone(), configuration };
        for folder in folders {
            if self.record.outputs.get(&folder) == Some(&wanted)
                && self.record.cargo_root == cargo_root
            {
                continue;
            }
            self.withdraw()?;
            let known = self.record.outputs.insert(folder.clone(), wanted.clone());
            if known.is_some_and(|known| known != wanted) {
                for child in disk::children(&self.base.join(&*folder))? {
                    if !self.record.holds(&folder.join(child.file_name())) {
                        self.trash.put(&child.path())?;
                        self.invalidated =
                            Some("everything: Cargo's configuration changed".to_owned());
                    }
                }
            }
        }
        self.record.cargo_root = cargo_root;
        Ok(variables)
    }

    fn arm<'p>(&mut self, paths: impl Iterator<Item = &'p PathBuf>) -> Result<()> {
        if self.marks == Marks::None {
            return Ok(());
        }
        let paths: Vec<_> = paths
            .map(|path| &**path)
            .filter(|path| reads::is_watched(&self.record, path))
            .collect();
        let heads = reads::heads_read(&self.base, &self.record);
        if !paths.is_empty() || !heads.is_empty() {
            self.withdraw()?;
            reads::arm_all(&self.base, &mut self.record, &paths, &heads)?;
        }
        Ok(())
    }
}

/// The moments at which `path`, or anything below it, is known to have been written.
fn times_written(path: &Path) -> Vec<SystemTime> {
    let times = disk::all_below(path)
        .flat_map(|metadata| [metadata.created().ok(), Some(os::changed(&metadata))]);
    times.flatten().collect()
}
