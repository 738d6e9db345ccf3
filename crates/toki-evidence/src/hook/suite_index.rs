//! The file in which the collector tells the hooks which suites Cargo has built.
//!
//! The collector learns that from Cargo's output, which it may read only after Cargo has started
//! the first suite. So it locks the file until it has written it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::records::Gap;

const FILE: &str = "suites.json";

/// The suites of one `cargo test`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SuiteIndex {
    /// The test binaries, by their paths as the command sees them.
    pub(crate) binaries: BTreeMap<PathBuf, BuiltSuite>,
    /// The names of the suites that match `plain-suites`.
    pub(crate) plain: BTreeSet<String>,
    /// The names of the suites that match `serial-suites`.
    pub(crate) serial: BTreeSet<String>,
}

/// A test binary's suite.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct BuiltSuite {
    /// nextest's binary id.
    pub(crate) name: String,
    /// The target's name, if it has `harness = false`.
    pub(crate) own_harness: Option<String>,
    /// The options with which Cargo runs only this suite.
    pub(crate) cargo_options: String,
}

/// The index's file before it is written. Hooks wait until this is saved or dropped.
pub(crate) struct PendingIndex(File);

impl PendingIndex {
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        let file = File::create(folder.join(FILE))?;
        file.lock()?;
        Ok(Self(file))
    }

    /// Writes the index. If that fails, the hooks say so when they read it.
    pub(crate) fn save(mut self, index: &SuiteIndex) {
        _ = serde_json::to_vec(index).map(|json| self.0.write_all(&json));
    }
}

impl Drop for PendingIndex {
    /// Closing would not be enough while a child that is being started has a copy of the descriptor.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

impl SuiteIndex {
    /// Waits for the index, and reads it.
    pub(super) fn load(folder: &Path) -> Result<Self, Gap> {
        let read = || {
            let (mut file, mut json) = (File::open(folder.join(FILE))?, Vec::new());
            file.lock_shared()?;
            file.read_to_end(&mut json)?;
            io::Result::Ok(serde_json::from_slice(&json)?)
        };
        read().map_err(|error| {
            format!("cannot read the list of suites ({error}); the worker's disk may be full, or its files deleted")
        })
    }
}

/// Returns the name of the suite of a library's doctests.
pub(crate) fn doctest_suite(package: &str, library: &str) -> String {
    format!("{package}::doc/{}", library.replace('-', "_"))
}
