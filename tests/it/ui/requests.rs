//! Tests of the lists of requests and workers, in a real browser.

use serde_json::json;

use super::{MARKUP, UiServer, chromium::ENTER};
use crate::fixture::Lab;

/// Returns a JavaScript condition: the table in `selector` lists exactly these requests, in order.
fn lists(selector: &str, requests: &[&String]) -> String {
    let rows = format!("$$('{selector} tbody tr').map((row) => row.id)");
    format!("document.readyState === 'complete' && `${{{rows}}}` === `${{{}}}`", json!(requests))
}

#[test]
#[ignore = "needs Chromium"]
fn requests_are_filtered_by_failure_text_branch_and_commit_beyond_the_first_page() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn broken() { panic!() }");
    let toki = lab.home("home").within(&repo);
    let run = |line: &str| toki.json(line)["request"].as_str().unwrap().to_owned();
    repo.git("checkout -b fix/<b>tax");
    repo.write("NOTES", "");
    let commit = repo.commit();
    let (failed, passed) = (run("cargo test"), run("cargo check"));
    repo.git("checkout -b other");
    repo.write("NOTES", "more");
    repo.commit();
    for _ in 0..50 {
        run("--worker nobody cargo build");
    }
    let (server, browser) = UiServer::with_browser(&lab, &toki);

    browser.type_keys("]");
    browser.wait_for(&lists("#latest", &[&passed, &failed]));
    browser.wait_for_text(".source", &format!("fix/<b>tax{}", &commit[..10]));
    browser.type_keys("[");
    browser.wait_for("document.readyState === 'complete' && $$('#latest tbody tr').length === 50");
    browser.click(".filters [href*='failed=true']");
    browser.wait_for(&lists("#latest", &[&failed]));

    for link in [".branch", ".commit"] {
        browser.open(&server.url("/?failed=true"));
        browser.click(link);
        browser.wait_for(&lists("#latest", &[&passed, &failed]));
    }
    browser.open(&server.url("/"));
    browser.type_keys(&format!("/CHECK tax{ENTER}"));
    browser.wait_for(&lists("#latest", &[&passed]));
    browser.open(&server.url("/"));
    browser.type_keys(&format!("/{MARKUP}{ENTER}"));
    browser.wait_for_text(".empty", "No such requests");
    assert_eq!(browser.evaluate("$('[name=text]').value"), MARKUP);
    browser.assert_no_console_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn the_queue_is_in_running_order_and_only_an_owner_is_offered_an_action() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let fleet = lab.fleet("");
    let worker = fleet.worker("big", "");
    let [ada, bo] = ["ada", "bo"].map(|name| fleet.login("client", name).within(&repo));
    let running = ada.detach("cargo test");
    let _run = controlled.next_run();
    let queued = [&ada, &ada, &bo].map(|user| user.detach("cargo check"));
    let (server, browser) = UiServer::with_browser(&lab, &bo);

    // Subjects take turns, so the last to be submitted is not the last to run.
    let in_order = [&queued[0], &queued[2], &queued[1]];
    browser.wait_for(&lists("#queue", &in_order));
    browser.wait_for_text(".wait", &format!("big (running {}) to be free", &running[..12]));
    browser.open(&server.url("/?state=queued"));
    browser.wait_for(&lists("#latest", &in_order));
    fleet.admin.run("workers drain big").succeeded();
    browser.wait_for_text(".wait", "to be resumed");

    let action = |request: &str| {
        browser.open(&server.url(&format!("/requests/{request}")));
        browser.evaluate("$('.heading button')?.textContent ?? 'none'")
    };
    assert_eq!([action(&queued[2]), action(&queued[0])], ["Cancel", "none"]);
    fleet.admin.run(&format!("cancel {}", queued[0])).succeeded();
    assert_eq!(action(&queued[0]), "none");

    browser.open(&server.url("/workers"));
    worker.kill();
    browser.wait_for_text("#lost", "big");
    assert_eq!(fleet.admin.json("workers"), json!([]));
    let _worker = lab.home("big").spawn("worker");
    browser.wait_for("!$('#lost table') && $('#connected h2')?.textContent === 'big'");
    browser.assert_no_console_errors();
}
