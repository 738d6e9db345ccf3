//! `toki retry`: the only way in which a command runs again.

use super::scene::{Scene, text};
use crate::fixture::Lab;

#[test]
fn repeating_a_retry_starts_nothing_even_if_its_answer_was_lost() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (id, first) = scene.running();
    scene.user.refuses(&format!("retry {id}"), "still_active");
    scene.restart_worker();
    first.ended();
    let lost = text(&scene.user.run(&format!("--json wait {id}")).exited(123).json(), "attempt");

    scene.doom_coordinator("retried");
    let retrying = scene.user.spawn(&format!("retry {id}"));
    scene.await_coordinators_death();
    drop(retrying);
    scene.restart_coordinator();
    let mut second = scene.witness.visit();
    assert_eq!(scene.user.json(&format!("retry {id}"))["request"], id);
    second.order("pass");
    scene.assert_passes(&id, &["unknown", "finished"]);

    assert_eq!(scene.user.json(&format!("retry {id} --attempt {lost}"))["request"], id);
    scene.assert_nothing_else_runs();
    scene.assert_stands(&id, "completed", 2);
}

#[test]
fn retrying_a_request_that_has_a_payload_makes_one_new_request() {
    let lab = Lab::new();
    let scene = Scene::new(&lab);
    let (id, mut visit) = scene.running();
    visit.order("fail");
    scene.user.run(&format!("wait {id}")).exited(101);
    let receipt = scene.user.run(&format!("receipt {id}")).succeeded().stdout;

    let retry = || text(&scene.user.json(&format!("retry {id}")), "request");
    let successor = retry();
    assert_ne!(successor, id);
    assert_eq!(retry(), successor);
    scene.witness.visit().order("pass");
    scene.assert_passes(&successor, &["finished"]);
    assert_eq!(retry(), successor);

    scene.assert_nothing_else_runs();
    assert_eq!(scene.user.run(&format!("receipt {id}")).stdout, receipt);
}
