//! Finds the stale units, makes Cargo build them again, and says why.

use std::{
    collections::BTreeMap,
    mem,
    path::{Path, PathBuf},
};

use toki_cargo::Unit;
use toki_model::Result;

use super::{
    assembly,
    inputs::{BuildInputs, UnitInputs, key_of},
    rule::SourceChanges,
};
use crate::{
    files::{disk, os, shown},
    output::{Activity, BuildOutput, Preserved},
    source::Change,
};

/// The search for one preparation's stale units.
pub(crate) struct Invalidation<'a> {
    base: &'a Path,
    /// The repository's root, relative to the base.
    root: &'a Path,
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
        Self { base, root, valid, stale: Vec::new(), causes: BTreeMap::new() }
    }

    /// Finds the build scripts that did not finish, or whose `OUT_DIR` was written to once all
    /// building was over.
    pub(crate) fn check_out_dirs(&mut self, output: &BuildOutput, activity: &Activity) {
        self.find(|unit| {
            let out_dir = unit.out_dir()?;
            let mut unfinished = activity.jobs.iter().filter(|job| job.work.finished.is_none());
            if unfinished.any(|job| job.unit.fingerprint() == unit.fingerprint()) {
                return Some("its build script did not finish".to_owned());
            }
            let end = activity.end_for(output.is_nested(&out_dir));
            (disk::all_below(&out_dir).any(|metadata| os::changed(&metadata) >= end))
                .then(|| "its OUT_DIR changed after the build".to_owned())
        });
    }

    /// Finds the units that used a path of the source which changed.
    pub(crate) fn check_source(&mut self, inputs: &BuildInputs, changes: &SourceChanges) {
        let unknown = UnitInputs { gap: Some("it has no record".into()), ..UnitInputs::default() };
        let base = self.base;
        self.find(|unit| {
            changes.cause(unit.package(), inputs.units.get(key_of(unit, base)).unwrap_or(&unknown))
        });
    }

    /// Finds the units that used something outside the source which is no longer as they saw it.
    pub(crate) fn check_others(&mut self, inputs: &mut BuildInputs, changes: &[Change]) {
        let (base, root) = (self.base, self.root);
        self.find(|unit| {
            let path = inputs.units.get_mut(key_of(unit, base))?.changed_other(base)?;
            Some(match changes.iter().find(|change| change.path == path) {
                Some(change) => change.describe(root),
                None => format!("the last run wrote {}", shown(path, root)),
            })
        });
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
                let old = inputs.units.remove(key_of(unit, self.base)).unwrap_or_default();
                side_outputs.extend(old.side_outputs().map(Path::to_owned));
                if let Some(name) = &old.assembly_crate {
                    assembly::remove_incremental_state(unit.profile(), name)?;
                }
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
        Ok(self.causes.first_key_value().map(|(name, cause)| match self.causes.len() - 1 {
            0 => format!("{name}: {cause}"),
            others => format!("{name} and {others} more: {cause}"),
        }))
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
