//! Reads one Cargo manifest.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toki_model::{IoContext, Result};
use toml::{Table, Value};

use crate::document::{self, items, lookup, values};

/// A manifest as it is written. Whatever has the wrong type reads as absent: Cargo will say so.
#[derive(Clone, Debug)]
pub struct Manifest {
    folder: PathBuf,
    table: Table,
}

impl Manifest {
    /// The name of a manifest's file.
    pub const FILE_NAME: &str = "Cargo.toml";

    /// Returns the first `Cargo.toml` in `directory` or above it.
    pub(crate) fn nearest(directory: &Path) -> Option<PathBuf> {
        directory.ancestors().map(|folder| folder.join(Self::FILE_NAME)).find(|path| path.is_file())
    }

    /// Reads the manifest that a Cargo script has between two lines of dashes at its top.
    pub(crate) fn read_script(file: &Path) -> Result<Self> {
        let text = fs::read_to_string(file).at("read", file)?;
        let mut lines = (text.trim_start_matches('\u{feff}').lines())
            .skip_while(|line| line.starts_with("#!") || line.trim().is_empty());
        let opening = lines.next().unwrap_or_default();
        let fence = &opening[..opening.len() - opening.trim_start_matches('-').len()];
        // Without a fence, the first line already ends the manifest.
        let embedded: Vec<_> = lines.take_while(|line| !line.starts_with(fence)).collect();
        Self::parse(file.parent().unwrap_or(file), &embedded.join("\n"))
    }

    /// Reads the `Cargo.toml` in this folder.
    pub fn read(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            table: document::read(&folder.join(Self::FILE_NAME))?,
        })
    }

    /// Parses `text` as the `Cargo.toml` in this folder.
    pub fn parse(folder: &Path, text: &str) -> Result<Self> {
        let table = document::parse(text, folder.join(Self::FILE_NAME).display())?;
        Ok(Self { folder: folder.to_owned(), table })
    }

    /// Returns the folder that holds the manifest, from which its relative paths start.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the value at a dotted key, such as `["package", "edition"]`.
    pub fn get(&self, key: &[&str]) -> Option<&Value> {
        lookup(&self.table, key)
    }

    /// Returns the package's name; none for a virtual manifest.
    pub fn package_name(&self) -> Option<&str> {
        self.get(&["package", "name"])?.as_str()
    }

    /// Whether it has a `[workspace]` table.
    pub fn is_workspace_root(&self) -> bool {
        self.table.contains_key("workspace")
    }

    /// Whether the package's library is a procedural macro.
    pub fn is_proc_macro(&self) -> bool {
        let is_set = |key| self.get(&["lib", key]).and_then(Value::as_bool) == Some(true);
        is_set("proc-macro") || is_set("proc_macro")
    }

    /// Returns the names of the packages under `[dependencies]`, for every platform.
    pub fn dependency_names(&self) -> Vec<&str> {
        self.names_in(&["dependencies"])
    }

    /// Returns the names of the packages that the build script uses, for every platform.
    pub fn build_dependency_names(&self) -> Vec<&str> {
        self.names_in(&["build-dependencies", "build_dependencies"])
    }

    /// Returns the paths of the package's own `path` dependencies as they are written, for every
    /// kind of dependency and every platform.
    pub(crate) fn path_dependencies(&self) -> Vec<&Path> {
        paths_of(self.dependencies().map(|(_, dependency)| dependency))
    }

    /// Returns the paths that a workspace's root gives all its members, as they are written: those
    /// under `[workspace.dependencies]`, `[patch]` and `[replace]`.
    pub(crate) fn shared_paths(&self) -> Vec<&Path> {
        let patches = values(self.get(&["patch"])).flat_map(|source| values(Some(source)));
        let inherited = values(self.get(&["workspace", "dependencies"]));
        paths_of(inherited.chain(patches).chain(values(self.get(&["replace"]))))
    }

    /// Returns the root files that it names for its targets and its build script, as they are written.
    pub(crate) fn declared_files(&self) -> Vec<&Path> {
        let listed = ["bin", "test", "bench", "example"].map(|kind| items(self.get(&[kind])));
        let targets = listed.into_iter().flatten().chain(self.get(&["lib"]));
        let script = self.get(&["package", "build"]).and_then(Value::as_str).map(Path::new);
        paths_of(targets).into_iter().chain(script).collect()
    }

    /// Whether any dependency has `workspace = true`.
    pub(crate) fn inherits_dependencies(&self) -> bool {
        self.dependencies().any(|(_, dependency)| dependency.get("workspace").is_some())
    }

    /// Returns the paths of the dependencies that the package inherits from its workspace's `root`,
    /// as they are written there.
    pub(crate) fn inherited_path_dependencies<'a>(&self, root: &'a Self) -> Vec<&'a Path> {
        paths_of(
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
}

/// Returns the `path` of each table that has one.
fn paths_of<'a>(tables: impl Iterator<Item = &'a Value>) -> Vec<&'a Path> {
    tables.filter_map(|table| table.get("path")?.as_str()).map(Path::new).collect()
}
