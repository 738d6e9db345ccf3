//! A daemon outlives whoever started it, but not the run that it was started in.

use std::fs;

use crate::fixture::{TestDir, eventually};

#[test]
fn a_daemon_outlives_its_starter_and_writes_to_its_log_not_to_the_starters_pipe() {
    let dir = TestDir::new();
    let hold = dir.hold();
    dir.start(&["daemon", "await-release"]).finish();
    eventually(|| fs::read(dir.path("log")).unwrap() == b"ready\n");
    assert!(!dir.all_exited());
    drop(hold);
    eventually(|| dir.all_exited());
}

// Tracking cannot promise to have seen an orphan.
#[cfg(not(target_os = "macos"))]
#[test]
fn a_daemon_started_by_a_command_ends_with_it() {
    let dir = TestDir::new();
    let report = crate::fixture::run(dir.launch(&["daemon", "linger"])).report;
    assert!(report.leftovers > 0 && dir.all_exited(), "{report:?}");
}
