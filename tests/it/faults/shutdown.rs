//! SIGTERM: both daemons leave with status 0, and nothing is lost.

use rustix::process::Signal;

use super::scene::{Recital, Scene};
use crate::fixture::Lab;

#[test]
fn a_draining_worker_finishes_its_command_and_takes_no_other() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (running, visit) = scene.running();
    let queued = scene.user.detach("cargo test");
    scene.worker().signal(Signal::TERM);
    scene.worker().says("draining");
    drop(visit);

    scene.worker.take().unwrap().finish().succeeded();
    scene.assert_stands(&running, "completed", 1);
    scene.assert_stands(&queued, "queued", 0);

    scene.restart_worker();
    scene.witness.visit().order("pass");
    scene.assert_passes(&queued, &["finished"]);
}

#[test]
fn a_worker_that_drains_with_no_coordinator_reports_at_its_next_start() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (id, visit) = scene.running();
    scene.fleet.coordinator = None;
    scene.worker().signal(Signal::TERM);
    scene.worker().says("draining");
    drop(visit);
    scene.worker.take().unwrap().finish().succeeded();

    scene.restart_coordinator();
    scene.restart_worker();
    scene.assert_passes(&id, &["finished"]);
    scene.assert_nothing_else_runs();
}

#[test]
fn a_second_signal_stops_a_draining_worker_and_its_command() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (id, visit) = scene.running();
    scene.worker().signal(Signal::TERM);
    scene.worker().says("draining");
    scene.worker().signal(Signal::TERM);
    scene.worker.take().unwrap().finish().succeeded();
    visit.ended();

    scene.restart_worker();
    scene.user.run(&format!("wait {id}")).exited(123);
    scene.assert_nothing_else_runs();
}

#[test]
fn a_run_goes_on_while_its_coordinator_is_stopped_and_started() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let client = scene.user.spawn("cargo test");
    let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
    recital.more(&mut visit, "before");
    client.prints("before");
    scene.coordinator().signal(Signal::TERM);
    scene.fleet.coordinator.take().unwrap().finish().succeeded();

    scene.restart_coordinator();
    recital.more(&mut visit, "after");
    drop(visit);
    recital.assert_heard_by(&client.finish().succeeded());
    scene.assert_stands("last", "completed", 1);
}
