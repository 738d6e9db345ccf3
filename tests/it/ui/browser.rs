//! Tests of the pages in a real browser, operated by keyboard alone.

use super::{MARKUP, UiServer, cases_with_markup, chromium::ENTER, ingest};
use crate::fixture::Lab;

/// Returns a JavaScript condition: the log line that equals `text` is scrolled into view.
fn in_view(text: &str) -> String {
    format!(
        "$$('.lines > div > div').filter((row) => row.textContent === {text:?}).some((row) =>
             Math.abs(row.offsetTop - $('.lines').scrollTop - $('.lines').clientHeight / 2) < $('.lines').clientHeight / 2)"
    )
}

#[test]
#[ignore = "needs Chromium"]
fn a_run_is_followed_live_through_a_long_log_to_its_failure() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo).with("TOKI_WORKERS", "1");
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    browser.wait_for("$('.empty')");

    let request = toki.detach("cargo test");
    let mut controlled_run = controlled.next_run();
    browser.wait_for("$('.status.active')");
    browser.type_keys("j");
    let waiting = toki.detach("cargo check");
    browser.wait_for("$('.status.waiting')");
    // The row has kept the focus, though the page has changed.
    browser.type_keys(ENTER);
    browser.wait_for(&format!("location.pathname === '/requests/{request}'"));

    controlled_run.instruct("print ").instruct(&format!("print \x1b[1;32mgreen\x1b[0m {MARKUP}"));
    browser.wait_for(&in_view(&format!("green {MARKUP}")));
    browser.wait_for("$('.lines .fg2.bold').textContent === 'green' && !$('main img')");
    controlled_run.instruct("count 200000");
    browser.wait_for(&in_view("000199999"));

    browser.type_keys(&format!("/000123456{ENTER}"));
    browser.wait_for(&in_view("000123456"));
    assert_eq!(browser.evaluate("$('.marked').textContent"), "000123456");
    for (direction, reached) in [("-", "000121000"), ("+", "000125000")] {
        browser.wait_for(&format!("($('.lines').scrollTop {direction}= 2000, $('.lines').textContent.includes('{reached}'))"));
        let is_unbroken = "$$('.lines > div > div').every((row, at, all) => +row.textContent === +all[0].textContent + at)";
        assert_eq!(browser.evaluate(is_unbroken), true);
        browser.wait_for("$$('.lines > div > div').length <= 1000");
    }

    browser.open(&format!("{}/requests/{waiting}", server.origin));
    browser.wait_for("$('.byline').textContent.includes('number 1 in the queue')");
    browser.evaluate("$('.heading button').focus()");
    browser.type_keys(ENTER);
    browser.accept_dialogue();
    browser.wait_for("document.title.startsWith('cancelled')");

    browser.open(&format!("{}/requests/{request}#L100000", server.origin));
    browser.wait_for("$('.marked a')?.dataset.line === '100000'");
    browser.type_keys("g");
    browser.wait_for("$('[data-line=\"1\"]')");
    browser.type_keys("G");
    browser.wait_for(&in_view("000199999"));
    controlled_run.instruct("fail");
    browser.wait_for("$('.failure pre')?.textContent.includes('told to fail') && $('.status.bad')");
    browser.wait_for("$('.lines').textContent.includes('test result: FAILED')");
    browser.assert_no_console_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn history_is_searched_and_drawn_in_either_theme() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    for run in 0..3 {
        ingest(
            &lab,
            &fleet.admin,
            &format!("--platform linux-x86_64 --run-id {run}"),
            &cases_with_markup(),
        );
    }
    let (server, browser) = UiServer::with_browser(&lab, &fleet.admin);
    browser.type_keys("t");
    browser.wait_for("document.readyState === 'complete' && $$('[data-row]').length === 2");
    browser.type_keys(&format!("/FLAKY{ENTER}"));
    browser.wait_for("document.readyState === 'complete' && $$('[data-row]').length === 1");
    browser.type_keys(&format!("j{ENTER}"));
    browser.wait_for("document.readyState === 'complete' && $$('.grid .cell.flaked').length === 3");
    assert_eq!(browser.evaluate("$('h1').textContent"), format!("flaky{MARKUP}"));
    assert_eq!(browser.evaluate("$$('.plot circle.passed').length"), 3);

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let first = background();
    browser.evaluate("$('#theme').focus()");
    browser.type_keys(ENTER);
    let second = background();
    browser.open(&format!("{}/workers", server.origin));
    assert!(first != second && background() == second, "{first} {second}");
    browser.assert_no_console_errors();

    // This kills `toki ui`.
    drop(server);
    browser.wait_for("$('#offline').textContent.includes('Not connected')");
}
