//! The units of work that Cargo remembers in a profile's folder, such as `target/debug`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// One run of rustc, rustdoc or a build script that Cargo will not repeat while it seems fresh.
#[derive(Clone, Debug)]
pub struct Unit {
    package: String,
    fingerprint: PathBuf,
    /// Where a build script is compiled, or where it runs. Other units have no such folder.
    script: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Rustc,
    Rustdoc,
    BuildScript,
}

/// The last time that Cargo worked on a unit, by the file system's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    pub tool: Tool,
    pub started: SystemTime,
    /// None if it failed or was killed.
    pub finished: Option<SystemTime>,
}

/// What makes Cargo run a build script again, besides a change to the script itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// It named nothing, so any file of its package does.
    Package,
    /// These files and folders, from the package's folder.
    Paths(Vec<PathBuf>),
}

const STARTED: &str = "invoked.timestamp";

impl Unit {
    /// The units in a profile's folder.
    pub fn all_in(profile: &Path) -> Vec<Self> {
        children(&profile.join(".fingerprint"))
            .filter_map(|fingerprint| {
                let name = fingerprint.file_name()?.to_str()?;
                let package = name.rsplit_once('-')?.0.to_owned();
                Some(Self { package, script: profile.join("build").join(name), fingerprint })
            })
            .collect()
    }

    pub fn package(&self) -> &str {
        &self.package
    }

    /// The folders to remove so that Cargo does the work again, from nothing.
    pub fn folders(&self) -> [&Path; 2] {
        [&self.fingerprint, &self.script]
    }

    /// The work on this unit, if it started later than `time`.
    pub fn work_after(&self, time: SystemTime) -> Option<Work> {
        let compiled = modified(&self.fingerprint.join(STARTED));
        let started = compiled.or_else(|| modified(&self.script.join(STARTED)))?;
        if started <= time {
            return None;
        }
        // The fingerprint has a `.json` twin. Cargo empties it first and fills it in last.
        let twin = children(&self.fingerprint).find(|path| has_extension(path, "json"));
        let finished = (twin.as_ref())
            .and_then(|twin| fs::metadata(twin.with_extension("")).ok())
            .filter(|fingerprint| fingerprint.len() > 0)
            .and_then(|fingerprint| fingerprint.modified().ok())
            .filter(|finished| *finished >= started);
        let name = twin.as_deref().and_then(Path::file_name).unwrap_or_default();
        let tool = match compiled {
            None => Tool::BuildScript,
            Some(_) if name.as_encoded_bytes().starts_with(b"doc-") => Tool::Rustdoc,
            Some(_) => Tool::Rustc,
        };
        Some(Work { tool, started, finished })
    }

    /// The `OUT_DIR`, if this unit is the run of a build script.
    pub fn out_dir(&self) -> Option<PathBuf> {
        Some(self.script.join("out")).filter(|folder| folder.is_dir())
    }

    /// What the build script asked Cargo to watch when it last ran.
    pub fn trigger(&self) -> Trigger {
        let output = fs::read(self.script.join("output")).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let conditions: Vec<_> = (output.lines())
            .filter_map(|line| line.trim().strip_prefix("cargo:"))
            .filter_map(|line| line.trim_start_matches(':').strip_prefix("rerun-if-"))
            .collect();
        if conditions.is_empty() {
            return Trigger::Package;
        }
        let paths = conditions.iter().filter_map(|condition| condition.strip_prefix("changed="));
        Trigger::Paths(paths.map(PathBuf::from).collect())
    }

    /// The dep-info file, if this unit compiles a build script.
    pub fn script_dep_info(&self) -> Option<PathBuf> {
        children(&self.script).find(|path| has_extension(path, "d"))
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}
