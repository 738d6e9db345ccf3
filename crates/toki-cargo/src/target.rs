//! Lists a package's targets, declared or found by Cargo's conventions.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toml::Value;

use crate::{Manifest, document::items, paths::normalize};

/// The kind of a Cargo target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TargetKind {
    /// The library: `[lib]` or `src/lib.rs`.
    Lib,
    /// A program: `[[bin]]`, `src/main.rs` or `src/bin`.
    Bin,
    /// An integration test: `[[test]]` or `tests`.
    Test,
    /// A benchmark: `[[bench]]` or `benches`.
    Bench,
    /// An example: `[[example]]` or `examples`.
    Example,
}

/// One crate that a package builds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its kind. Targets of different kinds may share a name.
    pub kind: TargetKind,
    /// Its name as Cargo reports it: a library's has `_` for `-`, the others' do not.
    pub name: String,
    /// The crate's root file; none if it is declared without a path and missing.
    pub path: Option<PathBuf>,
    /// False if the target brings its own `main` for tests and benchmarks, in place of libtest.
    pub harness: bool,
}

/// For each kind but the library: its manifest section, the key under `[package]` that turns its
/// automatic discovery off, and the folder that is searched.
const CONVENTIONS: [(TargetKind, &str, &str, &str); 4] = [
    (TargetKind::Bin, "bin", "autobins", "src/bin"),
    (TargetKind::Test, "test", "autotests", "tests"),
    (TargetKind::Bench, "bench", "autobenches", "benches"),
    (TargetKind::Example, "example", "autoexamples", "examples"),
];

impl Manifest {
    /// Returns the package's targets: those declared, and those in the usual folders.
    pub fn targets(&self) -> Vec<Target> {
        discover(self)
    }
}

fn discover(manifest: &Manifest) -> Vec<Target> {
    let Some(package) = manifest.package_name() else { return Vec::new() };
    let folder = manifest.folder();
    let existing = |path: &str| Some(folder.join(path)).filter(|path| path.is_file());
    let switch = |name: &str| manifest.get(&["package", name]).and_then(Value::as_bool);
    let target = |kind, name: &str, section: Option<&Value>, usual: Option<PathBuf>| {
        let field = |name: &str| section?.get(name);
        let path = field("path").and_then(Value::as_str).map(|path| normalize(&folder.join(path)));
        let harness = field("harness").and_then(Value::as_bool).unwrap_or(true);
        Target { kind, name: name.to_owned(), path: path.or(usual), harness }
    };

    let mut targets = Vec::new();
    let (section, usual) = (manifest.get(&["lib"]), existing("src/lib.rs"));
    if section.is_some() || usual.is_some() && switch("autolib") != Some(false) {
        let name = manifest.get(&["lib", "name"]).and_then(Value::as_str).unwrap_or(package);
        targets.push(target(TargetKind::Lib, &name.replace('-', "_"), section, usual));
    }

    let edition_2015 =
        manifest.get(&["package", "edition"]).is_none_or(|year| year.as_str() == Some("2015"));
    for (kind, section, automatic, usual_folder) in CONVENTIONS {
        let mut found = crates_in(&folder.join(usual_folder));
        if kind == TargetKind::Bin {
            found.extend(existing("src/main.rs").map(|path| (package.to_owned(), path)));
        }
        let declared: Vec<_> = items(manifest.get(&[section]))
            .filter_map(|section| {
                let name = section.get("name")?.as_str()?;
                let usual = found.iter().find(|(found, _)| found == name);
                Some(target(kind, name, Some(section), usual.map(|(_, path)| path.clone())))
            })
            .collect();
        // In edition 2015, declaring one target of a kind turns the search for the others off.
        if !switch(automatic).unwrap_or(!edition_2015 || declared.is_empty()) {
            found.clear();
        }
        found.retain(|(name, path)| {
            declared.iter().all(|other| other.name != *name && other.path.as_ref() != Some(path))
        });
        targets.extend(declared);
        targets.extend(found.into_iter().map(|(name, path)| target(kind, &name, None, Some(path))));
    }
    targets
}

/// Returns each `NAME.rs` and `NAME/main.rs` in a folder with its name, sorted by name.
fn crates_in(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut crates: Vec<_> = (fs::read_dir(folder).into_iter().flatten().flatten())
        .filter_map(|entry| {
            let name =
                entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            let (name, path) = match name.strip_suffix(".rs") {
                Some(stem) => (stem.to_owned(), entry.path()),
                None => (name, entry.path().join("main.rs")),
            };
            path.is_file().then_some((name, path))
        })
        .collect();
    crates.sort();
    crates
}
