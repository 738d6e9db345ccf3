//! Tests that kill the coordinator or the worker at each step of the protocol.
//!
//! A *step* is a tracing event with a `step` field, such as `tracing::debug!(step = "begun")`. A
//! daemon kills itself when it logs the step that `TOKI_KILL_AT` names. A request passes these
//! steps, in order:
//!
//! | Step | Process | What has just happened |
//! |---|---|---|
//! | `admitted` | coordinator | The request is in the ledger. |
//! | `dispatched` | coordinator | The ledger has assigned an attempt; the worker is not yet told. |
//! | `assigned` | worker | The assignment has arrived. |
//! | `prepared` | worker | The workspace and the toolchain are ready. |
//! | `intended` | worker | The journal says that the worker will ask to begin the command. |
//! | `beginning` | coordinator | The worker has asked to begin; the ledger is not yet changed. |
//! | `begun` | coordinator | The ledger allows the command; the worker is not yet told. |
//! | `spawning` | worker | The permission has arrived; the command is not yet started. |
//! | `relayed` | coordinator | Some of the command's output has arrived. |
//! | `ended` | worker | The command has ended; its outcome is not yet in the journal. |
//! | `recorded` | worker | The outcome is in the journal. |
//! | `reported` | worker | The outcome is sent to the coordinator. |
//! | `publishing` | coordinator | The outcome has arrived; the ledger is not yet changed. |
//! | `published` | coordinator | The ledger has the outcome; the worker is not yet told. |
//! | `settled` | worker | The coordinator is done with the attempt; the journal still has it. |
//!
//! The coordinator has more steps, each just after a change to the ledger: `confirmed` (the lease
//! of a worker that has reconnected), `cancelled`, `retried` and `acknowledged` (outbox entries).
//! At `discarding`, garbage collection is about to delete a stored object.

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
        // The coordinator reaches the last two steps only once the command has ended.
        let unfinished = if step.starts_with("publish") {
            controlled_run.let_pass();
            None
        } else {
            Some(controlled_run)
        };
        setup.wait_for_coordinator_crash();
        setup.restart_coordinator();
        if let Some(mut controlled_run) = unfinished {
            output.print_more(&mut controlled_run, "after");
            controlled_run.let_pass();
        }

        let ran = client.finish().succeeded();
        output.assert_printed_by(&ran);
        assert!(setup.user.run("logs last").stdout == ran.stdout, "the stored log differs");
        setup.assert_passes(&text(&setup.user.json("show last"), "request"), &["finished"]);
    }
    setup.assert_nothing_else_runs();
}

#[test]
fn a_cancellation_survives_a_crash_of_the_coordinator() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, controlled_run) = setup.start_run();
    setup.crash_coordinator_at("cancelled");
    let cancelling = setup.user.spawn(&format!("cancel {id}"));
    setup.wait_for_coordinator_crash();
    cancelling.kill();

    setup.restart_coordinator();
    controlled_run.wait_until_gone();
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
        let mut controlled_run = setup.controlled.next_run();
        output.print_more(controlled_run.instruct("write snapshot"), "all");
        controlled_run.let_pass();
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

    setup.kill_worker();
    controlled_run.wait_until_gone();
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
    controlled_run.wait_until_gone();
    client.finish().exited(123);
    setup.assert_nothing_else_runs();
}
