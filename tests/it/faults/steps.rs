//! `kill -9` at each step of the protocol.

use super::scene::{Recital, Scene, text};
use crate::fixture::Lab;

#[test]
fn a_coordinator_killed_before_the_command_starts_leaves_one_attempt_and_one_run() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    for step in ["admitted", "dispatched", "beginning", "begun"] {
        println!("killing the coordinator at {step}");
        scene.doom_coordinator(step);
        let client = scene.user.spawn("--json cargo test");
        scene.await_coordinators_death();
        assert!(scene.witness.waiting().is_none(), "the command started without leave");

        scene.restart_coordinator();
        scene.witness.visit().order("pass");
        scene.assert_passes(&text(&client.finish().succeeded().json(), "request"), &["finished"]);
    }
    assert_eq!(scene.user.json("list").as_array().unwrap().len(), 4);
    scene.assert_nothing_else_runs();
}

#[test]
fn a_coordinator_killed_after_the_command_starts_loses_no_byte_and_publishes_once() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    for step in ["confirmed", "relayed", "publishing", "published"] {
        println!("killing the coordinator at {step}");
        let client = scene.user.spawn("cargo test");
        let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
        recital.more(&mut visit, "before");
        client.prints("before");

        scene.doom_coordinator(step);
        recital.more(&mut visit, "meanwhile");
        let unfinished = (!step.starts_with("publish")).then_some(visit);
        scene.await_coordinators_death();
        scene.restart_coordinator();
        if let Some(mut visit) = unfinished {
            recital.more(&mut visit, "after");
        }

        let ran = client.finish().succeeded();
        recital.assert_heard_by(&ran);
        assert!(scene.user.run("logs last").stdout == ran.stdout, "the stored log differs");
        scene.assert_passes(&text(&scene.user.json("show last"), "request"), &["finished"]);
    }
    scene.assert_nothing_else_runs();
}

#[test]
fn a_cancellation_outlives_the_coordinator_that_took_it() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (id, visit) = scene.running();
    scene.doom_coordinator("cancelled");
    let cancelling = scene.user.spawn(&format!("cancel {id}"));
    scene.await_coordinators_death();
    drop(cancelling);

    scene.restart_coordinator();
    visit.ended();
    scene.user.run(&format!("wait {id}")).exited(130);
    scene.assert_stands(&id, "cancelled cancelled_by_user", 1);
    scene.assert_nothing_else_runs();
}

#[test]
fn a_worker_killed_before_begin_is_given_a_second_attempt() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    for step in ["assigned", "prepared", "intended"] {
        println!("killing the worker at {step}");
        scene.doom_worker(step);
        let client = scene.user.spawn("--json cargo test");
        scene.await_workers_death();
        assert!(scene.witness.waiting().is_none(), "the command started without leave");

        scene.restart_worker();
        scene.witness.visit().order("pass");
        let id = text(&client.finish().succeeded().json(), "request");
        scene.assert_passes(&id, &["abandoned", "finished"]);
    }
    scene.assert_nothing_else_runs();
}

#[test]
fn a_worker_killed_between_begin_and_its_journalled_outcome_is_indeterminate() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    for (step, has_run) in [("spawning", false), ("ended", true)] {
        println!("killing the worker at {step}");
        scene.doom_worker(step);
        let client = scene.user.spawn("--json cargo test");
        if has_run {
            scene.witness.visit().order("pass");
        }
        scene.await_workers_death();

        scene.restart_worker();
        let id = text(&client.finish().exited(123).json(), "request");
        scene.assert_nothing_else_runs();
        scene.assert_stands(&id, "indeterminate worker_lost", 1);
        scene.user.refuses(&format!("receipt {id}"), "no_receipt");
    }
}

#[test]
fn a_worker_killed_after_journalling_the_outcome_publishes_it_once() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    // A restarted worker may settle an earlier request again, so that step comes first.
    for step in ["settled", "reported", "recorded"] {
        println!("killing the worker at {step}");
        scene.doom_worker(step);
        let (client, mut recital) = (scene.user.spawn("cargo test"), Recital::default());
        recital.more(scene.witness.visit().order("write snapshot"), "all");
        scene.await_workers_death();

        scene.restart_worker();
        recital.assert_heard_by(&client.finish().succeeded());
        let id = text(&scene.user.json("show last"), "request");
        scene.assert_nothing_else_runs();
        scene.assert_passes(&id, &["finished"]);
        scene.user.run(&format!("apply {id}")).succeeded();
        std::fs::remove_file(scene.repo.0.join("snapshot")).unwrap();
    }
}

#[test]
fn a_killed_workers_command_dies_with_it() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let client = scene.user.spawn("cargo test");
    let mut visit = scene.witness.visit();
    visit.order("leak").order("print leaked");
    client.prints("leaked");

    scene.worker = None;
    visit.ended();
    scene.restart_worker();
    client.finish().exited(123);
    scene.assert_nothing_else_runs();
}

#[test]
#[cfg(target_os = "linux")]
fn a_restarted_worker_first_kills_what_its_last_life_left() {
    use rustix::process::{Pid, Signal, kill_process};

    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let client = scene.user.spawn("cargo test");
    let mut visit = scene.witness.visit();
    visit.order("leak").order("print leaked");
    client.prints("leaked");

    // Either would clear up after the other, so the worker is frozen first.
    let is_child = format!("\nPPid:\t{}\n", scene.worker().id());
    let supervisor = (std::fs::read_dir("/proc").unwrap().flatten())
        .filter(|process| {
            let status = std::fs::read_to_string(process.path().join("status"));
            status.is_ok_and(|status| status.contains(&is_child))
        })
        .find_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?))
        .expect("the worker's one child");
    scene.worker().freeze();
    kill_process(supervisor, Signal::KILL).unwrap();

    scene.restart_worker();
    scene.worker().says("processes that the last worker here left running");
    visit.ended();
    client.finish().exited(123);
    scene.assert_nothing_else_runs();
}
