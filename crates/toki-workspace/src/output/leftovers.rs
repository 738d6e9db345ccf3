//! Tells what rustc put in the profiles' folders from copies of it, and from what tests left there.

use std::{
    collections::HashSet,
    fs::{DirEntry, Metadata},
    path::{Path, PathBuf},
};

use toki_cargo::{Unit, hash_of_product, without_hash};
use toki_model::Result;

use super::{
    activity::Activity,
    contents::{BuildOutput, is_cargo_state},
};
use crate::files::{disk, last_written, os};

/// The folders that Cargo makes in a profile's folder.
pub(crate) const PROFILE_FOLDERS: [&str; 5] =
    [".fingerprint", "build", "deps", "examples", "incremental"];
/// The extensions of what rustc may name without a hash.
const UNHASHED: [&str; 14] = [
    "a", "d", "dSYM", "dll", "dwp", "dylib", "exe", "exp", "lib", "pdb", "rlib", "rmeta", "so",
    "wasm",
];

/// The files in the profiles' folders that must not stay. Paths are absolute.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// What Cargo makes again if it is wanted, or no build made.
    pub(crate) disposable: Vec<PathBuf>,
    /// What a build script may have made.
    pub(crate) strays: Vec<PathBuf>,
}

impl Leftovers {
    /// Sorts the profiles' files, given the last run's builds.
    pub(crate) fn of(output: &BuildOutput, activity: &Activity) -> Result<Self> {
        let in_profiles = |name| output.profiles.iter().map(move |profile| profile.join(name));
        let own_folders = output.units.iter().filter_map(Unit::products);
        let mut made = list(in_profiles("deps").chain(own_folders))?;
        let (examples, unhashed): (Vec<_>, Vec<_>) =
            list(in_profiles("examples"))?.into_iter().partition(|file| file.name.hash.is_some());
        made.extend(examples);

        // Cargo links or copies programs to plain names, and a test must not find one whose source
        // is gone. With `build.build-dir`, the original lies in another output folder.
        let originals: HashSet<_> = made.iter().map(|file| file.name.plain.clone()).collect();
        let is_copy =
            |file: &Listed| originals.contains(&file.name.plain) || file.name.extension() == "d";
        let (copies, examples): (Vec<_>, Vec<_>) =
            (unhashed.into_iter()).partition(|file| originals.contains(&file.name.plain));
        made.extend(examples);
        let mut leftovers = Self::default();
        leftovers.disposable.extend(copies.iter().map(|file| file.entry.path()));
        for file in list(output.profiles.iter().cloned())?.iter().filter(|file| !is_permanent(file))
        {
            let pile =
                if is_copy(file) { &mut leftovers.disposable } else { &mut leftovers.strays };
            pile.push(file.entry.path());
        }

        let units: HashSet<&Path> = (output.units.iter().flat_map(Unit::folders))
            .flat_map(|folder| folder.ancestors().take(2))
            .collect();
        let beside_units = list(in_profiles("build"))?.into_iter().map(|file| file.entry.path());
        leftovers.strays.extend(beside_units.filter(|path| !units.contains(path.as_path())));

        for Listed { entry, name } in made {
            if !entry.metadata().is_ok_and(|it| is_written_by_build(activity, &name, &it)) {
                leftovers.disposable.push(entry.path());
            }
        }
        Ok(leftovers)
    }
}

/// A file in one of a profile's folders.
struct Listed {
    entry: DirEntry,
    name: Name,
}

/// The name of a file that rustc may have written.
struct Name {
    /// Without the hash, and with `_` for `-`: what a product and its copy have in common.
    plain: String,
    hash: Option<String>,
}

impl Name {
    fn of(name: &str) -> Self {
        let (stem, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
        Self {
            plain: without_hash(stem).unwrap_or(stem).replace('-', "_") + rest,
            hash: hash_of_product(name).map(str::to_owned),
        }
    }

    fn extension(&self) -> &str {
        self.plain.rsplit_once('.').map_or("", |(_, extension)| extension)
    }
}

fn list(folders: impl Iterator<Item = PathBuf>) -> Result<Vec<Listed>> {
    let mut files = Vec::new();
    for folder in folders {
        let listed = |entry: DirEntry| Listed {
            name: Name::of(&entry.file_name().to_string_lossy()),
            entry,
        };
        files.extend(disk::children(&folder)?.into_iter().map(listed));
    }
    Ok(files)
}

/// Whether every profile's folder has this: one of Cargo's folders or locks.
fn is_permanent(file: &Listed) -> bool {
    PROFILE_FOLDERS.contains(&file.name.plain.as_str()) && disk::is_folder(&file.entry)
        || is_cargo_state(&file.entry.file_name())
}

/// Whether a file was last written while something was being built. Its ctime cannot tell, since
/// Cargo's links change that.
fn is_written_by_build(activity: &Activity, name: &Name, metadata: &Metadata) -> bool {
    let written = last_written(metadata);
    // A file that clones share may have been written through any of its names.
    if let Some(hash) = &name.hash
        && os::has_other_names(metadata)
        && !activity.is_checked(written)
        && !activity.jobs.iter().any(|job| job.unit.hash() == hash)
    {
        return false;
    }
    // A quick test starts within the build's last tick.
    let may_be_rustcs = name.hash.is_some() || UNHASHED.contains(&name.extension());
    activity.accounts_for(written) || may_be_rustcs && activity.has_job_ending_at(written)
}
