//! The rule for changes of the source: a unit is stale if it used a path that changed.

use std::{collections::BTreeMap, fs, ops::Bound, path::Path};

use toki_cargo::Manifest;

use super::inputs::UnitInputs;
use crate::{
    files::shown,
    hooks::Access,
    source::{CHECKSUMS, Change, ChangeKind, ManifestChange, Packages, is_lock},
};

/// The differences between a workspace's last source and its next.
pub(crate) struct SourceChanges<'a> {
    base: &'a Path,
    /// The repository's root, relative to the base.
    root: &'a Path,
    paths: &'a [Change],
    /// The packages of the last source.
    packages: &'a Packages,
    manifests: Vec<ManifestChange<'a>>,
    /// The packages that get something else from their manifests, which Cargo does not compare.
    outdated: BTreeMap<&'a str, &'a Path>,
    /// For each vendored package, the first change to its list of checksums or to a file in that.
    /// Cargo reads those only when it builds the package.
    checksummed: BTreeMap<&'a str, &'a Change>,
}

impl<'a> SourceChanges<'a> {
    /// `packages` are the last source's and the next one's.
    pub(crate) fn new(
        base: &'a Path,
        root: &'a Path,
        paths: &'a [Change],
        [packages, next]: [&'a Packages; 2],
    ) -> Self {
        let manifests = next.changes_since(packages);
        // Cargo takes a vendored package to be immutable, and so compares none of its manifest.
        let outdated = manifests.iter().filter_map(|change| {
            let before = change.before?;
            let is_outdated = before.is_vendored || change.affects(|it| it.meaning.variables);
            Some((before.package.as_deref().filter(|_| is_outdated)?, change.folder))
        });
        let mut checksummed = BTreeMap::new();
        for change in paths.iter().filter(|it| it.kind != ChangeKind::ModeChanged) {
            for (package, folder) in packages.vendored_around(&change.path) {
                if !checksummed.contains_key(package) && is_checksummed(base, folder, &change.path)
                {
                    checksummed.insert(package, change);
                }
            }
        }
        Self { base, root, paths, packages, outdated: outdated.collect(), checksummed, manifests }
    }

    /// Returns why a unit of this package is stale without Cargo noticing, if it is.
    pub(super) fn cause(&self, package: &str, unit: &UnitInputs) -> Option<String> {
        let mut paths = self.paths.iter().take_while(|_| !unit.source.is_empty());
        (paths.find(|change| self.is_used(change, unit)).map(|change| change.describe(self.root)))
            .or_else(|| Some(self.describe_manifest(self.outdated.get(package)?)))
            .or_else(|| Some(self.checksummed.get(package)?.describe(self.root)))
            .or_else(|| self.lock_cause(unit))
            .or_else(|| self.side_output_cause(unit))
            .or_else(|| self.file_name_cause(package, unit))
            .or_else(|| self.unobserved_cause(package, unit))
    }

    /// Whether the unit learnt something that this change makes untrue, and Cargo will not notice.
    fn is_used(&self, change: &Change, unit: &UnitInputs) -> bool {
        use ChangeKind::{Added, Edited, Removed, Replaced};
        let path = change.path.as_path();
        let is_used = match (unit.source.get(path), change.kind) {
            (None, _) | (Some(Access::Lookup | Access::Compile), Edited) => false,
            // Cargo notices that a file is gone, unless a link leads to an older one in its place.
            (Some(Access::Compile), Removed) => self.base.join(path).exists(),
            (Some(_), _) => true,
        };
        let is_listed = || path.parent().and_then(|it| unit.source.get(it)) == Some(&Access::List);
        // A new link may lead to a path that was looked for below it.
        let is_above_used = || {
            let mut later = unit.source.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
            !change.is_folder && later.next().is_some_and(|(used, _)| used.starts_with(path))
        };
        is_used
            || matches!(change.kind, Added | Removed | Replaced) && (is_listed() || is_above_used())
    }

    /// A unit that read a lock file is stale if Cargo may rewrite that to match a manifest.
    fn lock_cause(&self, unit: &UnitInputs) -> Option<String> {
        let change = self.resolution_change()?;
        (unit.source.iter().any(|(path, access)| *access != Access::Lookup && is_lock(path)))
            .then(|| self.describe_manifest(change.folder))
    }

    /// A unit with side outputs is stale if Cargo may build it again or replace it with another,
    /// since a fresh build might then lack them.
    fn side_output_cause(&self, unit: &UnitInputs) -> Option<String> {
        unit.side_outputs().next()?;
        if let Some(change) = self.resolution_change() {
            return Some(self.describe_manifest(change.folder));
        }
        let may_replace = |change: &&Change| {
            is_lock(&change.path)
                || change.kind == ChangeKind::Removed && change.path.ends_with("build.rs")
                || unit.source.get(&*change.path) == Some(&Access::Compile)
        };
        self.paths.iter().find(may_replace).map(|change| change.describe(self.root))
    }

    /// A unit whose files a test can open by name is stale if its package may no longer make them.
    fn file_name_cause(&self, package: &str, unit: &UnitInputs) -> Option<String> {
        let is_own = |it: &&ManifestChange| {
            it.before.is_some_and(|before| before.package.as_deref() == Some(package))
        };
        let mut own =
            self.manifests.iter().filter(|_| unit.unhashed_crate().is_some()).filter(is_own);
        Some(self.describe_manifest(own.find(|it| it.affects(|it| it.meaning.units))?.folder))
    }

    /// Returns a manifest that changed in a way that may make Cargo choose other units.
    fn resolution_change(&self) -> Option<&ManifestChange<'_>> {
        self.manifests.iter().find(|it| it.affects(|it| (it.meaning.units, it.meaning.version)))
    }

    /// A local unit that was not observed may have used all of the source, and a vendored one all of
    /// its package. Any other dependency is taken to have used none of it.
    fn unobserved_cause(&self, package: &str, unit: &UnitInputs) -> Option<String> {
        let gap = unit.gap.as_ref()?;
        let is_compiled_edit = |change: &Change| {
            change.kind == ChangeKind::Edited
                && unit.source.get(&*change.path) == Some(&Access::Compile)
        };
        if self.paths.iter().any(is_compiled_edit) {
            return None;
        }
        let change = self.paths.iter().find(|change| {
            self.packages.is_local(package)
                || self.packages.vendored_around(&change.path).any(|(name, _)| name == package)
        })?;
        Some(format!("{}, and its reads were not observed: {gap}", change.describe(self.root)))
    }

    fn describe_manifest(&self, folder: &Path) -> String {
        format!("{} changed", shown(&folder.join(Manifest::FILE_NAME), self.root))
    }
}

/// Whether a path is the list of checksums of the vendored package in `folder`, or is in that list.
fn is_checksummed(base: &Path, folder: &Path, path: &Path) -> bool {
    let list = folder.join(CHECKSUMS);
    let name = format!("\"{}\"", shown(path, folder).replace('\\', "/"));
    path == list || fs::read_to_string(base.join(list)).is_ok_and(|text| text.contains(&name))
}
