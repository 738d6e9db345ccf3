//! A ledger that is a process of its own, and that coordinators share.

use toki_test_postgres::Server;

use super::scene::{PATIENT, Recital, Scene, text};
use crate::fixture::Lab;

fn options(server: &Server) -> String {
    format!("{PATIENT} --database {} --blobs blobs", server.url())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_on_one_coordinator_follows_and_cancels_runs_on_another() {
    let (server, lab) = (Server::start(), Lab::new());
    let options = options(&server);
    let mut scene = Scene::around(&lab, lab.fleet(&options));
    let second = lab.home("second");
    let coordinator = second.spawn(&format!("coordinator --listen 127.0.0.1:0 {options}"));
    coordinator.says("listening on ");
    let invite = second.run("invite --role client --name bob").succeeded().stdout;
    let bob = lab.home("bob").within(&scene.repo);
    bob.run(&format!("login {invite}")).succeeded();

    let client = bob.spawn("cargo test");
    let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
    recital.more(&mut visit, "live");
    client.prints("live");
    // The worker's coordinator goes, and the client's own stays.
    scene.fleet.start(&options);
    recital.more(&mut visit, "after");
    drop(visit);
    recital.assert_heard_by(&client.finish().succeeded());
    scene.assert_passes(&text(&bob.json("show last"), "request"), &["finished"]);

    let id = bob.detach("cargo test");
    let visit = scene.witness.visit();
    bob.run(&format!("cancel {id}")).succeeded();
    visit.ended();
    scene.assert_stands(&id, "cancelled cancelled_by_user", 1);
    scene.assert_nothing_else_runs();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_run_goes_on_through_a_crash_of_postgresql() {
    let (mut server, lab) = (Server::start(), Lab::new());
    let scene = Scene::around(&lab, lab.fleet(&options(&server)));
    let client = scene.user.spawn("cargo test");
    let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
    recital.more(&mut visit, "before");
    client.prints("before");
    let running = text(&scene.user.json("show last"), "request");
    let queued = scene.user.detach("cargo test");

    server.crash();
    recital.more(&mut visit, "meanwhile");
    drop(visit);
    scene.worker().says("ended");
    scene.coordinator().says("ledger_unavailable");
    server.restart();

    recital.assert_heard_by(&client.finish().succeeded());
    scene.witness.visit().order("pass");
    scene.assert_passes(&running, &["finished"]);
    scene.assert_passes(&queued, &["finished"]);
    scene.assert_nothing_else_runs();
}
