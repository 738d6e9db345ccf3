//! Works out which packages a command selects.

use std::{collections::BTreeSet, path::PathBuf};

use glob::Pattern;
use toki_cargo_args::CargoArgs;
use toki_model::Result;

use crate::{CargoWorkspace, Manifest};

/// A command's choice of packages, by `--package`, `--workspace` or its folder.
#[derive(Clone, Debug)]
pub struct PackageSelection {
    pub(crate) args: CargoArgs,
    pub(crate) workspace: CargoWorkspace,
    /// The folder of the manifest that the command starts from.
    pub(crate) folder: PathBuf,
}

impl PackageSelection {
    /// Reads the workspace's members, and returns the names of those that are selected.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        Ok(self.manifests()?.iter().filter_map(Manifest::package_name).map(str::to_owned).collect())
    }

    /// Reads the workspace's members, and returns those that are selected.
    pub fn manifests(&self) -> Result<Vec<Manifest>> {
        let default_folders = self.default_folders();
        let is_selected = |member: &Manifest| {
            let name = member.package_name().unwrap_or_default();
            let is_named_by = |option| self.args.values(option).any(|spec| matches(spec, name));
            if self.args.has("--workspace") || self.args.has("--all") {
                !is_named_by("--exclude")
            } else if self.args.has("--package") {
                is_named_by("--package")
            } else {
                (default_folders.as_ref())
                    .is_none_or(|folders| folders.iter().any(|folder| folder == member.folder()))
            }
        };
        Ok(self.workspace.members()?.into_iter().filter(is_selected).collect())
    }

    /// Returns the folders of the members that are selected with no option; none for all members.
    fn default_folders(&self) -> Option<Vec<PathBuf>> {
        let (root, own) = (self.workspace.root(), vec![self.folder.clone()]);
        if self.folder != root.folder() {
            return Some(own);
        }
        self.workspace.default_members().or_else(|| root.package_name().map(|_| own))
    }
}

/// Returns the package's name in a package id or specification: `shop`, `shop@1.0.0`,
/// `path+file:///a/shop#1.0.0`, `path+file:///a/b#shop@1.0.0`, or `shop 1.0.0 (…)` before Rust 1.77.
pub fn package_name_in(id: &str) -> &str {
    let id = id.split(' ').next().unwrap_or(id);
    let named = match id.rsplit_once('#') {
        Some((url, version)) if version.starts_with(|first: char| first.is_ascii_digit()) => url,
        Some((_, named)) => named,
        None => id,
    };
    let last_segment = named.split('?').next().and_then(|path| path.rsplit('/').next());
    last_segment.and_then(|segment| segment.split(['@', ':']).next()).unwrap_or(named)
}

/// Whether a package specification, which may be a glob, matches a package's name.
fn matches(spec: &str, name: &str) -> bool {
    package_name_in(spec) == name || Pattern::new(spec).is_ok_and(|pattern| pattern.matches(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_id_gives_the_name() {
        for id in [
            "shop",
            "shop@1.0.0",
            "shop:1.0.0",
            "path+file:///a%20b/shop#1.0.0",
            "path+file:///a/b#shop@1.0.0",
            "git+https://example.com/shop?branch=a/b#1.0.0",
            "shop 1.0.0 (path+file:///a/b)",
        ] {
            assert_eq!(package_name_in(id), "shop", "{id}");
        }
    }
}
