//! Copies whole units, and decides which of their files a clone shares with its origin.

use std::{
    env::consts::DLL_EXTENSION,
    path::{Path, PathBuf},
    time::SystemTime,
};

use foldhash::HashSet;
use toki_cargo::{Tool, Unit};
use toki_model::Result;

use super::copier::Copier;
use crate::{
    output::{BuildOutput, Products},
    record::WorkspaceRecord,
};

/// What copying a unit needs to know about the origin.
pub(super) struct UnitCopier<'a> {
    copier: &'a Copier,
    record: &'a WorkspaceRecord,
    products: Products,
    /// The files that something other than a build wrote.
    altered: HashSet<PathBuf>,
}

impl<'a> UnitCopier<'a> {
    /// `disposable` is what the origin's next preparation will remove, relative to its base.
    pub(super) fn new(
        copier: &'a Copier,
        record: &'a WorkspaceRecord,
        output: &BuildOutput,
        disposable: &[PathBuf],
    ) -> Result<Self> {
        let altered = disposable.iter().map(|path| copier.origin().join(path)).collect();
        Ok(Self { copier, record, products: Products::of(output)?, altered })
    }

    /// Copies those of the units that are whole and stay unchanged, and returns them.
    pub(super) fn copy<'u>(&self, units: &[&'u Unit]) -> Result<Vec<&'u Unit>> {
        let mut copied = Vec::new();
        for &unit in units {
            let paths = self.paths_of(unit)?;
            if self.copy_paths(unit, &paths)? {
                copied.push(unit);
            } else {
                paths.iter().try_for_each(|path| self.copier.remove(path))?;
            }
        }
        Ok(copied)
    }

    fn paths_of(&self, unit: &Unit) -> Result<Vec<PathBuf>> {
        let mut paths = self.record.inputs.unhashed_files(unit, self.copier.origin())?;
        paths.extend_from_slice(self.products.of_unit(unit));
        let [fingerprint, folder] = unit.folders();
        paths.extend((folder.exists()).then(|| folder.to_owned()));
        paths.extend((!fingerprint.starts_with(folder)).then(|| fingerprint.to_owned()));
        Ok(paths)
    }

    fn copy_paths(&self, unit: &Unit, paths: &[PathBuf]) -> Result<bool> {
        let may_share = self.sharing_rule(unit);
        // Without one of its products, Cargo builds the unit again.
        for path in paths.iter().filter(|path| !self.altered.contains(*path)) {
            if !self.copier.copy_all(path, &may_share)? {
                return Ok(false);
            }
        }
        if let Some(folder) = unit.products() {
            let mut altered = self.altered.iter().filter(|path| path.starts_with(&folder));
            altered.try_for_each(|path| self.copier.remove(path))?;
        }
        Ok(self.copier.had_finished(unit))
    }

    /// Returns the test of whether a file of this unit is only ever replaced, and never written in
    /// place. The hook removes such files before rustc runs again.
    fn sharing_rule(&self, unit: &Unit) -> impl Fn(&Path) -> bool {
        let is_compilation =
            unit.work_after(SystemTime::UNIX_EPOCH).is_some_and(|work| work.tool == Tool::Rustc);
        // Tests start programs by their plain names, and some modify them.
        let may_share = is_compilation && !unit.is_program();
        // The metadata of such a crate may be hard-linked to its incremental state.
        let is_incremental = self.record.packages.is_local(unit.package());
        move |file| {
            let is_own = file.as_os_str().to_string_lossy().contains(unit.hash());
            let is_replaced = match file.extension() {
                Some(extension) if extension == "rmeta" => !is_incremental,
                Some(extension) => extension == "rlib" || extension == DLL_EXTENSION,
                None => true,
            };
            may_share && is_own && is_replaced && !file.starts_with(unit.fingerprint())
        }
    }
}
