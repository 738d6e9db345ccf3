//! Reads one Cargo manifest.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, IoContext, Result};
use toml::{Table, Value};

use crate::document::{DocumentCache, items, lookup, values};

/// The manifests that this process has parsed. A worker reads all of a project's for every run.
static PARSED: DocumentCache = DocumentCache::new(1 << 20);

/// The fields of `[package]` that builds get as variables. Cargo rebuilds for one only if rustc
/// reports its use, so not if a script or a macro reads it.
const VARIABLES: [&str; 9] = [
    "authors",
    "description",
    "homepage",
    "license",
    "license-file",
    "links",
    "readme",
    "repository",
    "rust-version",
];

/// Digests of the parts of a manifest that matter to a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestMeaning {
    /// The package's version.
    pub version: Digest,
    /// The other fields that builds get as `CARGO_PKG_…` and similar variables.
    pub variables: Digest,
    /// All that decides which units Cargo builds: dependencies, features, targets and members.
    pub units: Digest,
}

/// A manifest as it is written. Whatever has the wrong type reads as absent: Cargo will say so.
#[derive(Clone, Debug)]
pub struct Manifest {
    folder: PathBuf,
    table: Arc<Table>,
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
        let file = folder.join(Self::FILE_NAME);
        Self::parse(folder, &fs::read_to_string(&file).at("read", &file)?)
    }

    /// Parses `text` as the `Cargo.toml` in this folder.
    pub fn parse(folder: &Path, text: &str) -> Result<Self> {
        let table = PARSED.parse(text, folder.join(Self::FILE_NAME).display())?;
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

    /// Returns digests of what the manifest means to Cargo, whatever its comments and layout. `root`
    /// is the manifest that it inherits from.
    pub fn meaning(&self, root: Option<&Self>) -> ManifestMeaning {
        let field = |name: &str| {
            let value = match self.get(&["package", name]) {
                Some(Value::Table(_)) => {
                    root.and_then(|it| it.get(&["workspace", "package", name]))
                }
                written => written,
            };
            value.map(Value::to_string).unwrap_or_default()
        };
        let mut rest = Table::clone(&self.table);
        if let Some(Value::Table(package)) = rest.get_mut("package") {
            package.retain(|key, _| {
                !VARIABLES.contains(&key) && !["version", "metadata"].contains(&key)
            });
        }
        // What the root offers counts only for the packages that inherit it.
        if let Some(Value::Table(workspace)) = rest.get_mut("workspace") {
            workspace.retain(|key, _| !["dependencies", "package", "metadata"].contains(&key));
        }
        let inherited = root.into_iter().flat_map(|root| self.inherited_dependencies(root));
        let units: Vec<_> = inherited.map(Value::to_string).chain([rest.to_string()]).collect();
        let digest = |texts: &[String]| Digest::of(texts.join("\0").as_bytes());
        ManifestMeaning {
            version: digest(&[field("version")]),
            variables: digest(&VARIABLES.map(field)),
            units: digest(&units),
        }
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
        paths_of(self.inherited_dependencies(root))
    }

    fn inherited_dependencies<'a>(&self, root: &'a Self) -> impl Iterator<Item = &'a Value> {
        (self.dependencies().filter(|(_, dependency)| dependency.get("workspace").is_some()))
            .filter_map(|(name, _)| root.get(&["workspace", "dependencies", name]))
    }

    fn dependencies(&self) -> impl Iterator<Item = (&String, &Value)> {
        const SECTIONS: [&str; 5] = [
            "dependencies",
            "dev-dependencies",
            "dev_dependencies",
            "build-dependencies",
            "build_dependencies",
        ];
        let platforms = values(self.get(&["target"])).filter_map(Value::as_table);
        [&*self.table]
            .into_iter()
            .chain(platforms)
            .flat_map(|table| SECTIONS.iter().filter_map(|section| table.get(*section)?.as_table()))
            .flatten()
    }
}

/// Returns the `path` of each table that has one.
fn paths_of<'a>(tables: impl Iterator<Item = &'a Value>) -> Vec<&'a Path> {
    tables.filter_map(|table| table.get("path")?.as_str()).map(Path::new).collect()
}
