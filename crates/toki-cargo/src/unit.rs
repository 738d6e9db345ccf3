//! Reads the units of work that Cargo records in a profile's folder, such as `target/debug`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// One run of rustc, rustdoc or a build script, which Cargo skips while its fingerprint is fresh.
#[derive(Clone, Debug)]
pub struct Unit {
    package: String,
    fingerprint: PathBuf,
    /// Its own folder under `build`. In the shared layout only build scripts have one.
    folder: PathBuf,
    layout: Layout,
}

/// The arrangement of a profile's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    /// `.fingerprint/PACKAGE-HASH` and `build/PACKAGE-HASH`, with all products in `deps`.
    Shared,
    /// `build/PACKAGE/HASH/{fingerprint,out,run}`, from `-Zbuild-dir-new-layout`.
    PerUnit,
}

/// The program that does a unit's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// The compiler, or Clippy in its place.
    Rustc,
    /// The documentation generator.
    Rustdoc,
    /// A package's compiled build script.
    BuildScript,
}

/// Cargo's most recent work on a unit. Its times come from the file system's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// The program that did the work.
    pub tool: Tool,
    /// When Cargo started it.
    pub started: SystemTime,
    /// When it succeeded; none if it failed or was killed.
    pub finished: Option<SystemTime>,
}

/// The locks that Cargo holds in a profile's folder while it builds, and not while tests run.
pub const PROFILE_LOCKS: [&str; 2] = [".cargo-lock", ".cargo-build-lock"];

/// The file that Cargo touches when it starts a unit's work.
const STARTED: &str = "invoked.timestamp";

impl Unit {
    /// Lists the units in a profile's folder.
    pub fn all_in(profile: &Path) -> Vec<Self> {
        let build = profile.join("build");
        let shared = children(&profile.join(".fingerprint")).filter_map(|fingerprint| {
            let name = fingerprint.file_name()?.to_str()?;
            let package = without_hash(name)?.to_owned();
            Some(Self { package, folder: build.join(name), fingerprint, layout: Layout::Shared })
        });
        let packages = children(&build).filter_map(|folder| {
            let name = folder.file_name()?.to_str().filter(|name| without_hash(name).is_none())?;
            Some((name.to_owned(), folder))
        });
        let per_unit = packages.flat_map(|(package, folder)| {
            children(&folder).map(move |folder| Self {
                package: package.clone(),
                fingerprint: folder.join("fingerprint"),
                folder,
                layout: Layout::PerUnit,
            })
        });
        shared.chain(per_unit.filter(|unit| unit.fingerprint.is_dir())).collect()
    }

    /// Returns the name of the unit's package.
    pub fn package(&self) -> &str {
        &self.package
    }

    /// Returns the hash in the names of the unit's folders, and of most of its products.
    pub fn hash(&self) -> &str {
        let name = self.folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name.rsplit('-').next().unwrap_or(name)
    }

    /// Whether the unit is a binary target or an example, which Cargo also puts under a plain name.
    pub fn is_program(&self) -> bool {
        children(&self.fingerprint).any(|it| has_prefix(&it, "bin-") || has_prefix(&it, "example-"))
    }

    /// Returns the folder of the unit's fingerprint, which no other unit shares.
    pub fn fingerprint(&self) -> &Path {
        &self.fingerprint
    }

    /// Returns the folder of the unit's profile.
    pub fn profile(&self) -> &Path {
        let depth = if self.layout == Layout::Shared { 2 } else { 3 };
        self.folder.ancestors().nth(depth).unwrap_or(&self.folder)
    }

    /// Whether a program that Cargo told to write to `out_dir` did this unit's work. `hash` is what
    /// rustc was told to add to its files' names.
    ///
    /// In the shared layout this is false for every unit if there is no hash, as for a `cdylib`.
    pub fn is_made_in(&self, out_dir: &Path, hash: Option<&str>) -> bool {
        let is_named = |hash| self.folder.ends_with(format!("{}-{hash}", self.package));
        out_dir.starts_with(&self.folder)
            || hash.is_some_and(is_named) && out_dir.starts_with(self.profile())
    }

    /// Returns the folders to remove so that Cargo does the work again, from nothing.
    pub fn folders(&self) -> [&Path; 2] {
        [&self.fingerprint, &self.folder]
    }

    /// Returns the work on this unit, if it started later than `time`.
    pub fn work_after(&self, time: SystemTime) -> Option<Work> {
        let compiled = modified(&self.fingerprint.join(STARTED));
        let started = compiled.or_else(|| modified(&self.run_folder().join(STARTED)))?;
        if started <= time {
            return None;
        }
        // The fingerprint file is named like the `.json` beside it. Cargo empties it when the work
        // starts, and fills it in when the work succeeds.
        let json = children(&self.fingerprint).find(|path| has_extension(path, "json"));
        let finished = (json.as_ref())
            .and_then(|json| fs::metadata(json.with_extension("")).ok())
            .filter(|fingerprint| fingerprint.len() > 0)
            .and_then(|fingerprint| fingerprint.modified().ok())
            .filter(|finished| *finished >= started);

        let tool = match compiled {
            None => Tool::BuildScript,
            Some(_) if json.is_some_and(|json| has_prefix(&json, "doc-")) => Tool::Rustdoc,
            Some(_) => Tool::Rustc,
        };
        Some(Work { tool, started, finished })
    }

    /// Returns the `OUT_DIR`, if this unit is the run of a build script.
    pub fn out_dir(&self) -> Option<PathBuf> {
        let out = self.folder.join("out");
        (out.is_dir() && self.run_folder().is_dir()).then_some(out)
    }

    /// Returns the folder of rustc's output for this unit, if no other unit shares it.
    pub fn products(&self) -> Option<PathBuf> {
        (self.layout == Layout::PerUnit && self.out_dir().is_none())
            .then(|| self.folder.join("out"))
    }

    /// Returns the folder in which Cargo records a build script's run.
    fn run_folder(&self) -> PathBuf {
        match self.layout {
            Layout::Shared => self.folder.clone(),
            Layout::PerUnit => self.folder.join("run"),
        }
    }
}

/// Whether Cargo has built in this folder, as in `target/debug`. On NFS it makes no lock files.
pub fn is_profile(folder: &Path) -> bool {
    let mut marks = PROFILE_LOCKS.into_iter().chain([".fingerprint"]);
    marks.any(|name| folder.join(name).exists()) || !Unit::all_in(folder).is_empty()
}

/// Returns the profile's folder, if `file` is named like a file of a unit's fingerprint.
pub fn profile_of_fingerprint(file: &Path) -> Option<&Path> {
    let folders: Vec<_> = file.ancestors().skip(1).take(5).collect();
    let name = |index: usize| folders.get(index)?.file_name()?.to_str();
    if name(1)? == ".fingerprint" && without_hash(name(0)?).is_some() {
        return folders.get(2).copied();
    }
    let is_per_unit = name(0)? == "fingerprint" && is_hash(name(1)?) && name(3)? == "build";
    folders.get(4).copied().filter(|_| is_per_unit)
}

/// Returns `NAME`, if `name` is `NAME-HASH` as Cargo writes it.
pub fn without_hash(name: &str) -> Option<&str> {
    let (name, hash) = name.rsplit_once('-')?;
    is_hash(hash).then_some(name)
}

/// Returns `HASH`, if a file is named `NAME-HASH`, with any extensions.
pub fn hash_of_product(name: &str) -> Option<&str> {
    let (_, hash) = name.split('.').next()?.rsplit_once('-')?;
    is_hash(hash).then_some(hash)
}

fn is_hash(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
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
