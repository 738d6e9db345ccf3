//! Tests of `SIGTERM`: the coordinator and the worker exit with status 0, and nothing is lost.

use rustix::process::Signal;

use super::setup::{ExpectedOutput, FaultSetup};
use crate::fixture::Lab;

#[test]
fn a_draining_worker_finishes_its_command_and_takes_no_other() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (running, controlled_run) = setup.start_run();
    let queued = setup.user.detach("cargo test");
    setup.worker().signal(Signal::TERM);
    setup.worker().wait_for_stderr("draining");
    controlled_run.let_pass();

    setup.worker.take().unwrap().finish().succeeded();
    setup.assert_state(&running, "completed", 1);
    setup.assert_state(&queued, "queued", 0);

    setup.restart_worker();
    setup.controlled.next_run().instruct("pass");
    setup.assert_passes(&queued, &["finished"]);
}

#[test]
fn a_worker_that_drains_with_no_coordinator_reports_at_its_next_start() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, controlled_run) = setup.start_run();
    setup.fleet.kill_coordinator();
    setup.worker().signal(Signal::TERM);
    setup.worker().wait_for_stderr("draining");
    controlled_run.let_pass();
    setup.worker.take().unwrap().finish().succeeded();

    setup.restart_coordinator();
    setup.restart_worker();
    setup.assert_passes(&id, &["finished"]);
    setup.assert_nothing_else_runs();
}

#[test]
fn a_second_signal_stops_a_draining_worker_and_its_command() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, controlled_run) = setup.start_run();
    setup.worker().signal(Signal::TERM);
    setup.worker().wait_for_stderr("draining");
    setup.worker().signal(Signal::TERM);
    setup.worker.take().unwrap().finish().succeeded();
    controlled_run.wait_until_gone();

    setup.restart_worker();
    setup.user.run(&format!("wait {id}")).exited(123);
    setup.assert_nothing_else_runs();
}

#[test]
fn a_run_goes_on_while_its_coordinator_is_stopped_and_started() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let client = setup.user.spawn("cargo test");
    let (mut controlled_run, mut output) = (setup.controlled.next_run(), ExpectedOutput::default());
    output.print_more(&mut controlled_run, "before");
    client.wait_for_stdout("before");
    setup.coordinator().signal(Signal::TERM);
    setup.fleet.coordinator.take().unwrap().finish().succeeded();

    setup.restart_coordinator();
    output.print_more(&mut controlled_run, "after");
    controlled_run.let_pass();
    output.assert_printed_by(&client.finish().succeeded());
    setup.assert_state("last", "completed", 1);
}
