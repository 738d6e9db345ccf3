//! Points out Cargo settings that apply here and will not on the worker.

use std::{env, path::PathBuf};

use toki_model::Environment;

use crate::project::Here;

/// The configuration files that local Cargo would read and that are no part of the source. Those
/// of Cargo's home describe this machine, as the worker's describe that one.
pub(super) fn cargo_configuration(here: &Here) -> Vec<PathBuf> {
    let root = here.checkout.root();
    let Some(start) = here.checkout.directory().below(root) else { return Vec::new() };
    let homes =
        ["HOME", "USERPROFILE"].into_iter().filter_map(|name| Some((name, env::var(name).ok()?)));
    let own = toki_cargo::cargo_home(&start, &homes.collect::<Environment>());
    let is_included = here.config.include.iter().any(|pattern| pattern.contains(".cargo"));
    let folders = start
        .ancestors()
        .map(|above| above.join(".cargo"))
        .filter(|folder| Some(folder) != own.as_ref());
    let is_unsent =
        |file: &PathBuf| !file.starts_with(root) || (!is_included && here.checkout.ignores(file));
    folders.filter_map(|folder| toki_cargo::config_file_in(&folder)).filter(is_unsent).collect()
}
