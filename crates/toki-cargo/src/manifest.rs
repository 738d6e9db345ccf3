//! One `Cargo.toml`.

use std::path::{Path, PathBuf};

use toki_model::Result;
use toml::{Table, Value};

use crate::{
    Target,
    document::{self, lookup, normalize, values},
    target,
};

/// A manifest as it is written. Whatever has the wrong type reads as absent: Cargo will say so.
#[derive(Clone, Debug)]
pub struct Manifest {
    folder: PathBuf,
    table: Table,
}

impl Manifest {
    pub const FILE_NAME: &str = "Cargo.toml";

    /// Reads the `Cargo.toml` in this folder.
    pub fn read(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            table: document::read(&folder.join(Self::FILE_NAME))?,
        })
    }

    /// Takes `text` for the `Cargo.toml` in this folder.
    pub fn parse(folder: &Path, text: &str) -> Result<Self> {
        let table = document::parse(text, folder.join(Self::FILE_NAME).display())?;
        Ok(Self { folder: folder.to_owned(), table })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The value at a dotted key, such as `["package", "edition"]`.
    pub fn get(&self, key: &[&str]) -> Option<&Value> {
        lookup(&self.table, key)
    }

    /// The package's name; none for a virtual manifest.
    pub fn package_name(&self) -> Option<&str> {
        self.get(&["package", "name"])?.as_str()
    }

    pub fn is_workspace_root(&self) -> bool {
        self.table.contains_key("workspace")
    }

    pub fn is_proc_macro(&self) -> bool {
        let is_set = |key| self.get(&["lib", key]).and_then(Value::as_bool) == Some(true);
        is_set("proc-macro") || is_set("proc_macro")
    }

    /// The names of the packages under `[dependencies]`, for every platform.
    pub fn dependency_names(&self) -> Vec<&str> {
        self.names_in(&["dependencies"])
    }

    /// The names of the packages that the build script uses, for every platform.
    pub fn build_dependency_names(&self) -> Vec<&str> {
        self.names_in(&["build-dependencies", "build_dependencies"])
    }

    /// The package's targets: those declared, and those that Cargo finds in the usual folders.
    pub fn targets(&self) -> Vec<Target> {
        target::discover(self)
    }

    /// The folders of the package's own `path` dependencies, of every kind and for every platform.
    pub fn path_dependencies(&self) -> Vec<PathBuf> {
        self.folders(self.dependencies().map(|(_, dependency)| dependency))
    }

    /// The folders that a workspace's root offers to its members: the paths under
    /// `[workspace.dependencies]`, `[patch]` and `[replace]`.
    pub fn shared_paths(&self) -> Vec<PathBuf> {
        let patches = values(self.get(&["patch"])).flat_map(|source| values(Some(source)));
        let inherited = values(self.get(&["workspace", "dependencies"]));
        self.folders(inherited.chain(patches).chain(values(self.get(&["replace"]))))
    }

    /// The folders of the `path` dependencies that the package takes from its workspace's `root`.
    pub(crate) fn inherited_path_dependencies(&self, root: &Self) -> Vec<PathBuf> {
        root.folders(
            self.dependencies()
                .filter(|(_, dependency)| dependency.get("workspace").is_some())
                .filter_map(|(name, _)| root.get(&["workspace", "dependencies", name])),
        )
    }

    fn dependencies(&self) -> impl Iterator<Item = (&String, &Value)> {
        const SECTIONS: [&str; 5] = [
            "dependencies",
            "dev-dependencies",
            "dev_dependencies",
            "build-dependencies",
            "build_dependencies",
        ];
        self.dependencies_in(&SECTIONS)
    }

    fn names_in(&self, sections: &'static [&str]) -> Vec<&str> {
        self.dependencies_in(sections)
            .map(|(key, dependency)| {
                dependency.get("package").and_then(Value::as_str).unwrap_or(key)
            })
            .collect()
    }

    fn dependencies_in(
        &self,
        sections: &'static [&str],
    ) -> impl Iterator<Item = (&String, &Value)> {
        let platforms = values(self.get(&["target"])).filter_map(Value::as_table);
        [&self.table]
            .into_iter()
            .chain(platforms)
            .flat_map(|table| sections.iter().filter_map(|section| table.get(*section)?.as_table()))
            .flatten()
    }

    fn folders<'a>(&self, dependencies: impl Iterator<Item = &'a Value>) -> Vec<PathBuf> {
        dependencies
            .filter_map(|dependency| dependency.get("path")?.as_str())
            .map(|path| normalize(&self.folder.join(path)))
            .collect()
    }
}
