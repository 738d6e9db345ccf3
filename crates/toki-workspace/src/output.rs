//! Sorts what lies in Cargo's output folders into what may be kept and what may not.

use std::{
    collections::HashSet,
    fs::{DirEntry, Metadata},
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::Unit;
use toki_model::{IoContext, Result};

use crate::{clock::modified, disk, os, record::Record};

/// What Cargo keeps beside the profiles' folders.
const NOTES: [&str; 4] = [
    "CACHEDIR.TAG",
    ".rustc_info.json",
    ".rustdoc_fingerprint.json",
    ".future-incompat-report.json",
];
/// What Cargo makes beside them and no later run may find.
const REPORTS: [&str; 3] = ["doc", "cargo-timings", "nextest"];
/// The extensions of what rustc names without a hash.
const UNHASHED: [&str; 14] = [
    "a", "d", "dSYM", "dll", "dwp", "dylib", "exe", "exp", "lib", "pdb", "rlib", "rmeta", "so",
    "wasm",
];

/// The contents of a workspace's output folders. Paths are absolute.
#[derive(Default)]
pub(crate) struct Output {
    profiles: Vec<PathBuf>,
    pub(crate) units: Vec<Unit>,
    /// What Cargo makes again whenever it is wanted.
    pub(crate) disposable: Vec<PathBuf>,
    /// What Cargo did not make.
    pub(crate) strays: Vec<PathBuf>,
}

/// What the profiles' folders hold besides their units.
#[derive(Default)]
pub(crate) struct Products {
    /// The dep-info files that the record does not account for yet.
    pub(crate) dep_info: Vec<PathBuf>,
    pub(crate) disposable: Vec<PathBuf>,
    pub(crate) strays: Vec<PathBuf>,
}

impl Output {
    pub(crate) fn read(base: &Path, record: &Record) -> Result<Self> {
        let mut output = Self::default();
        for folder in record.outputs.keys() {
            let is_link = |path: &Path| base.join(path).is_symlink();
            if !folder.ancestors().any(is_link) && base.join(&**folder).is_dir() {
                output.sort(base, folder, record, true)?;
            }
        }
        Ok(output)
    }

    /// Sorts an output folder, or the folder that it has for a `--target`.
    fn sort(&mut self, base: &Path, folder: &Path, record: &Record, is_top: bool) -> Result<()> {
        for child in disk::children(&base.join(folder))? {
            let (name, path) = (child.file_name(), child.path());
            let place = folder.join(&name);
            let is_any = |names: &[&str]| names.iter().any(|known| name == *known);
            if record.holds(&place) || record.leads_to_output(&place) || is_any(&NOTES) {
                continue;
            }
            if !is_folder(&child) {
                self.strays.push(path);
            } else if is_any(&REPORTS) {
                self.disposable.push(path);
            } else if name == "tmp" {
                // Cargo makes this folder only when it compiles a test.
                self.strays.extend(disk::children(&path)?.iter().map(DirEntry::path));
            } else if is_profile(&path) {
                self.units.extend(Unit::all_in(&path));
                self.profiles.push(path);
            } else if is_top && is_platform(&path) {
                self.sort(base, &place, record, false)?;
            } else {
                self.strays.push(path);
            }
        }
        Ok(())
    }

    /// `known_until` is the last moment of the builds before the last run, `built_until` of all.
    pub(crate) fn products(
        &self,
        known_until: SystemTime,
        built_until: SystemTime,
    ) -> Result<Products> {
        let mut products = Products::default();
        // With `build.build-dir`, copies lie in another folder than their originals.
        let mut crates = HashSet::new();
        for profile in &self.profiles {
            for folder in ["deps", "examples"] {
                for child in disk::children(&profile.join(folder))? {
                    let (name, path) = (name_of(&child), child.path());
                    let metadata = child.metadata().at("inspect", &path)?;
                    if name.ends_with(".d")
                        && modified(&metadata) > known_until
                        && (folder == "deps" || is_hashed(&name))
                    {
                        products.dep_info.push(path.clone());
                    }
                    let is_copy = folder == "examples" && !is_hashed(&name) && !cfg!(windows);
                    if is_copy || is_later_than_build(&name, &metadata, built_until) {
                        products.disposable.push(path);
                    }
                    crates.insert(crate_of(&name));
                }
            }
        }
        for profile in &self.profiles {
            for child in disk::children(profile)? {
                let name = name_of(&child);
                let is_kept = match name.as_str() {
                    ".fingerprint" | "build" | "deps" | "examples" | "incremental" => {
                        is_folder(&child)
                    }
                    name => name.starts_with(".cargo-") && name.ends_with("lock"),
                };
                if is_kept {
                    continue;
                }
                // A test must not find the copy of a program that no longer exists.
                if crates.contains(&crate_of(&name)) {
                    products.disposable.push(child.path());
                } else {
                    products.strays.push(child.path());
                }
            }
        }
        Ok(products)
    }
}

/// Whether something wrote to a build script's `OUT_DIR` once all building was over.
pub(crate) fn is_tampered_with(out_dir: &Path, built_until: SystemTime) -> bool {
    disk::all_below(out_dir).any(|metadata| os::changed(&metadata) >= built_until)
}

fn is_profile(folder: &Path) -> bool {
    [".cargo-lock", ".fingerprint"].iter().any(|name| folder.join(name).exists())
}

/// A folder with `.rustc_info.json` is the whole output of a Cargo that a test started.
fn is_platform(folder: &Path) -> bool {
    !folder.join(".rustc_info.json").exists()
        && disk::children(folder).is_ok_and(|all| all.iter().any(|child| is_profile(&child.path())))
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

fn name_of(entry: &DirEntry) -> String {
    entry.file_name().to_string_lossy().into_owned()
}

/// Cargo's links change a file's ctime, so that cannot tell.
fn is_later_than_build(name: &str, metadata: &Metadata, built_until: SystemTime) -> bool {
    let written =
        metadata.created().map_or(modified(metadata), |born| born.max(modified(metadata)));
    // A quick test starts within the build's last tick.
    let is_rustcs =
        is_hashed(name) || name.rsplit_once('.').is_some_and(|(_, end)| UNHASHED.contains(&end));
    written > built_until || written == built_until && !is_rustcs
}

fn without_hash(stem: &str) -> Option<&str> {
    let (name, hash) = stem.rsplit_once('-')?;
    (hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(name)
}

fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn is_hashed(name: &str) -> bool {
    without_hash(stem(name)).is_some()
}

/// What the names of a product and of its copy have in common.
fn crate_of(name: &str) -> String {
    without_hash(stem(name)).unwrap_or(stem(name)).replace('-', "_")
}
