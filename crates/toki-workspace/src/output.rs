//! Sorts what lies in Cargo's output folders into what may be kept and what may not.

use std::{
    fs::DirEntry,
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::Unit;
use toki_model::Result;

use crate::{disk, os, record::Record};

/// What Cargo keeps beside the profiles' folders.
const NOTES: [&str; 4] = [
    "CACHEDIR.TAG",
    ".rustc_info.json",
    ".rustdoc_fingerprint.json",
    ".future-incompat-report.json",
];
/// What Cargo makes beside them and no later run may find.
const REPORTS: [&str; 3] = ["doc", "cargo-timings", "nextest"];
/// The contents of a workspace's output folders. Paths are absolute.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) profiles: Vec<PathBuf>,
    pub(crate) units: Vec<Unit>,
    /// What Cargo makes again whenever it is wanted.
    pub(crate) disposable: Vec<PathBuf>,
    /// What Cargo did not make.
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
            if !disk::is_folder(&child) {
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
