//! The Cargo packages in a source.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};
use toki_cargo::{Manifest, ManifestMeaning, normalize};
use toki_source::Kind;

use super::record::SourceRecord;
use crate::files::StoredPath;

/// The file that every vendored package has.
pub(crate) const CHECKSUMS: &str = ".cargo-checksum.json";

/// Whether this is the path of a lock file, which Cargo may write before it builds.
pub(crate) fn is_lock(path: &Path) -> bool {
    path.ends_with("Cargo.lock")
}

/// What a source's manifests say.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Packages {
    /// Every manifest, by its folder.
    manifests: BTreeMap<StoredPath, ManifestEntry>,
    /// The names of the packages that are not vendored.
    local: BTreeSet<String>,
    /// The names that several of those have.
    ambiguous: BTreeSet<String>,
    /// Whether a manifest is a link, and so may change with any file.
    has_linked_manifest: bool,
}

/// One manifest of a source.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ManifestEntry {
    /// The package's name; none for a virtual manifest.
    pub(crate) package: Option<String>,
    pub(crate) is_vendored: bool,
    pub(crate) meaning: ManifestMeaning,
}

/// A manifest that means something else than before.
pub(crate) struct ManifestChange<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) before: Option<&'a ManifestEntry>,
    pub(crate) after: Option<&'a ManifestEntry>,
}

impl ManifestChange<'_> {
    /// Whether this part of the manifest differs, or the manifest is new or gone.
    pub(crate) fn affects<T: PartialEq>(&self, part: impl Fn(&ManifestEntry) -> T) -> bool {
        self.before.map(&part) != self.after.map(&part)
    }
}

impl Packages {
    /// Reads the placed manifests. One that cannot be read makes no package: Cargo builds nothing
    /// from it either.
    pub(crate) fn read(base: &Path, source: &SourceRecord) -> Self {
        let manifests: BTreeMap<_, _> = (source.files.keys())
            .filter(|path| path.ends_with(Manifest::FILE_NAME))
            .filter_map(|path| path.parent())
            .filter_map(|folder| Some((folder, Manifest::read(&base.join(folder)).ok()?)))
            .collect();
        let has_linked_manifest = (source.files.iter())
            .any(|(path, file)| file.kind == Kind::Link && path.ends_with(Manifest::FILE_NAME));
        let mut packages = Self { has_linked_manifest, ..Self::default() };
        for (&folder, manifest) in &manifests {
            let named_root = manifest.get(&["package", "workspace"]).and_then(|it| it.as_str());
            let root = (normalize(&folder.join(named_root.unwrap_or_default())).ancestors())
                .find_map(|above| manifests.get(above).filter(|it| it.is_workspace_root()));
            let entry = ManifestEntry {
                package: manifest.package_name().map(str::to_owned),
                is_vendored: source.holds(&folder.join(CHECKSUMS)),
                meaning: manifest.meaning(root),
            };
            if let Some(name) = entry.package.as_ref().filter(|_| !entry.is_vendored)
                && !packages.local.insert(name.clone())
            {
                packages.ambiguous.insert(name.clone());
            }
            packages.manifests.insert(folder.into(), entry);
        }
        packages
    }

    /// Whether a change of the file at this path may change what the manifests say.
    pub(crate) fn may_depend_on(&self, path: &Path) -> bool {
        self.has_linked_manifest || path.ends_with(Manifest::FILE_NAME) || path.ends_with(CHECKSUMS)
    }

    /// Whether the source has several packages of this name that are not vendored.
    pub(crate) fn is_ambiguous(&self, name: &str) -> bool {
        self.ambiguous.contains(name)
    }

    /// Whether the source has a package of this name that is not vendored.
    pub(crate) fn is_local(&self, name: &str) -> bool {
        self.local.contains(name)
    }

    /// Whether the source has a package of this name, vendored or not.
    pub(crate) fn is_in_source(&self, name: &str) -> bool {
        self.is_local(name) || self.manifests.values().any(|it| it.package.as_deref() == Some(name))
    }

    /// Lists the vendored packages that hold this path, each by its name and folder.
    pub(crate) fn vendored_around<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a str, &'a Path)> {
        path.ancestors().filter_map(|folder| {
            let entry = self.manifests.get(folder).filter(|entry| entry.is_vendored)?;
            Some((entry.package.as_deref()?, folder))
        })
    }

    /// Lists the manifests that differ from the `earlier` ones.
    pub(crate) fn changes_since<'a>(&'a self, earlier: &'a Self) -> Vec<ManifestChange<'a>> {
        let folders: BTreeSet<_> = self.manifests.keys().chain(earlier.manifests.keys()).collect();
        let change = |folder: &'a StoredPath| ManifestChange {
            folder,
            before: earlier.manifests.get(folder),
            after: self.manifests.get(folder),
        };
        folders.into_iter().map(change).filter(|change| change.before != change.after).collect()
    }
}
