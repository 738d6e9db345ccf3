//! Finds where a Cargo command will build, and keeps that inside the workspace.
//!
//! A folder that two workspaces shared would give one of them the other's output.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use toki_cargo::{
    CargoInvocation, Config, INERT_TABLES, Manifest, OutputDirectory, cargo_home, config_file_in,
};
use toki_model::{Code, Digest, Digester, Problem, Result};

use crate::{files::StoredPath, source::SourceRecord};

/// The keys of `[build]` and `[target.…]` for which Cargo itself rebuilds all that they can alter. So
/// a member with such settings of its own, as for firmware, shares the target folder without harm.
const TRACKED: [&str; 4] = ["jobs", "runner", "rustflags", "target"];

/// Where a Cargo command builds, and under which configuration.
pub(crate) struct Destination {
    /// The root of the Cargo workspace.
    pub(crate) cargo_root: StoredPath,
    /// The target folder, and the build folder if that is another.
    pub(crate) folders: Vec<StoredPath>,
    /// The digest of every setting that could alter a build.
    pub(crate) configuration: Digest,
    /// The variables that the command needs in order to build in these folders.
    pub(crate) variables: Vec<(OsString, OsString)>,
}

impl Destination {
    /// Returns none if Cargo will stop before it builds anything.
    pub(crate) fn of(
        cargo: &CargoInvocation,
        base: &Path,
        record: &SourceRecord,
    ) -> Result<Option<Self>> {
        // Cargo's own words about a broken file are better than Toki's.
        let Ok(config) = cargo.config() else { return Ok(None) };
        check_ancestors(base, config)?;
        let root = match cargo.workspace() {
            Some(workspace) => workspace.root().folder(),
            // Cargo may find a manifest all the same, and its output must not be shared.
            None if cargo.uncertainty().is_some() => cargo.directory(),
            None => return Ok(None),
        };
        let Ok(cargo_root) = root.strip_prefix(base) else {
            let manifest = root.join(Manifest::FILE_NAME);
            return Err(outside(
                format!("Cargo would use {}, which is not part of the source", manifest.display()),
                "give the source's root manifest a [workspace] table, or move the worker's TOKI_HOME",
            ));
        };

        let inside = |folder: &Path| {
            let relative = folder.strip_prefix(base).ok().filter(|_| !root.starts_with(folder))?;
            // A link in the source could lead anywhere.
            relative
                .ancestors()
                .all(|path| !record.files.contains_key(path))
                .then(|| StoredPath::from(relative))
        };
        let usual = root.join("target");
        let mut variables = Vec::new();
        let mut confine = |OutputDirectory { path: wanted, is_fixed }, variable: &str| {
            if let Some(relative) = inside(&wanted) {
                return Ok(relative);
            }
            variables.push((variable.into(), usual.clone().into()));
            inside(&usual).filter(|_| !is_fixed).ok_or_else(|| {
                outside(
                    format!(
                        "Cargo would build in {}, which is not a folder of the workspace",
                        wanted.display()
                    ),
                    "name a folder inside the repository, or leave the choice to Cargo",
                )
            })
        };

        let mut folders = vec![confine(cargo.target_directory(root), "CARGO_TARGET_DIR")?];
        if let Some(build) = cargo.build_directory(root) {
            folders.push(confine(build, "CARGO_BUILD_BUILD_DIR")?);
        }
        let configuration = digest(config, base);
        Ok(Some(Self { cargo_root: cargo_root.into(), folders, configuration, variables }))
    }
}

fn digest(config: &Config, base: &Path) -> Digest {
    let mut digester = Digester::new("toki.workspace.configuration/v1");
    for (folder, table) in config.layers() {
        let folder = folder.strip_prefix(base).unwrap_or(folder).as_os_str().as_encoded_bytes();
        for (name, value) in table.iter().filter(|(name, _)| !INERT_TABLES.contains(&name.as_str()))
        {
            // The settings in `[build]` and in each `[target.…]` count one by one.
            let tables = match (name.as_str(), value.as_table()) {
                ("build", Some(table)) => vec![("", table)],
                ("target", Some(targets)) => {
                    targets.iter().filter_map(|(key, it)| Some((&**key, it.as_table()?))).collect()
                }
                _ => {
                    digester.field(folder).field(name).field(value.to_string());
                    continue;
                }
            };
            for (target, table) in tables {
                for (key, value) in table.iter().filter(|(key, _)| !TRACKED.contains(&key.as_str()))
                {
                    digester
                        .field(folder)
                        .field(name)
                        .field(target)
                        .field(key)
                        .field(value.to_string());
                }
            }
        }
    }
    digester.finish()
}

/// Refuses settings in a `.cargo` folder above the workspace, unless it is the account's own. Any
/// other is there by chance, and `runner = "true"` in it would pass every test.
fn check_ancestors(base: &Path, config: &Config) -> Result<()> {
    let environment = config.environment();
    let homes = [environment.get("HOME").map(PathBuf::from), std::env::home_dir()];
    let own = homes.into_iter().flatten().map(|home| home.join(".cargo"));
    let own: Vec<_> = (own.chain(cargo_home(base, environment)))
        .filter_map(|folder| folder.canonicalize().ok())
        .collect();
    for (above, table) in
        config.layers().filter(|(above, _)| *above != base && base.starts_with(above))
    {
        let folder = above.join(".cargo");
        let setting =
            table.keys().find(|name| *name != "source" && !INERT_TABLES.contains(&name.as_str()));
        if let (Some(file), Some(setting)) = (config_file_in(&folder), setting)
            && !folder.canonicalize().is_ok_and(|folder| own.contains(&folder))
        {
            return Err(outside(
                format!(
                    "{} lies above the worker's workspaces and sets `{setting}`",
                    file.display()
                ),
                "move its settings to Cargo's home, or move the worker's TOKI_HOME",
            ));
        }
    }
    Ok(())
}

fn outside(message: String, hint: &str) -> Problem {
    Problem::new(Code::OutsideConfiguration, message, hint)
}
