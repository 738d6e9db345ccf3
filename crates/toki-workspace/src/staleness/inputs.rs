//! The paths that each built unit depends on.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::DirEntry,
    path::{Path, PathBuf},
};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use toki_cargo::Unit;
use toki_model::{Digest, Result};

use crate::{
    files::{FileState, StoredPath, content_digest, disk},
    hooks::{Access, SideOutputs, UnitName},
};

/// The inputs of all the units in a workspace.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct BuildInputs {
    /// Each unit's, by the path of its fingerprint relative to the base.
    pub(super) units: HashMap<StoredPath, UnitInputs>,
    /// The ids of the crates whose assembly may include files.
    pub(crate) assembly_crates: BTreeSet<StoredPath>,
}

impl BuildInputs {
    /// Returns the side outputs of all units.
    pub(crate) fn side_outputs(&self) -> BTreeSet<PathBuf> {
        self.units.values().flat_map(UnitInputs::side_outputs).map(Path::to_owned).collect()
    }

    /// Forgets all units but these. Returns the side outputs that no forgotten unit wrote too.
    pub(crate) fn retain(&mut self, units: &[&Unit], base: &Path) -> BTreeSet<PathBuf> {
        let kept: HashSet<_> = units.iter().map(|unit| key_of(unit, base)).collect();
        let others: Vec<_> = self.units.extract_if(|key, _| !kept.contains(&**key)).collect();
        let mut side_outputs = self.side_outputs();
        for path in others.iter().flat_map(|(_, unit)| unit.side_outputs()) {
            side_outputs.remove(path);
        }
        side_outputs
    }

    /// Returns the unit's files in its profile's `deps` folder whose names have no hash.
    pub(crate) fn unhashed_files(&self, unit: &Unit, base: &Path) -> Result<Vec<PathBuf>> {
        let name = self.units.get(key_of(unit, base)).and_then(UnitInputs::unhashed_crate);
        let Some(name) = name else { return Ok(Vec::new()) };
        let stems = [format!("{name}."), format!("lib{name}.")];
        let is_own = |file: &DirEntry| {
            stems.iter().any(|stem| file.file_name().to_string_lossy().starts_with(stem))
        };
        let files = disk::children(&unit.profile().join("deps"))?;
        Ok(files.into_iter().filter(is_own).map(|file| file.path()).collect())
    }

    /// Whether the unit ran nothing but rustc, and so read no variable that Cargo does not compare.
    pub(crate) fn is_plain_library(&self, unit: &Unit, base: &Path) -> bool {
        self.units.get(key_of(unit, base)).is_some_and(|it| it.is_plain_library && it.gap.is_none())
    }

    /// Returns what the hooks must remove if Cargo builds a unit again, for a workspace that they see
    /// at `base`.
    pub(crate) fn side_outputs_by_unit(&self, base: &Path) -> Vec<SideOutputs> {
        let writers: Vec<_> =
            self.units.values().filter(|unit| unit.side_outputs().next().is_some()).collect();
        let of_unit = |unit: &&UnitInputs| {
            let is_shared = |path: &StoredPath| {
                let others = writers.iter().filter(|it| it.package != unit.package);
                others.filter_map(|it| it.others.get(path)).any(|file| file.is_side_output)
            };
            let own = unit.others.iter().filter(|(path, it)| it.is_side_output && !is_shared(path));
            let paths = own.map(|(path, other)| (base.join(&**path).into(), other.state)).collect();
            Some(SideOutputs { unit: unit.name.clone()?, paths })
        };
        writers.iter().filter_map(of_unit).collect()
    }

    /// Returns the paths at which the units that `is_wanted` selects found what the source has, which
    /// may be nothing.
    pub(crate) fn source_paths(
        &self,
        is_wanted: impl Fn(&UnitName) -> bool,
    ) -> impl Iterator<Item = &Path> {
        let units = self.units.values().filter(move |it| it.name.as_ref().is_some_and(&is_wanted));
        units.flat_map(|unit| unit.source.keys()).map(|path| &**path)
    }

    /// Returns the package of each unit that was not observed, with the reason.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = (&str, &str)> {
        self.units.values().filter_map(|unit| Some((&*unit.package, unit.gap.as_deref()?)))
    }
}

/// Returns the key of a unit in [`BuildInputs`].
pub(super) fn key_of<'a>(unit: &'a Unit, base: &Path) -> &'a Path {
    unit.fingerprint().strip_prefix(base).unwrap_or(unit.fingerprint())
}

/// What one unit used when it was last built. Paths are relative to the base.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct UnitInputs {
    pub(super) package: String,
    /// None if it left no trace.
    pub(super) name: Option<UnitName>,
    /// The paths at which it found what the source has there, which may be nothing.
    pub(super) source: BTreeMap<StoredPath, Access>,
    /// The paths at which it found or left something else, such as a generated file.
    pub(super) others: BTreeMap<StoredPath, OtherFile>,
    /// Why it may have used other paths too; none if it cannot have.
    pub(super) gap: Option<String>,
    /// Whether it is a library that was compiled with no macro, wrapper or linker.
    pub(super) is_plain_library: bool,
}

impl UnitInputs {
    /// Returns the first path outside the source that is not as the unit saw it.
    pub(super) fn changed_other(&mut self, base: &Path) -> Option<&Path> {
        let mut others = self.others.iter_mut();
        others.find_map(|(path, other)| (!other.is_at(&base.join(&**path))).then_some(&**path))
    }

    /// Returns the crate's name if its files have no hash, so that a test could open them by name.
    pub(super) fn unhashed_crate(&self) -> Option<&str> {
        let is_in_deps = |name: &&UnitName| name.hash.is_none() && name.out_dir.ends_with("deps");
        self.name.as_ref().filter(is_in_deps)?.crate_name.as_deref()
    }

    pub(super) fn side_outputs(&self) -> impl Iterator<Item = &Path> {
        self.others.iter().filter(|(_, other)| other.is_side_output).map(|(path, _)| &**path)
    }
}

/// Something that a unit found or left at a path, in place of what the source has there.
#[derive(Serialize, Deserialize)]
pub(super) struct OtherFile {
    state: FileState,
    /// The digest of a file's contents or of a listed folder's names, if it could still be taken.
    contents: Option<Digest>,
    /// Whether the unit wrote it in an output folder. It then stays for as long as the unit is valid.
    is_side_output: bool,
}

impl OtherFile {
    /// Describes the thing at an absolute path, which was in this `state` when the unit ended.
    pub(super) fn new(path: &Path, state: FileState, access: Access, is_side_output: bool) -> Self {
        let has_contents = access == Access::List || matches!(state, FileState::File(_));
        let is_unchanged = has_contents && FileState::at(path) == state;
        Self {
            state,
            contents: is_unchanged.then(|| content_digest(path)).flatten(),
            is_side_output,
        }
    }

    /// Whether the same thing is at this absolute path, even if it was written again.
    fn is_at(&mut self, path: &Path) -> bool {
        let state = FileState::at(path);
        if state == self.state && (state != FileState::Folder || self.contents.is_none()) {
            return true;
        }
        self.state = state;
        self.contents.is_some() && content_digest(path) == self.contents
    }
}
