//! Works out the inputs of the units that the last run built.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::Tool;
use walkdir::WalkDir;

use super::{
    assembly,
    inputs::{BuildInputs, OtherFile, UnitInputs, key_of},
};
use crate::{
    files::{FileState, StoredPath, os},
    hooks::{ASSEMBLY_GAP, Access, Compilation, Trace, UsedPath},
    output::{Activity, BuildOutput, Job, Preserved},
    source::{Packages, Scan, SourceRecord, is_lock},
};

const NO_TRACE: &str = "it was built without Toki's hooks";

/// The evidence of the last run, before anything that it did is undone.
pub(crate) struct LastRun<'a> {
    pub(crate) base: &'a Path,
    pub(crate) source: &'a SourceRecord,
    pub(crate) packages: &'a Packages,
    pub(crate) scan: &'a Scan,
    pub(crate) output: &'a BuildOutput,
    /// What Cargo did not make in its output folders, relative to the base.
    pub(crate) output_strays: &'a [PathBuf],
    /// Has the side outputs of the earlier runs and of the last.
    pub(crate) preserved: &'a Preserved,
    pub(crate) activity: &'a Activity<'a>,
    /// The traces, each with the time at which it was written.
    pub(crate) traces: &'a [(Trace, SystemTime)],
}

/// A path that is not as it was prepared, with the times at which it is known to have been written.
struct WrittenPath {
    path: PathBuf,
    times: Vec<SystemTime>,
}

