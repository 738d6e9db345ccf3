//! The suites that Cargo has asked for, as files that are numbered in Cargo's order.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::hook::{json_file, suite::Suite};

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
    let place = length(folder);
    json_file::write_private(folder, &queued)?.persist_noclobber(file(folder, place))?;
    Ok(place)
}

pub(super) fn get(folder: &Path, place: usize) -> io::Result<QueuedSuite> {
    json_file::load(&file(folder, place))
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
