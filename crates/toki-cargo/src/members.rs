//! Finds the Cargo workspace that a command works in, and its members.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::Result;
use toml::Value;

use crate::{
    Manifest,
    document::{items, normalize},
    option_values,
};

/// A Cargo workspace. A package that belongs to none is a workspace of one.
#[derive(Clone, Debug)]
pub struct CargoWorkspace {
    root: Manifest,
}

impl CargoWorkspace {
    /// The workspace of a Cargo command with these arguments that starts in `directory`; none if
    /// Cargo would find no manifest.
    pub fn of_command(directory: &Path, args: &[String]) -> Result<Option<Self>> {
        let manifest = match option_values(args, "--manifest-path").last() {
            Some(path) => Some(normalize(&directory.join(path))).filter(|path| path.is_file()),
            None => (directory.ancestors().map(|folder| folder.join(Manifest::FILE_NAME)))
                .find(|path| path.is_file()),
        };
        let folder = manifest.as_deref().and_then(Path::parent);
        folder.map(|folder| Self::of_package(Manifest::read(folder)?)).transpose()
    }

    /// The workspace that this manifest belongs to.
    pub fn of_package(manifest: Manifest) -> Result<Self> {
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

    pub fn root(&self) -> &Manifest {
        &self.root
    }

    /// The member packages, by folder: those listed, and their path dependencies below the root.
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
            let dependencies = (member.path_dependencies().into_iter())
                .chain(member.inherited_path_dependencies(&self.root));
            pending.extend(dependencies.filter(|path| path.starts_with(self.root.folder())));
            if member.package_name().is_some() {
                members.push(member);
            }
        }
        members.sort_by(|a, b| a.folder().cmp(b.folder()));
        Ok(members)
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        items(self.root.get(&["workspace", key])).filter_map(Value::as_str)
    }

    fn expand(&self, pattern: &str) -> Vec<PathBuf> {
        let root = glob::Pattern::escape(&self.root.folder().to_string_lossy());
        let paths = glob::glob(&Path::new(&root).join(pattern).to_string_lossy());
        paths.into_iter().flatten().flatten().map(|path| normalize(&path)).collect()
    }

    /// A member that is listed by its path overrides an exclusion; one matched by a glob does not.
    fn excludes(&self, folder: &Path) -> bool {
        let covers = |path: &str| folder.starts_with(self.root.folder().join(path));
        self.list("exclude").any(covers) && !self.list("members").any(covers)
    }
}

fn has_manifest(folder: &Path) -> bool {
    folder.join(Manifest::FILE_NAME).is_file()
}
