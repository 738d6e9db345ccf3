//! Tests of `toki retry`, which is the only way in which a command runs again.

use super::setup::{FaultSetup, text};
use crate::fixture::Lab;

#[test]
fn repeating_a_retry_starts_nothing_even_if_its_answer_was_lost() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (id, first) = setup.start_run();
    setup.user.assert_fails_with(&format!("retry {id}"), "still_active");
    setup.restart_worker();
    first.wait_until_gone();
    let lost = text(&setup.user.run(&format!("--json wait {id}")).exited(123).json(), "attempt");

    setup.crash_coordinator_at("retried");
    let retrying = setup.user.spawn(&format!("retry {id}"));
    setup.wait_for_coordinator_crash();
    retrying.kill();
    setup.restart_coordinator();
    let mut second = setup.controlled.next_run();
    assert_eq!(setup.user.json(&format!("retry {id}"))["request"], id);
    second.instruct("pass");
    setup.assert_passes(&id, &["unknown", "finished"]);

    assert_eq!(setup.user.json(&format!("retry {id} --attempt {lost}"))["request"], id);
    setup.assert_nothing_else_runs();
    setup.assert_state(&id, "completed", 2);
}

#[test]
fn retrying_a_request_that_has_a_payload_makes_one_new_request() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    let (id, mut controlled_run) = setup.start_run();
    controlled_run.instruct("fail");
    setup.user.run(&format!("wait {id}")).exited(101);
    let receipt = setup.user.run(&format!("receipt {id}")).succeeded().stdout;

    let retry = || text(&setup.user.json(&format!("retry {id}")), "request");
    let successor = retry();
    assert_ne!(successor, id);
    assert_eq!(retry(), successor);
    setup.controlled.next_run().instruct("pass");
    setup.assert_passes(&successor, &["finished"]);
    assert_eq!(retry(), successor);

    setup.assert_nothing_else_runs();
    assert_eq!(setup.user.run(&format!("receipt {id}")).stdout, receipt);
}
