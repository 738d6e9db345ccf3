//! Finds the files that a request wants back, and never one that an earlier run left.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    iter,
    path::{Path, PathBuf},
    time::SystemTime,
};

use globset::GlobBuilder;
use toki_cargo::without_hash;
use toki_contain::Mount;
use toki_model::{ArtifactFilter, Code, IoContext, Problem, RelativePath, Result};
use walkdir::WalkDir;

use crate::{
    files::{disk, modified, os},
    output::BuildOutput,
};

const MOST_FILES: usize = 10_000;

/// The result of searching a workspace for artefacts.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FoundArtifacts {
    /// Each artefact's name, where it lies, and whether it is executable.
    pub files: BTreeMap<RelativePath, (PathBuf, bool)>,
    /// Matches that are in the workspace only because an earlier run built them.
    pub withheld: u32,
    /// The patterns that nothing matched.
    pub unmatched: Vec<String>,
}

/// One state of a file. Whatever writes, moves or replaces the file gives it another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileVersion {
    /// Its path from the source's root.
    pub name: RelativePath,
    /// Its path on the worker.
    pub path: PathBuf,
    changed: SystemTime,
    modified: SystemTime,
    size: u64,
}

impl FileVersion {
    /// Returns whether this may be `other`, moved or copied with its date.
    pub fn may_be_copy_of(&self, other: &Self) -> bool {
        (self.modified, self.size) == (other.modified, other.size)
    }
}

/// A search of a workspace whose command has ended. Every path is absolute and has no link in it.
pub(crate) struct ArtifactSearch<'a> {
    /// Nothing outside this may be read.
    pub(crate) base: &'a Path,
    pub(crate) root: &'a Path,
    pub(crate) directory: &'a Path,
    pub(crate) output: &'a BuildOutput,
    /// The mount through which the command saw the workspace, and so the path that its links name.
    pub(crate) mount: Option<&'a Mount>,
    /// Earlier runs built nothing after this.
    pub(crate) since: SystemTime,
}

