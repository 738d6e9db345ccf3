//! A daemon outlives whoever started it, but not the run that it was started in.

use std::fs;

use crate::fixture::{Stage, eventually};

#[test]
fn a_daemon_outlives_its_starter_and_writes_to_its_log_not_to_the_starters_pipe() {
    let stage = Stage::new();
    let hold = stage.hold();
    stage.actor(&["daemon", "await-release"]).finish();
    eventually(|| fs::read(stage.path("log")).unwrap() == b"ready\n");
    assert!(!stage.is_empty());
    drop(hold);
    eventually(|| stage.is_empty());
}

// Tracking cannot promise to have seen an orphan.
#[cfg(not(target_os = "macos"))]
#[test]
fn a_daemon_started_by_a_command_ends_with_it() {
    let stage = Stage::new();
    let report = crate::fixture::run(stage.launch(&["daemon", "linger"])).report;
    assert!(report.leftovers > 0 && stage.is_empty(), "{report:?}");
}
