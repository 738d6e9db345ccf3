//! Works out which target a test binary was built from.
//!
//! Only the manifest says whether a target has its own harness, and asking the binary would run it.

use std::{env, fs, path::Path};

use toki_cargo::{Manifest, Target, TargetKind, normalize};

use crate::records::Gap;

pub(super) struct TestTarget {
    /// nextest's binary id.
    pub(super) suite: String,
    pub(super) uses_libtest: bool,
}

impl TestTarget {
    /// For a binary that Cargo or nextest is starting through this process.
    pub(super) fn of(executable: &Path) -> Result<Self, Gap> {
        let stem = executable.file_stem().unwrap_or_default().to_string_lossy();
        let unknown = || format!("cannot tell which target the test binary {stem} comes from");
        let folder = env::var_os("CARGO_MANIFEST_DIR").ok_or_else(unknown)?;
        let manifest = Manifest::read(folder.as_ref()).map_err(|problem| problem.message)?;
        let package = manifest.package_name().ok_or_else(unknown)?;

        let crate_name =
            stem.rsplit_once('-').map_or(&*stem, |(name, _hash)| name).replace('-', "_");
        let mut targets = manifest.targets();
        targets.retain(|target| target.name.replace('-', "_") == crate_name);
        if targets.len() > 1 {
            let root = root_file(executable).ok_or_else(unknown)?;
            let root = normalize(root.as_ref());
            // It is given from the workspace's root, wherever that is, or whole.
            let root: std::path::PathBuf = root.iter().skip_while(|part| *part == "..").collect();
            targets.retain(|target| target.path.as_ref().is_some_and(|path| path.ends_with(&root)));
        }
        let [Target { kind, name, harness, .. }] =
            <[_; 1]>::try_from(targets).map_err(|_| unknown())?;
        let suite = match kind {
            TargetKind::Lib => package.to_owned(),
            TargetKind::Test => format!("{package}::{name}"),
            TargetKind::Bin => format!("{package}::bin/{name}"),
            TargetKind::Bench => format!("{package}::bench/{name}"),
            TargetKind::Example => format!("{package}::example/{name}"),
        };
        Ok(Self { suite, uses_libtest: harness })
    }
}

/// The crate's root file, which rustc names first in the dep-info beside the binary.
fn root_file(executable: &Path) -> Option<String> {
    let dep_info = fs::read_to_string(executable.with_extension("d")).ok()?;
    let sources = dep_info.lines().next()?.split_once(": ")?.1.replace("\\ ", "\0");
    Some(sources.split(' ').next()?.replace('\0', " "))
}
