//! Compares the programs on two search paths.

use std::{collections::BTreeSet, env, path::PathBuf};

/// Returns the names of the files in the folders of the `PATH` `own` that no folder of `other` has.
pub(super) fn only_on(own: &str, other: &str) -> BTreeSet<String> {
    let other: Vec<PathBuf> = env::split_paths(other).collect();
    let folders = env::split_paths(own).filter(|it| it.is_absolute() && !other.contains(it));
    let files = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let names = files.filter(|file| file.path().is_file()).map(|file| file.file_name());
    (names.filter(|name| other.iter().all(|folder| !folder.join(name).exists())))
        .filter_map(|name| Some(name.to_str()?.strip_suffix(env::consts::EXE_SUFFIX)?.to_owned()))
        .collect()
}
