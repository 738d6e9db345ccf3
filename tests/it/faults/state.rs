//! State that is shared, damaged or too new is refused or recovered, and never overwritten.

use std::fs;

use rusqlite::Connection;

use super::setup::{FaultSetup, WORKER, text};
use crate::fixture::Lab;

#[test]
fn a_second_process_on_the_same_state_or_name_is_refused_and_disturbs_nothing() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    let (id, controlled_run) = setup.start_run();

    let coordinator = "coordinator --listen 127.0.0.1:0";
    setup.fleet.admin.assert_fails_with(coordinator, "state_locked");
    let same_ledger = lab.home("other").with("TOKI_DATABASE", setup.ledger().to_str().unwrap());
    same_ledger.assert_fails_with(coordinator, "state_locked");

    let (worker, twin) = (lab.home(WORKER), lab.home("twin"));
    worker.assert_fails_with("worker", "worker_already_connected");
    fs::create_dir_all(twin.path.join("worker")).unwrap();
    let credential = "worker/credential.json";
    fs::copy(worker.path.join(credential), twin.path.join(credential)).unwrap();
    twin.assert_fails_with("worker", "worker_already_connected");

    setup.assert_state(&id, "running", 1);
    controlled_run.let_pass();
    setup.assert_passes(&id, &["finished"]);
}

#[test]
fn a_partly_journalled_outcome_is_unknown_and_the_journal_is_kept() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    setup.crash_worker_at("recorded");
    let (id, _) = setup.start_run();
    setup.wait_for_worker_crash();
    let journal = setup.slot_folder().join("journal");
    let mut torn = fs::read(&journal).unwrap();
    torn.truncate(torn.iter().rposition(|&byte| byte != 0).unwrap() - 100);
    fs::write(&journal, &torn).unwrap();

    setup.restart_worker();
    let copy =
        setup.worker().wait_for_stderr("torn record, which counts as unwritten; it is kept as ");
    assert!(fs::read(copy).unwrap() == torn);
    setup.user.run(&format!("wait {id}")).exited(123);
    setup.assert_nothing_else_runs();
    setup.assert_state(&id, "indeterminate worker_lost", 1);
}

#[test]
fn a_newer_or_corrupt_database_is_refused_and_left_as_it_is() {
    let lab = Lab::new();
    let home = lab.fleet("").admin;
    let path = home.path.join("coordinator/ledger.sqlite");
    let later = "INSERT INTO toki_migrations (version) VALUES (999)";
    Connection::open(&path).unwrap().execute(later, []).unwrap();
    let newer = fs::read(&path).unwrap();
    let mut overwritten = newer.clone();
    overwritten[8192..].fill(0x55);

    for (bytes, code) in [
        (&newer[..], "state_too_new"),
        (&overwritten, "state_corrupt"),
        (&newer[..newer.len() / 2], "state_corrupt"),
        (b"a file of another kind, long enough to be mistaken for something", "state_corrupt"),
    ] {
        fs::write(&path, bytes).unwrap();
        let problem = home.assert_fails_with("coordinator --listen 127.0.0.1:0", code);
        assert!(text(&problem, "message").contains("ledger.sqlite"), "{problem}");
        assert!(fs::read(&path).unwrap() == bytes, "{code} changed the file");
    }
}

#[test]
fn a_run_still_passes_if_the_clean_up_after_it_fails() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    let (id, mut controlled_run) = setup.start_run();
    let attempt = text(&setup.user.json("show last"), "attempt");
    // A file in place of this folder keeps the worker from storing the files that the run changed.
    fs::write(setup.slot_folder().join("attempts").join(attempt).join("changed"), "").unwrap();
    controlled_run.instruct("write snapshot").instruct("pass");

    setup.assert_passes(&id, &["finished"]);
    let logs = setup.user.run(&format!("logs {id}"));
    assert!(logs.stderr.contains("files that the run changed are not listed"), "{logs}");
    setup.assert_nothing_else_runs();
}

#[test]
fn a_run_still_passes_if_the_worker_cannot_read_its_log() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    let (id, controlled_run) = setup.start_run();
    let attempt = text(&setup.user.json("show last"), "attempt");
    fs::remove_file(setup.slot_folder().join("attempts").join(attempt).join("log")).unwrap();
    controlled_run.let_pass();

    setup.assert_passes(&id, &["finished"]);
    setup.worker().wait_for_stderr("the log stays cut short");
    setup.assert_nothing_else_runs();
}
