//! Tests that an open page keeps up with its request, in a real browser.

use super::{
    UiServer,
    chromium::{Chromium, ENTER},
};
use crate::fixture::Lab;

/// Selects the text of the element that a JavaScript expression gives, and returns that text.
fn select(browser: &Chromium, element: &str) -> serde_json::Value {
    browser.evaluate(&format!(
        "((text) => (getSelection().setBaseAndExtent(text, 0, text, text.length), text.data))(
             document.createTreeWalker({element}, NodeFilter.SHOW_TEXT).nextNode())"
    ))
}

#[test]
#[ignore = "needs Chromium"]
fn a_line_that_was_searched_for_too_early_is_found_once_it_is_printed() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo);
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    let request = toki.detach("cargo test");
    let mut run = controlled.next_run();
    browser.open(&server.url(&format!("/requests/{request}")));

    browser.type_keys(&format!("/needle{ENTER}"));
    browser.wait_for_text(".no-match", "No line has this yet");
    run.instruct("print a needle");
    browser.wait_for_text(".lines", "a needle");
    browser.type_keys(ENTER);
    browser.wait_for_text(".marked", "a needle");
    assert_eq!(browser.evaluate("$('.no-match').textContent"), "");
    browser.assert_no_console_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn pages_follow_while_text_is_selected_and_keep_the_selection() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo);
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    let selected = || browser.evaluate("getSelection().toString()");

    // The row moves from one table to another.
    toki.detach("cargo test");
    let run = controlled.next_run();
    browser.wait_for("$('#running .name')");
    let command = select(&browser, "$('#running .name')");
    run.let_pass();
    browser.wait_for("$('#latest .status.good') && !$('#running table')");
    assert_eq!(selected(), command);

    let request = toki.detach("cargo test");
    let mut run = controlled.next_run();
    browser.open(&server.url(&format!("/requests/{request}")));
    run.instruct("print ").instruct("print keep this");
    browser.wait_for_text(".lines", "keep this");
    let line = select(&browser, "$$('.lines > div > div').at(-1)");
    run.instruct("count 3000");
    browser.wait_for_text(".lines", "000002999");
    assert_eq!(selected(), line);

    // The viewer holds only so many lines, and catches up when the selection is gone.
    run.instruct("count 50000").instruct("print the end");
    browser.wait_for("$$('.lines > div').length === 40");
    assert_eq!(selected(), line);
    let project = select(&browser, "$('.byline b')");
    browser.wait_for_text(".lines", "the end");
    run.instruct("fail");
    browser.wait_for("$('.byline .status.bad') && $('.failure')");
    assert_eq!(selected(), project);
    browser.assert_no_console_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_follows_a_retry_from_a_terminal() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo);
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    let request = toki.detach("cargo test");
    let first = controlled.next_run();
    toki.run(&format!("cancel {request}")).succeeded();
    first.wait_until_gone();
    toki.run(&format!("wait {request}")).exited(130);
    browser.open(&server.url(&format!("/requests/{request}")));
    browser.wait_for_text(".byline", "cancelled");

    toki.run(&format!("retry {request}")).succeeded();
    let mut second = controlled.next_run();
    second.instruct("print the second attempt");
    browser.wait_for_text(".lines", "the second attempt");
    let queued_phase = "$('.phases dt:has(.queued) + dd').textContent";
    let while_running = browser.evaluate(queued_phase);
    second.let_pass();
    browser.wait_for("$('.byline .status.good')");
    // The receipt counts from the retry.
    assert_eq!(while_running, browser.evaluate(queued_phase));

    // A request that has a receipt is retried as a new one.
    let rerun = toki.json(&format!("retry {request}"))["request"].as_str().unwrap().to_owned();
    let mut third = controlled.next_run();
    browser.wait_for_text("#rerun", "running");
    assert_eq!(browser.evaluate("$('#rerun a').pathname"), format!("/requests/{rerun}"));
    third.instruct("fail");
    browser.wait_for_text("#rerun", "failed");
    browser.assert_no_console_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn run_again_runs_once_for_each_click_or_double_click() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo);
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    let request = toki.detach("cargo test");
    controlled.next_run().let_pass();

    for (is_double, requests) in [(false, 2), (true, 3), (false, 4)] {
        browser.open(&server.url(&format!("/requests/{request}")));
        browser.wait_for_text(".heading button", "Run again");
        let action = browser.evaluate("$('.heading form').action");
        browser.click(".heading button");
        let rerun = controlled.next_run();
        if is_double {
            browser.wait_for_text(".heading button", "Cancel");
            browser.click_again(".heading button");
        }
        rerun.let_pass();
        browser.wait_for("$('.byline')?.textContent.includes('a rerun of') && $('.status.good')");

        let resent = format!("fetch({action}, {{ method: 'POST' }}).then((it) => it.url)");
        assert_eq!(browser.evaluate(&resent), browser.evaluate("location.href"));
        assert_eq!(toki.json("list").as_array().unwrap().len(), requests);
    }
    assert!(controlled.waiting().is_none());
}

#[test]
#[ignore = "needs Chromium"]
fn cancel_is_guarded_before_the_pages_modules_have_loaded() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo);
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    let request = toki.detach("cargo test");
    let run = controlled.next_run();

    browser.block("*/assets/page.js");
    browser.open(&server.url(&format!("/requests/{request}")));
    browser.click_again(".heading button");
    browser.click(".heading button");
    browser.accept_dialogue();
    run.wait_until_gone();
    toki.await_state(&request, "cancelled");
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_follows_a_background_process_that_restarts_at_another_address() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo);
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    let request = toki.detach("cargo test");
    let _first = controlled.next_run();
    browser.open(&server.url(&format!("/requests/{request}")));

    toki.run("down").succeeded();
    browser.wait_for_text("#offline", "Not connected");
    toki.run(&format!("retry {request}")).succeeded();
    let mut second = controlled.next_run();
    second.instruct("print after the restart");
    browser.wait_for_text(".lines", "after the restart");
    assert_eq!(browser.evaluate("$('#offline').textContent"), "");
}

#[test]
#[ignore = "needs Chromium"]
fn a_log_goes_on_after_its_coordinator_was_killed() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let mut fleet = lab.fleet("");
    let _worker = fleet.worker("big", "");
    let (server, browser) = UiServer::with_browser(&lab, &fleet.admin);
    let request = fleet.admin.within(&repo).detach("cargo test");
    let mut run = controlled.next_run();
    browser.open(&server.url(&format!("/requests/{request}")));
    run.instruct("print before the restart");
    browser.wait_for_text(".lines", "before the restart");

    fleet.kill_coordinator();
    browser.wait_for_text("#offline", "Not connected");
    fleet.start("");
    run.instruct("print after the restart");
    browser.wait_for_text(".lines", "before the restartafter the restart");
    run.let_pass();
    browser.wait_for("$('.byline .status.good') && !$('#offline').textContent");
}
