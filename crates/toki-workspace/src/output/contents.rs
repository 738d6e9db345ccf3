//! Finds the profiles and units in Cargo's output folders, and what else is there.

use std::{
    env::consts::EXE_EXTENSION,
    ffi::OsStr,
    fs::DirEntry,
    path::{Path, PathBuf},
};

use toki_cargo::{Unit, is_profile, without_hash};
use toki_model::Result;

use super::preserved::Preserved;
use crate::{files::disk, source::SourceRecord};

/// The file that Cargo keeps at the top of a build folder, and not in its folders for `--target`.
const RUSTC_INFO: &str = ".rustc_info.json";
/// The files that Cargo keeps beside the profiles' folders.
const STATE_FILES: [&str; 4] =
    ["CACHEDIR.TAG", RUSTC_INFO, ".rustdoc_fingerprint.json", ".future-incompat-report.json"];
/// The folders that Cargo makes beside them, which no later run may find.
const REPORTS: [&str; 3] = ["doc", "cargo-timings", "nextest"];

/// Whether this is the name of a lock or another file that Cargo keeps for itself.
pub(crate) fn is_cargo_state(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    STATE_FILES.contains(&&*name) || name.starts_with(".cargo-") && name.ends_with("lock")
}

/// The contents of a workspace's output folders. Paths are absolute.
#[derive(Default)]
pub(crate) struct BuildOutput {
    pub(crate) profiles: Vec<PathBuf>,
    /// Those of the profiles that are in another Cargo's target folder, such as trybuild's.
    nested: Vec<PathBuf>,
    pub(crate) units: Vec<Unit>,
    /// What Cargo makes again whenever it is wanted.
    pub(crate) disposable: Vec<PathBuf>,
    /// What Cargo did not make.
    pub(crate) strays: Vec<PathBuf>,
}

impl BuildOutput {
    /// Reads the output folders. A side output is a stray, even if it is a target folder.
    pub(crate) fn read(base: &Path, source: &SourceRecord, preserved: &Preserved) -> Result<Self> {
        let mut reader = Reader { base, source, preserved, output: Self::default() };
        for folder in source.outputs.keys() {
            let is_link = |path: &Path| base.join(path).is_symlink();
            if !folder.ancestors().any(is_link) && base.join(&**folder).is_dir() {
                reader.read(folder, 0)?;
            }
        }
        Ok(reader.output)
    }

    /// Returns what is neither a profile nor a part of another Cargo's work: reports, and what tests
    /// wrote.
    pub(crate) fn extras(&self) -> impl Iterator<Item = &PathBuf> {
        let is_beside_nested = |path: &&PathBuf| {
            self.nested.iter().filter_map(|it| it.parent()).any(|target| path.starts_with(target))
        };
        self.disposable.iter().chain(&self.strays).filter(move |path| !is_beside_nested(path))
    }

    /// Lists the executables in the profiles whose names have a hash and no extension but the system's.
    pub(crate) fn hashed_programs(&self) -> Result<Vec<PathBuf>> {
        let shared = self.profiles.iter().flat_map(|it| [it.join("deps"), it.join("examples")]);
        let mut programs = Vec::new();
        for folder in shared.chain(self.units.iter().filter_map(Unit::products)) {
            programs.extend(disk::children(&folder)?.iter().map(DirEntry::path).filter(|path| {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                path.extension().unwrap_or_default() == EXE_EXTENSION
                    && without_hash(&stem).is_some()
                    && path.is_file()
            }));
        }
        Ok(programs)
    }

    /// Whether this path is in a profile of a nested target folder.
    pub(crate) fn is_nested(&self, path: &Path) -> bool {
        self.nested.iter().any(|profile| path.starts_with(profile))
    }
}

struct Reader<'a> {
    base: &'a Path,
    source: &'a SourceRecord,
    preserved: &'a Preserved,
    output: BuildOutput,
}

impl Reader<'_> {
    /// Sorts the contents of a folder that is `depth` levels below an output folder.
    fn read(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let children = disk::children(&self.base.join(folder))?;
        let is_nested =
            depth > 1 || depth == 1 && children.iter().any(|it| it.file_name() == RUSTC_INFO);
        for child in children {
            let (name, path) = (child.file_name(), child.path());
            let relative = folder.join(&name);
            if self.source.holds(&relative)
                || self.source.leads_to_output(&relative)
                || is_cargo_state(&name)
            {
                continue;
            }
            let output = &mut self.output;
            if !disk::is_folder(&child) {
                output.strays.push(path);
            } else if REPORTS.iter().any(|report| name == *report) {
                output.disposable.push(path);
            } else if name == "tmp" {
                // Cargo makes this folder only when it compiles a test.
                output.strays.extend(disk::children(&path)?.iter().map(DirEntry::path));
            } else if is_profile(&path) {
                output.units.extend(Unit::all_in(&path));
                output.nested.extend(is_nested.then(|| path.clone()));
                output.profiles.push(path);
            } else if self.preserved.is_side_output(&relative) {
                output.strays.push(path);
            } else {
                self.read_if_target(&relative, depth + 1);
            }
        }
        Ok(())
    }

    /// Reads a folder if there is a profile below it. Otherwise the whole folder is one stray.
    fn read_if_target(&mut self, folder: &Path, depth: usize) {
        let BuildOutput { profiles, disposable, strays, .. } = &self.output;
        let before = (profiles.len(), disposable.len(), strays.len());
        // A test may have left a folder that cannot be listed.
        _ = self.read(folder, depth);
        if self.output.profiles.len() == before.0 {
            self.output.disposable.truncate(before.1);
            self.output.strays.truncate(before.2);
            self.output.strays.push(self.base.join(folder));
        }
    }
}
