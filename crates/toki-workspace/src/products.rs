//! Tells what rustc put in the profiles' folders from copies of it, and from what tests left there.

use std::{
    collections::HashSet,
    fs::{DirEntry, Metadata},
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::{Unit, without_hash};
use toki_model::{IoContext, Result};

use crate::{clock::modified, disk, output::Output};

const FOLDERS: [&str; 5] = [".fingerprint", "build", "deps", "examples", "incremental"];
/// The extensions of what rustc may name without a hash.
const UNHASHED: [&str; 14] = [
    "a", "d", "dSYM", "dll", "dwp", "dylib", "exe", "exp", "lib", "pdb", "rlib", "rmeta", "so",
    "wasm",
];

/// Paths are absolute.
#[derive(Default)]
pub(crate) struct Products {
    /// The dep-info files that the last run wrote.
    pub(crate) dep_info: Vec<PathBuf>,
    /// What Cargo makes again if it is wanted, or no build made.
    pub(crate) disposable: Vec<PathBuf>,
    /// What a build script may have made.
    pub(crate) strays: Vec<PathBuf>,
}

impl Products {
    /// The last run built from after `start` until `end`.
    pub(crate) fn of(output: &Output, start: SystemTime, end: SystemTime) -> Result<Self> {
        let in_profiles = |name| output.profiles.iter().map(move |profile| profile.join(name));
        let own_folders = output.units.iter().filter_map(Unit::products);
        let mut made = list(in_profiles("deps").chain(own_folders))?;
        let (examples, unhashed): (Vec<_>, Vec<_>) =
            list(in_profiles("examples"))?.into_iter().partition(|file| file.name.is_hashed);
        made.extend(examples);

        // Cargo links or copies programs to plain names, and a test must not find one whose source
        // is gone. With `build.build-dir`, the original lies in another output folder.
        let originals: HashSet<_> = made.iter().map(|file| file.name.plain.clone()).collect();
        let is_copy =
            |file: &Listed| originals.contains(&file.name.plain) || file.name.extension() == "d";
        let (copies, examples): (Vec<_>, Vec<_>) =
            (unhashed.into_iter()).partition(|file| originals.contains(&file.name.plain));
        made.extend(examples);
        let mut products = Self::default();
        products.disposable.extend(copies.iter().map(|file| file.entry.path()));
        for file in list(output.profiles.iter().cloned())?.iter().filter(|file| !is_permanent(file))
        {
            let pile = if is_copy(file) { &mut products.disposable } else { &mut products.strays };
            pile.push(file.entry.path());
        }

        let units: HashSet<&Path> = (output.units.iter().flat_map(Unit::folders))
            .flat_map(|folder| folder.ancestors().take(2))
            .collect();
        let beside_units = list(in_profiles("build"))?.into_iter().map(|file| file.entry.path());
        products.strays.extend(beside_units.filter(|path| !units.contains(path.as_path())));

        for Listed { entry, name } in made {
            let path = entry.path();
            let metadata = entry.metadata().at("inspect", &path)?;
            if name.extension() == "d" && modified(&metadata) > start {
                products.dep_info.push(path.clone());
            }
            if is_written_after(end, &name, &metadata) {
                products.disposable.push(path);
            }
        }
        Ok(products)
    }
}

struct Listed {
    entry: DirEntry,
    name: Name,
}

struct Name {
    /// Without the hash, and with `_` for `-`: what a product and its copy have in common.
    plain: String,
    is_hashed: bool,
}

impl Name {
    fn of(name: &str) -> Self {
        let (stem, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
        let unhashed = without_hash(stem);
        Self {
            plain: unhashed.unwrap_or(stem).replace('-', "_") + rest,
            is_hashed: unhashed.is_some(),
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
    let name = file.name.plain.as_str();
    FOLDERS.contains(&name) && disk::is_folder(&file.entry)
        || name.starts_with(".cargo-") && name.ends_with("lock")
}

/// Cargo's links change a file's ctime, so that cannot tell.
fn is_written_after(end: SystemTime, name: &Name, metadata: &Metadata) -> bool {
    let written = metadata.created().unwrap_or(SystemTime::UNIX_EPOCH).max(modified(metadata));
    // A quick test starts within the build's last tick.
    let may_be_rustcs = name.is_hashed || UNHASHED.contains(&name.extension());
    written > end || written == end && !may_be_rustcs
}