impl LastRun<'_> {
    /// Replaces the inputs of the units that ran, and drops those of units that are gone.
    pub(crate) fn update(&self, inputs: &mut BuildInputs) {
        let compilations: Vec<_> = self.traces.iter().flat_map(|it| &it.0.compilation).collect();
        assembly::add_crates(&mut inputs.assembly_crates, &compilations);
        let written = LazyCell::new(|| self.written_paths());
        for job in &self.activity.jobs {
            let key = key_of(job.unit, self.base);
            let package = job.unit.package().to_owned();
            let mut unit = UnitInputs { package, ..UnitInputs::default() };
            // Cargo does unfinished work again, and rustdoc's too, since its pages are removed.
            if job.work.finished.is_some() && job.work.tool != Tool::Rustdoc {
                self.add_traces(job, &mut unit, &inputs.assembly_crates);
            }
            if unit.gap.is_some() {
                self.add_possible_uses(job, &written, &mut unit);
            }
            inputs.units.insert(key.into(), unit);
        }
        let present: HashSet<_> =
            self.output.units.iter().map(|it| key_of(it, self.base)).collect();
        inputs.units.retain(|key, _| present.contains(&**key));
    }

    fn add_traces(&self, job: &Job, unit: &mut UnitInputs, assembly_crates: &BTreeSet<StoredPath>) {
        let traces = self.traces_of(job);
        if traces.is_empty() {
            unit.gap = Some(NO_TRACE.to_owned());
        }
        for trace in traces {
            unit.name = Some(trace.unit.clone());
            unit.gap = unit.gap.take().or_else(|| trace.gap.clone());
            let has_assembly = |it: &Compilation| it.is_plain && assembly_crates.contains(&it.id);
            if trace.compilation.as_ref().is_some_and(has_assembly) {
                unit.gap = Some(ASSEMBLY_GAP.to_owned());
            }
            unit.is_plain_library =
                trace.compilation.as_ref().is_some_and(|it| it.is_plain && it.is_library);
            for used in trace.paths.iter().filter(|it| !self.is_cargos(it)) {
                self.add_path(used, unit);
            }
            // The unit listed a folder from which something had removed part of the source.
            let was_listed = |folder: &Path| unit.source.get(folder) == Some(&Access::List);
            for path in self.scan.missing.iter().filter(|it| it.parent().is_some_and(was_listed)) {
                if !trace.paths.iter().any(|used| *used.path == **path) {
                    let other = self.other_file(path, FileState::Absent, Access::Lookup, false);
                    unit.others.insert(path.into(), other);
                }
            }
        }
    }

    /// Returns the traces of a job. One whose files have no hash gets all that may be its own.
    fn traces_of(&self, job: &Job) -> Vec<&Trace> {
        let recent = (self.traces.iter())
            .filter(|(trace, time)| {
                trace.package == job.unit.package() && *time >= job.work.started
            })
            .map(|(trace, _)| trace);
        let out_dir = |trace: &Trace| self.base.join(&*trace.unit.out_dir);
        let is_own =
            |trace: &&Trace| job.unit.is_made_in(&out_dir(trace), trace.unit.hash.as_deref());
        let own: Vec<_> = recent.clone().filter(is_own).collect();
        if !own.is_empty() || job.is_script() {
            return own;
        }
        let is_unnamed = |trace: &&Trace| {
            trace.unit.hash.is_none() && out_dir(trace).parent() == Some(job.unit.profile())
        };
        recent.filter(is_unnamed).collect()
    }

    /// Whether a use is of what Cargo keeps track of: the output of a build script, or which things
    /// it has built.
    fn is_cargos(&self, used: &UsedPath) -> bool {
        let UsedPath { path, access, is_written, .. } = used;
        if *is_written || !self.is_beside_output(path) || self.preserved.is_side_output(path) {
            return false;
        }
        let (absolute, profiles) = (self.base.join(&**path), &self.output.profiles);
        let is_profile_listing = *access == Access::List && !self.source.leads_to_output(path);
        profiles.iter().any(|profile| {
            absolute.starts_with(profile.join("build"))
                || is_profile_listing && profile.starts_with(&absolute)
        })
    }

    fn add_path(&self, used: &UsedPath, unit: &mut UnitInputs) {
        let UsedPath { path, access, is_written, state } = used;
        let placed = self.source.state_of(path);
        let is_file = |state: &FileState| matches!(state, FileState::File(_));
        let is_as_placed = *state == placed
            || *access <= Access::Lookup && is_file(state) && is_file(&placed)
            // Git and Cargo write these again in the same way, as long as the source is the same.
            || self.source.metadata.holds(path)
            || is_lock(path) && !is_written && !self.source.is_in_output(path)
            || self.source.leads_to_output(path);
        if is_as_placed {
            // The folder's listing covers its entries.
            if *access != Access::Entry {
                let known = unit.source.entry(path.clone()).or_insert(*access);
                *known = (*known).max(*access);
            }
            return;
        }
        let is_side_output = *is_written && self.is_beside_output(path);
        let state = if is_side_output { self.last_written(path, *state) } else { *state };
        // What else is in an output folder comes and goes with what is built.
        let access = if self.is_beside_output(path) { Access::Read.min(*access) } else { *access };
        unit.others.insert(path.clone(), self.other_file(path, state, access, is_side_output));
    }

    /// Returns the present state of a side output if another unit left it so, and otherwise `own`.
    /// Of two units that write one file, the last decides in a fresh build too.
    fn last_written(&self, path: &Path, own: FileState) -> FileState {
        let present = FileState::at(&self.base.join(path));
        let mut all = self.traces.iter().flat_map(|(trace, _)| &trace.paths);
        let is_as_left = |used: &UsedPath| used.is_written && used.state == present;
        if present == own || all.any(|used| is_as_left(used) && *used.path == *path) {
            present
        } else {
            own
        }
    }

    /// Adds the files outside the source that a job which was not observed may have used, by when
    /// they were written. Only its script can have made a dependency write one.
    fn add_possible_uses(&self, job: &Job, written: &[WrittenPath], unit: &mut UnitInputs) {
        let is_local = self.packages.is_local(job.unit.package());
        for WrittenPath { path, times } in written.iter().filter(|_| is_local || job.is_script()) {
            let is_concurrent = times.iter().any(|time| job.covers(*time));
            let is_beside_output = self.is_beside_output(path);
            // A file of the source shows only its last write, and a removed one none.
            let may_be_read = self.source.holds(path)
                || !is_beside_output && times.iter().any(|time| job.lasted_until(*time));
            if is_concurrent || is_local && may_be_read {
                // A test runs beside a nested Cargo, and may be the writer.
                let is_side_output = is_beside_output && job.is_script() && !job.is_nested;
                let state = match FileState::at(&self.base.join(path)) {
                    // A test overwrote it, so no state is as the script left it.
                    FileState::File(_)
                        if is_side_output && !self.is_last_written_by_script(times) =>
                    {
                        FileState::Absent
                    }
                    state => state,
                };
                let other = self.other_file(path, state, Access::Read, is_side_output);
                unit.others.entry(path.into()).or_insert(other);
            }
        }
    }

    fn is_last_written_by_script(&self, times: &[SystemTime]) -> bool {
        let mut scripts = self.activity.jobs.iter().filter(|job| job.is_script());
        times.iter().max().is_some_and(|last| scripts.any(|job| job.covers(*last)))
    }

    fn written_paths(&self) -> Vec<WrittenPath> {
        let describe = |entry: walkdir::DirEntry| {
            let metadata = entry.metadata().ok()?;
            let times = metadata.created().into_iter().chain([os::changed(&metadata)]).collect();
            Some(WrittenPath { path: entry.path().strip_prefix(self.base).ok()?.into(), times })
        };
        let present =
            (self.scan.modified.iter().chain(&self.scan.strays).chain(self.output_strays))
                .flat_map(|path| WalkDir::new(self.base.join(path)).follow_root_links(false))
                .filter_map(|entry| describe(entry.ok()?));
        let missing = self.scan.missing.iter();
        let missing = missing.map(|path| WrittenPath { path: path.clone(), times: Vec::new() });
        present.chain(missing).filter(|written| !is_lock(&written.path)).collect()
    }

    fn is_beside_output(&self, path: &Path) -> bool {
        self.source.is_in_output(path) && !self.source.holds(path)
    }

    fn other_file(
        &self,
        path: &Path,
        state: FileState,
        access: Access,
        is_side: bool,
    ) -> OtherFile {
        OtherFile::new(&self.base.join(path), state, access, is_side)
    }
}
