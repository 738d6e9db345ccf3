//! The files in which the collector tells the hooks of earlier runs: one for each suite and one for
//! each read set, so that a hook reads only what concerns it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use toki_model::{Digest, PastSuite, ReadSet};

use super::json_file;
use crate::Run;

const FOLDER: &str = "history";

/// Writes the history, without anything that could leave out a suite with a required test.
pub(crate) fn save_history(folder: &Path, run: &Run<'_>) -> io::Result<()> {
    let history = &run.suites.history;
    fs::create_dir(folder.join(FOLDER))?;
    for (name, suite) in &history.suites {
        let timing = PastSuite {
            duration_ms: suite.duration_ms,
            has_failed: suite.has_failed,
            ..PastSuite::default()
        };
        let json = serde_json::to_vec(if run.requires_test_of(name) { &timing } else { suite })?;
        fs::write(file(folder, Digest::of(name.as_bytes())), json)?;
    }
    (history.read_sets.iter())
        .try_for_each(|(digest, set)| fs::write(file(folder, *digest), serde_json::to_vec(set)?))
}

/// Returns what is known of a suite, which may be nothing.
pub(super) fn past_suite(folder: &Path, name: &str) -> PastSuite {
    json_file::load(&file(folder, Digest::of(name.as_bytes()))).unwrap_or_default()
}

/// Returns the read set with this digest, if it is there and of this release's version.
pub(super) fn read_set(folder: &Path, digest: Digest) -> Option<ReadSet> {
    json_file::load(&file(folder, digest))
        .ok()
        .filter(|set: &ReadSet| set.version == ReadSet::VERSION)
}

fn file(folder: &Path, key: Digest) -> PathBuf {
    folder.join(FOLDER).join(key.to_string())
}
