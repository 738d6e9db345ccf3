//! The Cargo packages in a source, and the part that a file plays in one.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    path::Path,
};

use serde::{Deserialize, Serialize};
use toki_cargo::Manifest;

use crate::{record::Record, stored::Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Manifest,
    Lock,
    Rust,
    /// Markdown, which crates include as their documentation.
    Prose,
    Data,
}

impl Role {
    pub(crate) fn of(path: &Path) -> Self {
        match (path.file_name().and_then(OsStr::to_str), path.extension().and_then(OsStr::to_str)) {
            (Some(Manifest::FILE_NAME), _) => Self::Manifest,
            (Some("Cargo.lock"), _) => Self::Lock,
            (_, Some("rs")) => Self::Rust,
            (_, Some("md")) => Self::Prose,
            _ => Self::Data,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    /// Cargo takes a vendored crate to be immutable, and never looks at its files' times.
    pub(crate) is_vendored: bool,
    pub(crate) is_macro: bool,
    pub(crate) dependencies: Vec<String>,
    pub(crate) build_dependencies: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Packages {
    by_folder: BTreeMap<Place, Package>,
    /// The names of those that are not vendored.
    local: BTreeSet<String>,
    workspace_roots: BTreeSet<Place>,
}

impl Packages {
    /// A manifest that cannot be read makes no package: Cargo builds nothing from it either.
    pub(crate) fn read(base: &Path, record: &Record) -> Self {
        let mut packages = Self::default();
        let manifests = record.files.keys().filter(|path| path.ends_with(Manifest::FILE_NAME));
        for folder in manifests.filter_map(|path| path.parent()) {
            let Ok(manifest) = Manifest::read(&base.join(folder)) else { continue };
            if manifest.is_workspace_root() {
                packages.workspace_roots.insert(folder.into());
            }
            let Some(name) = manifest.package_name() else { continue };
            let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect();
            let package = Package {
                name: name.to_owned(),
                is_vendored: record.holds(&folder.join(".cargo-checksum.json")),
                is_macro: manifest.is_proc_macro(),
                dependencies: owned(manifest.dependency_names()),
                build_dependencies: owned(manifest.build_dependency_names()),
            };
            if !package.is_vendored {
                packages.local.insert(name.to_owned());
            }
            packages.by_folder.insert(folder.into(), package);
        }
        packages
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &Package)> {
        self.by_folder.iter().map(|(folder, package)| (&**folder, package))
    }

    pub(crate) fn at(&self, folder: &Path) -> Option<&Package> {
        self.by_folder.get(folder)
    }

    pub(crate) fn local(&self) -> impl Iterator<Item = &str> {
        self.local.iter().map(String::as_str)
    }

    pub(crate) fn is_local(&self, name: &str) -> bool {
        self.local.contains(name)
    }

    pub(crate) fn is_workspace_root(&self, folder: &Path) -> bool {
        self.workspace_roots.contains(folder)
    }

    /// The packages whose folders hold this path, the innermost first.
    pub(crate) fn around(&self, path: &Path) -> impl Iterator<Item = &Package> {
        path.ancestors().skip(1).filter_map(|folder| self.at(folder))
    }

    /// The innermost of the `built` packages around this path. One that was never built may be
    /// just a fixture of the one around it.
    pub(crate) fn holder(&self, path: &Path, built: &BTreeSet<&str>) -> Option<&Package> {
        self.around(path).find(|package| built.contains(package.name.as_str()))
    }
}
