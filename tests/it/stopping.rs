//! However a run is stopped, no process is left behind and the next run does not wait for Cargo's
//! lock.

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use crate::fixture::{ControlledCommand, Home, Lab, Process, Repo, isolated_command};

/// Returns a library whose build script is the controlled command, and so waits for instructions.
fn sleeping_build(lab: &Lab) -> (Repo, ControlledCommand) {
    let (repo, controlled) = (lab.library("#[test] fn passes() {}"), ControlledCommand::new());
    repo.write("build.rs", format!("fn main() {{ {} }}", controlled.code()));
    (repo, controlled)
}

/// Asserts that a new run passes without waiting for the lock on the build directory.
fn the_next_run_passes(toki: &Home, controlled: &ControlledCommand) {
    let next = toki.spawn("cargo test");
    controlled.next_run().instruct("pass");
    assert!(!next.finish().succeeded().stderr.contains("build directory"));
}

/// Keeps children from inheriting an ignored SIGHUP, as they would if the tests ran under `nohup`.
fn stop_ignoring_hangups() {
    if toki_contain::is_hangup_ignored() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let _entered = runtime.enter();
        drop(signal(SignalKind::hangup()).unwrap());
    }
}

#[test]
fn ctrl_c_sigterm_and_a_closed_terminal_cancel() {
    stop_ignoring_hangups();
    let lab = Lab::new();
    let (repo, controlled) = sleeping_build(&lab);
    let toki = lab.home("user").within(&repo);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let client = toki.spawn("cargo test");
        let mut controlled_run = controlled.next_run();
        controlled_run.instruct("leak");
        client.signal(signal);
        let stderr = client.finish().exited(130).stderr;
        assert!(stderr.contains("toki: cancelled (req-"), "{stderr}");
        controlled_run.wait_until_gone();
        assert_eq!(toki.json("show last")["code"], "cancelled_by_user");
    }
    the_next_run_passes(&toki, &controlled);
}

#[test]
fn a_client_under_nohup_outlives_its_terminal() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let mut nohup = isolated_command("nohup");
    nohup.args([env!("CARGO_BIN_EXE_toki"), "cargo", "test"]).current_dir(&repo);
    nohup.env("TOKI_HOME", lab.home("user").path);
    let client = Process::start(nohup);
    let mut controlled_run = controlled.next_run();
    client.signal(Signal::HUP);
    controlled_run.instruct("print still here");
    client.wait_for_stdout("still here");
    controlled_run.let_pass();
    client.finish().succeeded();
}

#[test]
fn a_time_out_gives_a_receipt_with_the_verdict_incomplete() {
    let lab = Lab::new();
    let (repo, controlled) = sleeping_build(&lab);
    let toki = lab.home("user").within(&repo);
    // On a slow machine the time may run out before the script is reached.
    for seconds in [2, 10, 60] {
        let summary =
            toki.run(&format!("--json --timeout {seconds}s cargo test")).exited(124).json();
        assert_eq!(
            [&summary["state"], &summary["ending"], &summary["verdict"]],
            ["completed", "timed-out", "incomplete"]
        );
        if let Some(controlled_run) = controlled.waiting() {
            controlled_run.wait_until_gone();
            return the_next_run_passes(&toki, &controlled);
        }
    }
    panic!("the build script never ran");
}

#[test]
fn a_killed_client_has_its_run_cancelled_and_a_detached_run_goes_on() {
    let lab = Lab::new();
    let (repo, controlled) = sleeping_build(&lab);
    let fleet = lab.fleet("--client-timeout 5s");
    let _worker = fleet.worker("big1", "");
    let toki = fleet.admin.within(&repo);

    let client = toki.spawn("cargo test");
    let (first, attached) = (controlled.next_run(), toki.json("show last")["request"].clone());
    let detached = toki.detach("cargo test");
    client.kill();
    first.wait_until_gone();
    toki.run(&format!("wait {}", attached.as_str().unwrap())).exited(130);
    assert_eq!(toki.json("list --state cancelled")[0]["code"], "client_gone");
    controlled.next_run().instruct("pass");
    toki.run(&format!("wait {detached}")).succeeded();
}

#[test]
fn a_queued_request_shows_its_position_and_can_be_cancelled_before_it_runs() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo).with("TOKI_WORKERS", "1");
    let running = toki.detach("cargo test");
    let controlled_run = controlled.next_run();
    let ahead = toki.detach("cargo test -- visits tag=ahead");
    let client = toki.spawn("cargo test -- visits tag=behind");
    client.wait_for_stderr("queued at position 2");

    assert_eq!(toki.json(&format!("cancel {ahead}"))["state"], "cancelled");
    client.wait_for_stderr("queued at position 1");
    toki.run(&format!("cancel {running}")).succeeded();
    controlled_run.wait_until_gone();
    assert_eq!(controlled.next_run().tag, "behind");
    client.finish().succeeded();
}
