//! Tests that kill the coordinator or the worker at each step of the protocol.

use super::setup::{ExpectedOutput, FaultSetup, text};
use crate::fixture::Lab;

#[test]
fn a_coordinator_killed_before_the_command_starts_leaves_one_attempt_and_one_run() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    for step in ["admitted", "dispatched", "beginning", "begun"] {
        println!("killing the coordinator at {step}");
        setup.crash_coordinator_at(step);
        let client = setup.user.spawn("--json cargo test");
        setup.wait_for_coordinator_crash();
        assert!(
            setup.controlled.waiting().is_none(),
            "the command started before the coordinator allowed it"
        );

        setup.restart_coordinator();
        setup.controlled.next_run().instruct("pass");
        setup.assert_passes(&text(&client.finish().succeeded().json(), "request"), &["finished"]);
    }
    assert_eq!(setup.user.json("list").as_array().unwrap().len(), 4);
    setup.assert_nothing_else_runs();
}

#[test]
fn a_coordinator_killed_after_the_command_starts_loses_no_byte_and_publishes_once() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    for step in ["confirmed", "relayed", "publishing", "published"] {
        println!("killing the coordinator at {step}");
        let client = setup.user.spawn("cargo test");
        let (mut controlled_run, mut output) =
            (setup.controlled.next_run(), ExpectedOutput::default());
        output.print_more(&mut controlled_run, "before");
        client.wait_for_stdout("before");

        setup.crash_coordinator_at(step);
        output.print_more(&mut controlled_run, "meanwhile");
        let unfinished = (!step.starts_with("publish")).then_some(controlled_run);
        setup.wait_for_coordinator_crash();
        setup.restart_coordinator();
        if let Some(mut controlled_run) = unfinished {
            output.print_more(&mut controlled_run, "after");
        }

        let ran = client.finish().succeeded();
        output.assert_printed_by(&ran);
        assert!(setup.user.run("logs last").stdout == ran.stdout, "the stored log differs");
        setup.assert_passes(&text(&setup.user.json("show last"), "request"), &["finished"]);
    }
    setup.assert_nothing_else_runs();
}

#[test]
fn a_cancellation_outlives_the_coordinator_that_took_it() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, controlled_run) = setup.start_run();
    setup.crash_coordinator_at("cancelled");
    let cancelling = setup.user.spawn(&format!("cancel {id}"));
    setup.wait_for_coordinator_crash();
    drop(cancelling);

    setup.restart_coordinator();
    controlled_run.ended();
    setup.user.run(&format!("wait {id}")).exited(130);
    setup.assert_state(&id, "cancelled cancelled_by_user", 1);
    setup.assert_nothing_else_runs();
}

#[test]
fn a_worker_killed_before_begin_is_given_a_second_attempt() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    for step in ["assigned", "prepared", "intended"] {
        println!("killing the worker at {step}");
        setup.crash_worker_at(step);
        let client = setup.user.spawn("--json cargo test");
        setup.wait_for_worker_crash();
        assert!(
            setup.controlled.waiting().is_none(),
            "the command started before the coordinator allowed it"
        );

        setup.restart_worker();
        setup.controlled.next_run().instruct("pass");
        let id = text(&client.finish().succeeded().json(), "request");
        setup.assert_passes(&id, &["abandoned", "finished"]);
    }
    setup.assert_nothing_else_runs();
}

#[test]
fn a_worker_killed_between_begin_and_its_journalled_outcome_is_indeterminate() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    for (step, has_run) in [("spawning", false), ("ended", true)] {
        println!("killing the worker at {step}");
        setup.crash_worker_at(step);
        let client = setup.user.spawn("--json cargo test");
        if has_run {
            setup.controlled.next_run().instruct("pass");
        }
        setup.wait_for_worker_crash();

        setup.restart_worker();
        let id = text(&client.finish().exited(123).json(), "request");
        setup.assert_nothing_else_runs();
        setup.assert_state(&id, "indeterminate worker_lost", 1);
        setup.user.assert_fails_with(&format!("receipt {id}"), "no_receipt");
    }
}

#[test]
fn a_worker_killed_after_journalling_the_outcome_publishes_it_once() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    // A restarted worker may settle an earlier request again, so that step comes first.
    for step in ["settled", "reported", "recorded"] {
        println!("killing the worker at {step}");
        setup.crash_worker_at(step);
        let (client, mut output) = (setup.user.spawn("cargo test"), ExpectedOutput::default());
        output.print_more(setup.controlled.next_run().instruct("write snapshot"), "all");
        setup.wait_for_worker_crash();

        setup.restart_worker();
        output.assert_printed_by(&client.finish().succeeded());
        let id = text(&setup.user.json("show last"), "request");
        setup.assert_nothing_else_runs();
        setup.assert_passes(&id, &["finished"]);
        setup.user.run(&format!("apply {id}")).succeeded();
        std::fs::remove_file(setup.repo.0.join("snapshot")).unwrap();
    }
}

#[test]
fn a_killed_workers_command_dies_with_it() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let client = setup.user.spawn("cargo test");
    let mut controlled_run = setup.controlled.next_run();
    controlled_run.instruct("leak").instruct("print leaked");
    client.wait_for_stdout("leaked");

    setup.worker = None;
    controlled_run.ended();
    setup.restart_worker();
    client.finish().exited(123);
    setup.assert_nothing_else_runs();
}

#[test]
#[cfg(target_os = "linux")]
fn a_restarted_worker_first_kills_the_processes_left_by_its_crash() {
    use rustix::process::{Pid, Signal, kill_process};

    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let client = setup.user.spawn("cargo test");
    let mut controlled_run = setup.controlled.next_run();
    controlled_run.instruct("leak").instruct("print leaked");
    client.wait_for_stdout("leaked");

    // The worker and the supervisor each clean up if the other dies, so the worker is frozen first.
    let is_child = format!("\nPPid:\t{}\n", setup.worker().id());
    let supervisor = (std::fs::read_dir("/proc").unwrap().flatten())
        .filter(|process| {
            let status = std::fs::read_to_string(process.path().join("status"));
            status.is_ok_and(|status| status.contains(&is_child))
        })
        .find_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?))
        .expect("the worker's one child");
    setup.worker().freeze();
    kill_process(supervisor, Signal::KILL).unwrap();

    setup.restart_worker();
    setup.worker().wait_for_stderr("processes that the last worker here left running");
    controlled_run.ended();
    client.finish().exited(123);
    setup.assert_nothing_else_runs();
}
