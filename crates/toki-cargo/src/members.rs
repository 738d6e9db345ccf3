//! Finds the Cargo workspace that a command works in, and its members.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::Result;
use toml::Value;

use crate::{Manifest, document::items, paths::normalize};

/// A Cargo workspace. A package that belongs to none is a workspace of one.
#[derive(Clone, Debug)]
pub struct CargoWorkspace {
    root: Manifest,
}

impl CargoWorkspace {
    /// Finds the workspace of the manifest in `file`. A script is a workspace of its own.
    pub(crate) fn of_file(file: &Path) -> Result<Self> {
        match file.parent().filter(|_| file.ends_with(Manifest::FILE_NAME)) {
            Some(folder) => Self::of_package(Manifest::read(folder)?),
            None => Ok(Self { root: Manifest::read_script(file)? }),
        }
    }

    /// Finds the workspace that this manifest belongs to.
    pub(crate) fn of_package(manifest: Manifest) -> Result<Self> {
        if manifest.is_workspace_root() {
            return Ok(Self { root: manifest });
        }
        if let Some(root) = manifest.get(&["package", "workspace"]).and_then(Value::as_str) {
            return Ok(Self { root: Manifest::read(&normalize(&manifest.folder().join(root)))? });
        }
        for folder in manifest.folder().ancestors().skip(1).filter(|folder| has_manifest(folder)) {
            let above = Self { root: Manifest::read(folder)? };
            if above.root.is_workspace_root() && !above.excludes(manifest.folder()) {
                return Ok(above);
            }
        }
        Ok(Self { root: manifest })
    }

    /// Returns the workspace's root manifest.
    pub fn root(&self) -> &Manifest {
        &self.root
    }

    /// Reads the member packages, sorted by folder: those listed, and their path dependencies below
    /// the root.
    pub fn members(&self) -> Result<Vec<Manifest>> {
        if !self.root.is_workspace_root() {
            return Ok(vec![self.root.clone()]);
        }
        let mut pending: Vec<_> = self.list("members").flat_map(|glob| self.expand(glob)).collect();
        pending.push(self.root.folder().to_owned());
        let mut seen = BTreeSet::new();
        let mut members = Vec::new();
        while let Some(folder) = pending.pop() {
            if self.excludes(&folder) || !has_manifest(&folder) || !seen.insert(folder.clone()) {
                continue;
            }
            let member = Manifest::read(&folder)?;
            let own = member.path_dependencies().into_iter().map(|path| folder.join(path));
            let inherited = (member.inherited_path_dependencies(&self.root).into_iter())
                .map(|path| self.root.folder().join(path));
            let dependencies = own.chain(inherited).map(|path| normalize(&path));
            pending.extend(dependencies.filter(|path| path.starts_with(self.root.folder())));
            if member.package_name().is_some() {
                members.push(member);
            }
        }
        members.sort_by(|a, b| a.folder().cmp(b.folder()));
        Ok(members)
    }

    /// Returns the folders that `default-members` matches, if that key is set.
    pub(crate) fn default_members(&self) -> Option<Vec<PathBuf>> {
        self.root.get(&["workspace", "default-members"])?;
        Some(self.list("default-members").flat_map(|glob| self.expand(glob)).collect())
    }

    /// Returns the strings of an array under `[workspace]`.
    fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        items(self.root.get(&["workspace", key])).filter_map(Value::as_str)
    }

    /// Returns the folders that a pattern in `members` matches.
    fn expand(&self, pattern: &str) -> Vec<PathBuf> {
        let root = glob::Pattern::escape(&self.root.folder().to_string_lossy());
        let paths = glob::glob(&Path::new(&root).join(pattern).to_string_lossy());
        paths.into_iter().flatten().flatten().map(|path| normalize(&path)).collect()
    }

    /// Whether `exclude` covers a folder. A member that is listed by its path overrides an
    /// exclusion; one matched by a glob does not.
    fn excludes(&self, folder: &Path) -> bool {
        let covers = |path: &str| folder.starts_with(self.root.folder().join(path));
        self.list("exclude").any(covers) && !self.list("members").any(covers)
    }
}

fn has_manifest(folder: &Path) -> bool {
    folder.join(Manifest::FILE_NAME).is_file()
}
