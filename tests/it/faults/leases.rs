//! Leases that run out, and what can and cannot happen to a request afterwards.

use rusqlite::Connection;
use rustix::process::Signal;

use super::scene::{Recital, Scene, text};
use crate::fixture::{Lab, Visit};

/// A request whose worker was frozen while its command ran, until the lease ran out.
fn frozen(scene: &mut Scene<'_>) -> (String, Visit) {
    let (id, visit) = scene.running();
    scene.shorten_lease();
    scene.worker().freeze();
    scene.user.await_state(&id, "indeterminate");
    scene.assert_stands(&id, "indeterminate lease_expired", 1);
    (id, visit)
}

#[test]
fn an_outcome_from_an_outage_longer_than_the_lease_is_confirmed_under_a_new_epoch() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let client = scene.user.spawn("cargo test");
    let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
    recital.more(&mut visit, "before");
    client.prints("before");
    let id = text(&scene.user.json("show last"), "request");

    scene.outlast_lease();
    recital.more(&mut visit, "meanwhile");
    drop(visit);
    scene.worker().says("ended");
    scene.restart_coordinator();

    recital.assert_heard_by(&client.finish().succeeded());
    scene.assert_passes(&id, &["finished"]);
    let ledger = Connection::open(scene.ledger()).unwrap();
    let epoch: i64 = ledger.query_one("SELECT epoch FROM requests", [], |row| row.get(0)).unwrap();
    assert!(epoch > scene.payloads(&id)[0]["attempts"][0]["epoch"].as_i64().unwrap());
    scene.assert_nothing_else_runs();
}

#[test]
fn after_a_restart_requests_wait_for_a_worker_that_has_yet_to_reconnect() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (running, visit) = scene.running();
    let earlier = scene.user.detach("cargo test -- --skip tag=earlier");
    scene.outlast_lease();
    scene.worker().freeze();

    scene.restart_coordinator();
    let later = scene.user.detach("cargo test -- --skip tag=later");
    scene.assert_stands(&running, "indeterminate lease_expired", 1);
    scene.assert_stands(&earlier, "queued", 0);
    scene.assert_stands(&later, "queued", 0);

    scene.worker().signal(Signal::CONT);
    drop(visit);
    assert_eq!([(); 2].map(|()| scene.witness.visit().tag), ["earlier", "later"]);
    for id in [running, earlier, later] {
        scene.assert_passes(&id, &["finished"]);
    }
    scene.assert_nothing_else_runs();
}

#[test]
fn a_frozen_worker_is_indeterminate_and_completes_when_it_thaws() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (id, mut visit) = frozen(&mut scene);
    visit.order("pass");
    visit.ended();
    scene.user.refuses(&format!("receipt {id}"), "no_receipt");

    scene.worker().signal(Signal::CONT);
    scene.assert_passes(&id, &["finished"]);
    assert!(scene.witness.waiting().is_none());
}

#[test]
fn a_frozen_worker_cannot_publish_once_its_request_is_cancelled() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (id, mut visit) = frozen(&mut scene);
    visit.order("pass");
    visit.ended();
    scene.user.run(&format!("cancel {id}")).succeeded();

    scene.worker().signal(Signal::CONT);
    scene.worker().says("ended");
    scene.regain_patience();
    scene.assert_nothing_else_runs();
    scene.assert_stands(&id, "cancelled cancelled_by_user", 1);
    assert_eq!(scene.payloads(&id).len(), 0);
}

#[test]
fn a_frozen_worker_cannot_publish_once_its_request_is_retried() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (id, mut first) = frozen(&mut scene);
    first.order("pass");
    first.ended();
    scene.restart_coordinator();
    let _other = scene.fleet.worker("big2", "");
    scene.user.run(&format!("retry {id}")).succeeded();
    let mut second = scene.witness.visit();

    scene.worker().signal(Signal::CONT);
    scene.coordinator().says("worker connected worker=big1");
    scene.assert_nothing_else_runs();
    scene.assert_stands(&id, "running", 2);

    second.order("fail");
    assert_eq!(scene.user.run(&format!("--json wait {id}")).exited(101).json()["worker"], "big2");
    let [payload] = &scene.payloads(&id)[..] else { panic!("not exactly one payload") };
    assert_eq!(payload["attempts"][0]["outcome"], "unknown");
}

#[test]
fn a_client_whose_worker_never_returns_exits_123() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let client = scene.user.spawn("cargo test");
    let visit = scene.witness.visit();
    let _idle = scene.fleet.worker("big2", "");
    scene.shorten_lease();
    scene.worker = None;
    visit.ended();

    let ran = client.finish().exited(123);
    assert!(ran.stderr.contains("lease_expired") && ran.stderr.contains("toki retry"), "{ran}");
    scene.assert_stands("last", "indeterminate lease_expired", 1);
    assert!(scene.witness.waiting().is_none(), "the idle worker ran it again");
}

#[test]
fn a_request_that_waits_too_long_expires_and_never_runs() {
    let lab = Lab::new();
    let scene = Scene::new(&lab);
    let (_, visit) = scene.running();
    let id =
        text(&scene.user.run("--json --queue-timeout 1s cargo test").exited(125).json(), "request");
    drop(visit);
    scene.assert_nothing_else_runs();
    scene.assert_stands(&id, "expired queue_timeout", 0);
}
