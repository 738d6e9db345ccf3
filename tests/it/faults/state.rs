//! State that is shared, damaged or too new is refused or recovered, and never overwritten.

use std::fs;

use rusqlite::Connection;

use super::scene::{Scene, WORKER, text};
use crate::fixture::Lab;

#[test]
fn a_second_process_on_the_same_state_or_name_is_refused_and_disturbs_nothing() {
    let lab = Lab::new();
    let scene = Scene::new(&lab);
    let (id, visit) = scene.running();

    let coordinator = "coordinator --listen 127.0.0.1:0";
    scene.fleet.admin.refuses(coordinator, "state_locked");
    let same_ledger = lab.home("other").with("TOKI_DATABASE", scene.ledger().to_str().unwrap());
    same_ledger.refuses(coordinator, "state_locked");

    let (worker, twin) = (lab.home(WORKER), lab.home("twin"));
    worker.refuses("worker", "worker_already_connected");
    fs::create_dir_all(twin.path.join("worker")).unwrap();
    let credential = "worker/credential.json";
    fs::copy(worker.path.join(credential), twin.path.join(credential)).unwrap();
    twin.refuses("worker", "worker_already_connected");

    scene.assert_stands(&id, "running", 1);
    drop(visit);
    scene.assert_passes(&id, &["finished"]);
}

#[test]
fn a_torn_outcome_is_unknown_and_the_journal_is_kept() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    scene.doom_worker("recorded");
    let (id, _) = scene.running();
    scene.await_workers_death();
    let journal = scene.desk().join("journal");
    let mut torn = fs::read(&journal).unwrap();
    torn.truncate(torn.iter().rposition(|&byte| byte != 0).unwrap() - 100);
    fs::write(&journal, &torn).unwrap();

    scene.restart_worker();
    let copy = scene.worker().says("torn record, which counts as unwritten; it is kept as ");
    assert!(fs::read(copy).unwrap() == torn);
    scene.user.run(&format!("wait {id}")).exited(123);
    scene.assert_nothing_else_runs();
    scene.assert_stands(&id, "indeterminate worker_lost", 1);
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
        let problem = home.refuses("coordinator --listen 127.0.0.1:0", code);
        assert!(text(&problem, "message").contains("ledger.sqlite"), "{problem}");
        assert!(fs::read(&path).unwrap() == bytes, "{code} changed the file");
    }
}

#[test]
fn a_pass_stands_though_the_clean_up_after_it_fails() {
    let lab = Lab::new();
    let scene = Scene::new(&lab);
    let (id, mut visit) = scene.running();
    let attempt = text(&scene.user.json("show last"), "attempt");
    // The files that the run changed cannot be put away now.
    fs::write(scene.desk().join("attempts").join(attempt).join("changed"), "").unwrap();
    visit.order("write snapshot").order("pass");

    scene.assert_passes(&id, &["finished"]);
    let logs = scene.user.run(&format!("logs {id}"));
    assert!(logs.stderr.contains("files that the run changed are not listed"), "{logs}");
    scene.assert_nothing_else_runs();
}

#[test]
fn a_pass_stands_though_the_worker_cannot_read_its_log() {
    let lab = Lab::new();
    let scene = Scene::new(&lab);
    let (id, visit) = scene.running();
    let attempt = text(&scene.user.json("show last"), "attempt");
    fs::remove_file(scene.desk().join("attempts").join(attempt).join("log")).unwrap();
    drop(visit);

    scene.assert_passes(&id, &["finished"]);
    scene.worker().says("the log stays cut short");
    scene.assert_nothing_else_runs();
}
