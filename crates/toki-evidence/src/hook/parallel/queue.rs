//! The suites that Cargo has asked for, as files that are numbered in Cargo's order.

use std::{
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::hook::suite::Suite;

/// A suite, with the folder and the environment that Cargo gave it.
#[derive(Serialize, Deserialize)]
pub(super) struct QueuedSuite {
    pub(super) suite: Suite,
    pub(super) directory: PathBuf,
    pub(super) environment: Vec<(OsString, OsString)>,
}

/// Adds a suite, with this process's folder and environment, and returns its place.
pub(super) fn push(folder: &Path, suite: &Suite) -> io::Result<usize> {
    let (directory, environment) = (env::current_dir()?, env::vars_os().collect());
    let queued = QueuedSuite { suite: suite.clone(), directory, environment };
    // Only its owner can read such a file, and a variable may be a secret.
    let written = NamedTempFile::new_in(folder)?;
    fs::write(written.path(), serde_json::to_vec(&queued)?)?;
    let place = length(folder);
    written.persist_noclobber(file(folder, place))?;
    Ok(place)
}

pub(super) fn get(folder: &Path, place: usize) -> io::Result<QueuedSuite> {
    Ok(serde_json::from_slice(&fs::read(file(folder, place))?)?)
}

pub(super) fn all(folder: &Path) -> io::Result<Vec<QueuedSuite>> {
    (0..length(folder)).map(|place| get(folder, place)).collect()
}

fn length(folder: &Path) -> usize {
    (0..).take_while(|place| file(folder, *place).exists()).count()
}

fn file(folder: &Path, place: usize) -> PathBuf {
    folder.join(format!("queued-{place}.json"))
}
