//! The background process, which serves a home that has no login or coordinator.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    time::{Duration, SystemTime},
};

use serde_json::Value;
use toki_blob::StateLock;

use crate::fixture::{Home, Lab, ProcessOutput, isolated_command, until};

/// Returns the id of the home's background process.
fn process_id(home: &Home) -> Value {
    serde_json::from_slice::<Value>(&fs::read(home.path.join("local/process.json")).unwrap())
        .unwrap()["pid"]
        .take()
}

#[test]
fn eight_simultaneous_first_commands_share_one_process() {
    let lab = Lab::new();
    let toki =
        lab.home("user").within(lab.library("#[test] fn passes() {}")).with("TOKI_WORKERS", "4");
    let clients: Vec<_> = (0..8).map(|_| toki.spawn("--json cargo test")).collect();
    let summaries = clients.into_iter().map(|client| client.finish().succeeded().json());

    assert_eq!(summaries.filter(|summary| summary["start"] == "empty").count(), 1);
    assert_eq!(toki.json("list").as_array().unwrap().len(), 8);
    let log = fs::read_to_string(toki.path.join("local/log")).unwrap();
    assert_eq!(log.matches("worker connected").count(), 4, "{log}");
}

#[test]
fn homes_share_nothing_and_only_their_owner_can_read_them() {
    let lab = Lab::new();
    let repo = lab.library("");
    let (one, other) = (lab.home("one").within(&repo), lab.home("other").within(&repo));
    one.run("cargo -vV").succeeded();
    assert_eq!(other.json("list"), Value::Array(Vec::new()));
    for private in ["local", "local/admin.json", "local/ledger.sqlite", "snapshots"] {
        assert_eq!(
            fs::metadata(one.path.join(private)).unwrap().permissions().mode() & 0o077,
            0,
            "{private}"
        );
    }
}

#[test]
fn the_background_process_exits_when_idle_and_the_next_run_is_still_warm() {
    let lab = Lab::new();
    let toki = lab
        .home("user")
        .within(lab.library("#[test] fn passes() {}"))
        .with("TOKI_IDLE_TIMEOUT", "2s");
    assert_eq!(toki.json("cargo test")["compiled"], 1);
    until("it has exited", || (!StateLock::is_held(&toki.path.join("local/lock"))).then_some(()));
    assert_eq!(toki.json("cargo test")["compiled"], 0);
}

#[test]
fn down_cancels_what_is_running() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let client = toki.spawn("cargo test");
    let controlled_run = controlled.next_run();
    assert_eq!(toki.json("down")["stopped"], true);
    controlled_run.wait_until_gone();
    client.finish().exited(130);
}

#[test]
fn an_idle_background_process_is_replaced_by_a_newer_executable() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    // Copied by another process: a file that this one has open for writing cannot be run.
    let newer = lab.path("toki");
    assert!(
        isolated_command("cp")
            .arg(env!("CARGO_BIN_EXE_toki"))
            .arg(&newer)
            .status()
            .unwrap()
            .success()
    );
    File::open(&newer).unwrap().set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    let call_newer = || {
        ProcessOutput::from(
            isolated_command(&newer).arg("list").env("TOKI_HOME", &toki.path).output().unwrap(),
        )
        .succeeded()
    };

    let request = toki.detach("cargo test");
    let (controlled_run, old) = (controlled.next_run(), process_id(&toki));
    call_newer();
    assert_eq!(process_id(&toki), old);
    controlled_run.let_pass();
    toki.run(&format!("wait {request}")).succeeded();
    call_newer();
    let new = process_id(&toki);
    assert_ne!(new, old);
    toki.run("list").succeeded();
    assert_eq!(process_id(&toki), new);
}

#[test]
fn a_failure_to_start_is_reported_to_the_user() {
    let lab = Lab::new();
    let problem = lab
        .home("user")
        .with("TOKI_DISK_BUDGET", "plenty")
        .assert_fails_with("list", "invalid_configuration");
    assert!(problem["message"].as_str().unwrap().contains("TOKI_DISK_BUDGET"));
}

#[test]
fn only_a_new_background_ledger_lets_its_unread_outbox_expire() {
    let lab = Lab::new();
    let repo = lab.library("");
    // Makes one request, ages it while nothing runs, and returns how many a collection keeps.
    let held = |toki: &Home| {
        toki.run("cargo -vV").succeeded();
        toki.run("down").succeeded();
        let ledger = rusqlite::Connection::open(toki.path.join("local/ledger.sqlite")).unwrap();
        let age = "UPDATE requests SET queued_at = 0; UPDATE attempts SET ended_at = 0";
        ledger.execute_batch(age).unwrap();
        drop(ledger);
        toki.json("gc")["heldByOutbox"].take()
    };
    let new = lab.home("new").within(&repo);
    assert_eq!(held(&new), 0);
    new.run("outbox pending").succeeded();
    assert_eq!(held(&new), 1);

    let earlier = lab.home("earlier").within(&repo);
    std::fs::create_dir_all(earlier.path.join("local")).unwrap();
    let ledger = earlier.path.join("local/ledger.sqlite");
    drop(lab.fleet(&format!("--database {}", ledger.display())));
    assert_eq!(held(&earlier), 1);
}
