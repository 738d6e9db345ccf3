//! Tests of expired leases, and of what can and cannot happen to a request afterwards.

use rusqlite::Connection;
use rustix::process::Signal;

use super::setup::{ExpectedOutput, FaultSetup, text};
use crate::fixture::{ControlledRun, Lab};

/// Starts a run and freezes its worker until the lease has expired. Returns the request and the
/// run.
fn frozen(setup: &mut FaultSetup<'_>) -> (String, ControlledRun) {
    let (id, controlled_run) = setup.start_run();
    setup.shorten_lease();
    setup.worker().freeze();
    setup.user.await_state(&id, "indeterminate");
    setup.assert_state(&id, "indeterminate lease_expired", 1);
    (id, controlled_run)
}

#[test]
fn an_outcome_from_an_outage_longer_than_the_lease_is_confirmed_under_a_new_epoch() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let client = setup.user.spawn("cargo test");
    let (mut controlled_run, mut output) = (setup.controlled.next_run(), ExpectedOutput::default());
    output.print_more(&mut controlled_run, "before");
    client.wait_for_stdout("before");
    let id = text(&setup.user.json("show last"), "request");

    setup.kill_coordinator_until_lease_expires();
    output.print_more(&mut controlled_run, "meanwhile");
    controlled_run.let_pass();
    setup.worker().wait_for_stderr("ended");
    setup.restart_coordinator();

    output.assert_printed_by(&client.finish().succeeded());
    setup.assert_passes(&id, &["finished"]);
    let ledger = Connection::open(setup.ledger()).unwrap();
    let epoch: i64 = ledger.query_one("SELECT epoch FROM requests", [], |row| row.get(0)).unwrap();
    assert!(epoch > setup.payloads(&id)[0]["attempts"][0]["epoch"].as_i64().unwrap());
    setup.assert_nothing_else_runs();
}

#[test]
fn after_a_restart_requests_wait_for_a_worker_that_has_yet_to_reconnect() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (running, controlled_run) = setup.start_run();
    let earlier = setup.user.detach("cargo test -- --skip tag=earlier");
    setup.kill_coordinator_until_lease_expires();
    setup.worker().freeze();

    setup.restart_coordinator();
    let later = setup.user.detach("cargo test -- --skip tag=later");
    setup.assert_state(&running, "indeterminate lease_expired", 1);
    setup.assert_state(&earlier, "queued", 0);
    setup.assert_state(&later, "queued", 0);

    setup.worker().signal(Signal::CONT);
    controlled_run.let_pass();
    assert_eq!([(); 2].map(|()| setup.controlled.next_run().tag), ["earlier", "later"]);
    for id in [running, earlier, later] {
        setup.assert_passes(&id, &["finished"]);
    }
    setup.assert_nothing_else_runs();
}

#[test]
fn a_frozen_workers_request_is_indeterminate_and_completes_when_it_resumes() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, mut controlled_run) = frozen(&mut setup);
    controlled_run.instruct("pass");
    controlled_run.wait_until_gone();
    setup.user.assert_fails_with(&format!("receipt {id}"), "no_receipt");

    setup.worker().signal(Signal::CONT);
    setup.assert_passes(&id, &["finished"]);
    assert!(setup.controlled.waiting().is_none());
}

#[test]
fn a_frozen_worker_cannot_publish_once_its_request_is_cancelled() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, mut controlled_run) = frozen(&mut setup);
    controlled_run.instruct("pass");
    controlled_run.wait_until_gone();
    setup.user.run(&format!("cancel {id}")).succeeded();

    setup.worker().signal(Signal::CONT);
    setup.worker().wait_for_stderr("ended");
    setup.restore_long_lease();
    setup.assert_nothing_else_runs();
    setup.assert_state(&id, "cancelled cancelled_by_user", 1);
    assert_eq!(setup.payloads(&id).len(), 0);
}

#[test]
fn a_frozen_worker_cannot_publish_once_its_request_is_retried() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, mut first) = frozen(&mut setup);
    first.instruct("pass");
    first.wait_until_gone();
    setup.restart_coordinator();
    let _other = setup.fleet.worker("big2", "");
    setup.user.run(&format!("retry {id}")).succeeded();
    let mut second = setup.controlled.next_run();

    setup.worker().signal(Signal::CONT);
    setup.coordinator().wait_for_stderr("worker connected worker=big1");
    setup.assert_nothing_else_runs();
    setup.assert_state(&id, "running", 2);

    second.instruct("fail");
    assert_eq!(setup.user.run(&format!("--json wait {id}")).exited(101).json()["worker"], "big2");
    let [payload] = &setup.payloads(&id)[..] else { panic!("not exactly one payload") };
    assert_eq!(payload["attempts"][0]["outcome"], "unknown");
}

#[test]
fn a_client_whose_worker_never_returns_exits_123() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let client = setup.user.spawn("cargo test");
    let controlled_run = setup.controlled.next_run();
    let _idle = setup.fleet.worker("big2", "");
    setup.shorten_lease();
    setup.kill_worker();
    controlled_run.wait_until_gone();

    let ran = client.finish().exited(123);
    assert!(ran.stderr.contains("lease_expired") && ran.stderr.contains("toki retry"), "{ran}");
    setup.assert_state("last", "indeterminate lease_expired", 1);
    assert!(setup.controlled.waiting().is_none(), "the idle worker ran it again");
}

#[test]
fn a_request_that_waits_too_long_expires_and_never_runs() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    let (_, controlled_run) = setup.start_run();
    let id =
        text(&setup.user.run("--json --queue-timeout 1s cargo test").exited(125).json(), "request");
    controlled_run.let_pass();
    setup.assert_nothing_else_runs();
    setup.assert_state(&id, "expired queue_timeout", 0);
}
