//! Finds the stale units, makes Cargo build them again, and says why.

use std::{
    collections::BTreeMap,
    mem,
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::Unit;
use toki_model::Result;

use super::{
    inputs::{BuildInputs, UnitInputs, key_of},
    relocation::PathSearch,
    rule::SourceChanges,
};
use crate::{
    files::{disk, os, shown},
    output::{Activity, BuildOutput, Preserved},
    source::{Change, Packages},
};

/// The search for one preparation's stale units.
pub(crate) struct Invalidation<'a> {
    base: &'a Path,
    /// The repository's root, relative to the base.
    root: &'a Path,
    output: &'a BuildOutput,
    /// The units that are not yet known to be stale.
    valid: Vec<&'a Unit>,
    /// The stale units whose output is still there.
    stale: Vec<&'a Unit>,
    /// The first cause that was found for each package with a stale unit.
    causes: BTreeMap<&'a str, String>,
}

impl<'a> Invalidation<'a> {
    pub(crate) fn new(base: &'a Path, root: &'a Path, output: &'a BuildOutput) -> Self {
        let valid = output.units.iter().collect();
        Self { base, root, output, valid, stale: Vec::new(), causes: BTreeMap::new() }
    }

    /// Leaves out the other units, which then count as neither valid nor stale.
    pub(crate) fn consider_only(&mut self, is_wanted: impl Fn(&Unit) -> bool) {
        self.valid.retain(|unit| is_wanted(unit));
    }

    /// Finds the build scripts that did not finish, or whose `OUT_DIR` was written to while nothing
    /// was being built.
    pub(crate) fn check_out_dirs(&mut self, activity: &Activity) {
        self.find(|unit| {
            let out_dir = unit.out_dir()?;
            let job = activity.jobs.iter().find(|it| it.unit.fingerprint() == unit.fingerprint());
            if job.is_some_and(|job| job.work.finished.is_none()) {
                return Some("its build script did not finish".to_owned());
            }
            let is_by_build =
                |time| job.is_some_and(|job| job.lasted_until(time)) || activity.accounts_for(time);
            (!disk::all_below(&out_dir).all(|metadata| is_by_build(os::changed(&metadata))))
                .then(|| "its OUT_DIR changed after the build".to_owned())
        });
    }

    /// Finds the units of nested target folders that may have been built from another package of
    /// the same name, or under another configuration. Cargo compares neither.
    pub(crate) fn check_nested(&mut self, packages: &Packages, changes: &[Change]) {
        let (output, root) = (self.output, self.root);
        let is_configuration = |it: &&Change| it.path.iter().any(|name| name == ".cargo");
        let configuration = changes.iter().find(is_configuration);
        self.find(|unit| match output.is_nested(unit.profile()) {
            true if packages.is_ambiguous(unit.package()) => {
                Some("several packages of this name may share a nested target folder".to_owned())
            }
            true => configuration.map(|change| change.describe(root)),
            false => None,
        });
    }

    /// Finds the units that used a path of the source which changed.
    pub(crate) fn check_source(&mut self, inputs: &BuildInputs, changes: &SourceChanges) {
        let unknown = UnitInputs { gap: Some("it has no record".into()), ..UnitInputs::default() };
        let base = self.base;
        self.find(|unit| {
            let inputs = match inputs.units.get(key_of(unit, base)) {
                Some(inputs) => inputs,
                // Cargo makes the folders of all units before it starts any.
                None => unit.work_after(SystemTime::UNIX_EPOCH).map(|_| &unknown)?,
            };
            changes.cause(unit.package(), inputs)
        });
    }

    /// Finds the units that used something outside the source which is no longer as they saw it.
    pub(crate) fn check_others(&mut self, inputs: &mut BuildInputs, changes: &[Change]) {
        let (base, root, output) = (self.base, self.root, self.output);
        let mut changed = |unit: &Unit| {
            Some(inputs.units.get_mut(key_of(unit, base))?.changed_other(base)?.to_owned())
        };
        // A test writes the project of its nested Cargo anew, so there is nothing to explain.
        let is_outdated =
            |unit: &mut &Unit| output.is_nested(unit.profile()) && changed(unit).is_some();
        self.stale.extend(self.valid.extract_if(.., is_outdated));
        self.find(|unit| {
            let path = changed(unit)?;
            Some(match changes.iter().find(|change| change.path == path) {
                Some(change) => change.describe(root),
                None => format!("the last run wrote {}", shown(&path, root)),
            })
        });
    }

    /// Finds the units that may have read a variable without Cargo knowing. `cause` says which one
    /// has changed.
    pub(crate) fn check_variables(&mut self, inputs: &BuildInputs, cause: &str) {
        let base = self.base;
        self.find(|unit| (!inputs.is_plain_library(unit, base)).then(|| cause.to_owned()));
    }

    /// Finds the units that may name the `earlier` path of the base, at which they were built.
    pub(crate) fn check_path(
        &mut self,
        inputs: &BuildInputs,
        packages: &Packages,
        earlier: &Path,
    ) -> Result<()> {
        let (base, search) = (self.base, PathSearch::new(earlier, self.output)?);
        // The search covers neither side outputs nor files with no hash in their names.
        let has_other_files = |unit: &UnitInputs| {
            unit.side_outputs().next().is_some() || unit.unhashed_crate().is_some()
        };
        self.find(|unit| {
            (packages.is_in_source(unit.package())
                || inputs.units.get(key_of(unit, base)).is_some_and(has_other_files)
                || search.is_named_by(unit))
            .then(|| "it was built at another path".to_owned())
        });
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stale.is_empty()
    }

    /// Removes the stale units' fingerprints and side outputs, and returns the reason if there were
    /// any. `strays` are the paths in the output folders that side outputs may be in.
    pub(crate) fn apply(
        mut self,
        inputs: &mut BuildInputs,
        preserved: &mut Preserved,
        strays: &[PathBuf],
    ) -> Result<Option<String>> {
        while !self.stale.is_empty() {
            let mut side_outputs = Vec::new();
            for unit in mem::take(&mut self.stale) {
                unit.folders().into_iter().try_for_each(disk::remove)?;
                inputs
                    .unhashed_files(unit, self.base)?
                    .iter()
                    .try_for_each(|it| disk::remove(it))?;
                let old = inputs.units.remove(key_of(unit, self.base)).unwrap_or_default();
                side_outputs.extend(old.side_outputs().map(Path::to_owned));
            }
            if !side_outputs.is_empty() {
                // A file goes even if another unit wrote it too; that unit is then stale as well.
                preserved.side_outputs = inputs.side_outputs();
                for path in &side_outputs {
                    preserved.side_outputs.remove(path);
                }
                preserved.remove_others(self.base, [&side_outputs, strays].concat())?;
                self.check_others(inputs, &[]);
            }
        }
        Ok(self.reason())
    }

    /// Returns the units that were not found stale.
    pub(crate) fn valid(&self) -> &[&'a Unit] {
        &self.valid
    }

    /// Returns why units were found stale, if any were.
    pub(crate) fn reason(&self) -> Option<String> {
        self.causes.first_key_value().map(|(name, cause)| match self.causes.len() - 1 {
            0 => format!("{name}: {cause}"),
            others => format!("{name} and {others} more: {cause}"),
        })
    }

    /// Marks each unit as stale for which `cause` gives one.
    fn find(&mut self, mut cause: impl FnMut(&Unit) -> Option<String>) {
        self.valid.retain(|unit| {
            let Some(cause) = cause(unit) else { return true };
            self.causes.entry(unit.package()).or_insert(cause);
            self.stale.push(unit);
            false
        });
    }
}