impl ArtifactSearch<'_> {
    pub(crate) fn find(&self, wanted: &ArtifactFilter) -> Result<FoundArtifacts> {
        let mut found = FoundArtifacts::default();
        if wanted.pull {
            self.pull(&mut found)?;
        }
        for glob in &wanted.globs {
            let mut matches = self.matches(glob, self.directory)?;
            if matches.is_empty() && self.directory != self.root {
                matches = self.matches(glob, self.root)?;
            }
            if matches.is_empty() {
                found.unmatched.push(glob.clone());
            }
            for path in matches {
                self.take(path.strip_prefix(self.root).unwrap_or(&path), &path, &mut found)?;
            }
        }
        Ok(found)
    }

    /// Finds the files that a glob matches from the command's folder, and those from the root.
    pub(crate) fn find_versions(&self, glob: &str) -> Result<BTreeSet<FileVersion>> {
        let mut found = FoundArtifacts::default();
        for start in BTreeSet::from([self.directory, self.root]) {
            for path in self.matches(glob, start)? {
                self.take(path.strip_prefix(self.root).unwrap_or(&path), &path, &mut found)?;
            }
        }
        let version = |(name, (path, _)): (_, (PathBuf, _))| {
            let it = path.metadata().at("inspect", &path)?;
            let (changed, modified, size) = (os::changed(&it), modified(&it), it.len());
            Ok(FileVersion { name, path, changed, modified, size })
        };
        found.files.into_iter().map(version).collect()
    }

    /// Finds the files at a path from the root or, if there are none, those that it matches as a glob.
    /// It passes over links that leave the workspace, so that one does not hold back its folder.
    pub(crate) fn find_at(&self, path_or_glob: &str) -> Result<FoundArtifacts> {
        let mut matches = self.matches(&globset::escape(path_or_glob), self.root)?;
        if matches.is_empty() {
            matches = self.matches(path_or_glob, self.root)?;
        }
        let mut found = FoundArtifacts::default();
        for path in matches.iter().filter(|path| self.resolve(path).is_ok()) {
            self.take(path.strip_prefix(self.root).unwrap_or(path), path, &mut found)?;
        }
        Ok(found)
    }

    /// Finds what Cargo was asked to build. It gives those files plain names, and they are removed
    /// before every run.
    fn pull(&self, found: &mut FoundArtifacts) -> Result<()> {
        let mut outputs = Vec::new();
        for profile in self.output.profiles.iter().filter(|it| !self.output.is_nested(it)) {
            let children = [disk::children(profile)?, disk::children(&profile.join("examples"))?];
            let paths =
                children.iter().flatten().map(|child| child.path()).filter(|path| is_final(path));
            outputs.push((profile, paths.collect::<Vec<_>>()));
        }
        outputs.retain(|(_, paths)| !paths.is_empty());
        for (profile, paths) in &outputs {
            // Only a build for several targets needs their names to keep its files apart.
            let above =
                profile.ancestors().nth(if outputs.len() > 1 { 2 } else { 0 }).unwrap_or(profile);
            paths.iter().try_for_each(|path| {
                self.take(path.strip_prefix(above).unwrap_or(path), path, found)
            })?;
        }
        Ok(())
    }

    /// Returns the files that a glob matches, and those in the folders that it matches.
    fn matches(&self, glob: &str, start: &Path) -> Result<Vec<PathBuf>> {
        let parts: Vec<_> = glob.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let matcher = GlobBuilder::new(&parts.join("/")).literal_separator(true).build().map_err(
            |error| Problem::new(Code::InvalidRequest, error.to_string(), "correct the pattern"),
        )?;
        let matcher = matcher.compile_matcher();
        let mut top = start.to_owned();
        top.extend(parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{', '\\'])));
        if !self.without_fixed_path(&top).exists() {
            return Ok(Vec::new());
        }
        let real_top = self.resolve(&top)?;
        let is_match = |path: &PathBuf| {
            path.strip_prefix(start)
                .is_ok_and(|below| below.ancestors().any(|part| matcher.is_match(part)))
        };
        let walk = WalkDir::new(&real_top).into_iter().filter_entry(|it| it.file_name() != ".git");
        Ok((walk.flatten())
            .filter_map(|it| {
                Some(top.iter().chain(it.path().strip_prefix(&real_top).ok()?).collect())
            })
            .filter(|path| is_match(path) && self.without_fixed_path(path).is_file())
            .collect())
    }

    fn take(&self, name: &Path, path: &Path, found: &mut FoundArtifacts) -> Result<()> {
        let real = self.resolve(path)?;
        let metadata = real.metadata().at("inspect", &real)?;
        if self.is_left_over(&real, &metadata) {
            found.withheld += 1;
            return Ok(());
        }
        let parts: Option<Vec<_>> = name.iter().map(|part| part.to_str()).collect();
        let name = parts.and_then(|parts| parts.join("/").parse().ok()).ok_or_else(|| {
            Problem::new(
                Code::PathUnsupported,
                format!("the artefact {name:?} has a name that is not Unicode"),
                "rename it",
            )
        })?;
        found.files.insert(name, (real, os::is_executable(&metadata)));
        if found.files.len() > MOST_FILES {
            let message = format!("more than {MOST_FILES} files match the artefact patterns");
            return Err(Problem::new(Code::RequestTooLarge, message, "give a narrower pattern"));
        }
        Ok(())
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let real = os::physical(&self.without_fixed_path(path)).at("inspect", path)?;
        if real.starts_with(self.base) {
            return Ok(real);
        }
        let message = format!(
            "the artefact {:?} is a link that leaves the workspace",
            path.strip_prefix(self.root).unwrap_or(path)
        );
        Err(Problem::new(
            Code::PathUnsupported,
            message,
            "leave it out, or have the build copy the file",
        ))
    }

    /// Follows the links on a path that lead to the fixed path, which exists only for the command.
    fn without_fixed_path(&self, path: &Path) -> PathBuf {
        const MOST_LINKS: usize = 40;
        let follow_one = |path: &PathBuf| {
            let mount = self.mount?;
            path.ancestors().find_map(|link| {
                let target = link.read_link().ok().filter(|it| it.starts_with(&mount.path))?;
                Some(mount.outside(&target).iter().chain(path.strip_prefix(link).ok()?).collect())
            })
        };
        iter::successors(Some(path.into()), follow_one).take(MOST_LINKS).last().unwrap_or_default()
    }

    /// Whether an earlier run built this file, and this run may not have wanted it.
    fn is_left_over(&self, path: &Path, metadata: &Metadata) -> bool {
        let Some(inside) =
            self.output.profiles.iter().find_map(|profile| path.strip_prefix(profile).ok())
        else {
            return false;
        };
        match inside.parent() {
            Some(folder) if folder.as_os_str().is_empty() => false,
            // Cargo links an example anew without writing to it.
            Some(folder) if folder == "examples" && is_final(path) => {
                os::changed(metadata) <= self.since
            }
            _ => modified(metadata).min(os::changed(metadata)) <= self.since,
        }
    }
}

fn is_final(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split('.').next().unwrap_or_default();
    !stem.is_empty() && without_hash(stem).is_none() && !name.ends_with(".d") && path.is_file()
}
