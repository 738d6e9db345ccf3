//! Tests of how the pages show triage, quarantine and marks, in a real browser.

use super::{MARKUP, UiServer};
use crate::fixture::Lab;

const FAILING: &str = "#[test] fn known() { panic!() }";

#[test]
#[ignore = "needs Chromium"]
fn an_open_page_shows_the_result_of_a_triage() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn known() {}");
    let base = repo.commit();
    repo.write("src/lib.rs", FAILING);
    let toki = lab.home("home").within(&repo);
    let failed = toki.json("cargo test");
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    browser.open(&server.url(&format!("/requests/{}", failed["request"].as_str().unwrap())));
    assert_eq!(browser.evaluate("$$('#triage').length"), 0);

    toki.run("triage").succeeded();
    for text in ["this change", "8 of 8", &format!("the base is {base:.10}")] {
        browser.wait_for_text("#triage", text);
    }
    for width in [390, 800, 1200] {
        browser.set_width(width);
        let fits = "$$('html, #triage .scroll').every((it) => it.scrollWidth <= it.clientWidth)";
        assert_eq!(browser.evaluate(fits), true, "at {width} px");
    }
    browser.click("#triage td:last-child a");
    browser.wait_for_text(".byline", "a probe of triage or bisect");
    browser.assert_no_console_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn a_quarantine_is_shown_and_an_excused_run_is_not_green() {
    let lab = Lab::new();
    let repo = lab.library(FAILING);
    let entries = format!(
        "[[quarantine]]\nsuite = 'shop'\nname = 'known'\nreason = '''{MARKUP}'''\n\
         [[quarantine]]\nsuite = 'shop'\nname = 'old'\nuntil = 2020-01-31\n"
    );
    repo.write("toki.toml", entries);
    let toki = lab.home("home").within(&repo);
    let excused = toki.json("--allow-quarantined cargo test");
    let (server, browser) = UiServer::with_browser(&lab, &toki);

    browser.open(&server.url(&format!("/requests/{}", excused["request"].as_str().unwrap())));
    browser.wait_for_text(".byline .status.doubtful", "failed (quarantined)");
    browser.wait_for_text(".failure summary", &format!("quarantined {MARKUP}"));
    browser.wait_for_text(".notice", "the quarantine of shop old expired on 2020-01-31");

    browser.open(&server.url("/tests/quarantined"));
    browser.wait_for_text("tbody tr:last-child", "quarantine expired on 2020-01-31");
    browser.click("[data-row]");
    browser.wait_for(&format!("$$('.notice').some((it) => it.textContent.includes({MARKUP:?}))"));
    browser.assert_no_console_errors();
}

#[test]
fn a_test_of_a_deleted_branch_is_not_listed_as_failing() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.commit();
    repo.git("checkout -q -b topic");
    repo.write("src/lib.rs", FAILING);
    repo.commit();
    let toki = lab.home("home").within(&repo);
    toki.run("cargo test").exited(101);
    repo.git("checkout -q -");
    let server = UiServer::signed_in(&toki);
    server.get("/tests/failing").assert_contains(">known<");
    repo.git("branch -D topic");
    server.get("/tests/failing").assert_contains("No matching tests");
}
