//! A folder of files, commands resolved in it, and the real Cargo to compare with.

use std::{
    fs,
    path::{Path, PathBuf},
    process,
};

use tempfile::TempDir;
use toki_cargo::{Invocation, StartingPoint};
use toki_model::{Command, Environment};

/// A temporary folder, named by a path that has no link in it.
pub(crate) struct Folder {
    path: PathBuf,
    _owned: TempDir,
}

impl Folder {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

pub(crate) fn folder_with(files: &[(&str, &str)]) -> Folder {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Folder { path: dunce::canonicalize(folder.path()).unwrap(), _owned: folder }
}

/// Makes a Cargo command from arguments that are separated by spaces.
pub(crate) fn cargo(line: &str) -> Command {
    Command::new("cargo", line.split_whitespace())
}

pub(crate) fn resolve(directory: &Path, line: &str) -> Invocation {
    resolve_with(directory, &Environment::default(), line)
}

pub(crate) fn resolve_with(directory: &Path, declared: &Environment, line: &str) -> Invocation {
    let start = StartingPoint { directory, environment: &Environment::default(), declared };
    Invocation::resolve(&cargo(line), start)
}

/// Returns the real Cargo with these arguments, free of the settings of whoever runs the tests.
/// Its unstable options are turned on.
pub(crate) fn real_cargo(directory: &Path, command: &Command) -> process::Command {
    let mut cargo = process::Command::new(env!("CARGO"));
    cargo.args(&command.args).current_dir(directory).env("RUSTC_BOOTSTRAP", "1");
    cargo.env("CARGO_HOME", directory.join("cargo-home"));
    cargo.env_remove("CARGO_TARGET_DIR").env_remove("CARGO_BUILD_TARGET_DIR");
    cargo
}

pub(crate) fn cargo_metadata(directory: &Path) -> serde_json::Value {
    let command = cargo("metadata --no-deps --offline --format-version=1");
    let output = real_cargo(directory, &command).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
