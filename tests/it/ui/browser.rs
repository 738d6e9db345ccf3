//! The pages as a person uses them, by keyboard alone.

use super::{
    HOSTILE, Site,
    chromium::{Chromium, ENTER},
    hostile_cases, ingest,
};
use crate::fixture::Lab;

/// Whether the log's view shows the line that reads so.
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
    let (repo, witness) = lab.witnessed();
    let toki = lab.home("home").within(&repo);
    let (site, browser) = (Site::start(&toki, ""), Chromium::start(&lab));
    browser.open(&site.link);
    browser.sees("$('.empty')");

    let request = toki.detach("cargo test");
    let mut visit = witness.visit();
    browser.sees("$('.status.active')");
    browser.types("j");
    let waiting = toki.detach("cargo check");
    browser.sees("$('.status.waiting')");
    // The row has kept the focus, though it was replaced.
    browser.types(ENTER);
    browser.sees(&format!("location.pathname === '/requests/{request}'"));

    visit.order("print ").order(&format!("print \x1b[1;32mgreen\x1b[0m {HOSTILE}"));
    browser.sees(&in_view(&format!("green {HOSTILE}")));
    browser.sees("$('.lines .fg2.bold').textContent === 'green' && !$('main img')");
    visit.order("count 200000");
    browser.sees(&in_view("000199999"));

    browser.types(&format!("/000123456{ENTER}"));
    browser.sees(&in_view("000123456"));
    assert_eq!(browser.evaluate("$('.marked').textContent"), "000123456");
    for (direction, reached) in [("-", "000121000"), ("+", "000125000")] {
        browser.sees(&format!("($('.lines').scrollTop {direction}= 2000, $('.lines').textContent.includes('{reached}'))"));
        let is_unbroken = "$$('.lines > div > div').every((row, at, all) => +row.textContent === +all[0].textContent + at)";
        assert_eq!(browser.evaluate(is_unbroken), true);
        browser.sees("$$('.lines > div > div').length <= 1000");
    }

    browser.open(&format!("{}/requests/{waiting}", site.origin));
    browser.sees("$('.byline').textContent.includes('number 1 in the queue')");
    browser.evaluate("$('.heading button').focus()");
    browser.types(ENTER);
    browser.agrees();
    browser.sees("document.title.startsWith('cancelled')");

    browser.open(&format!("{}/requests/{request}#L100000", site.origin));
    browser.sees("$('.marked a')?.dataset.line === '100000'");
    browser.types("g");
    browser.sees("$('[data-line=\"1\"]')");
    browser.types("G");
    browser.sees(&in_view("000199999"));
    visit.order("fail");
    browser.sees("$('.failure pre')?.textContent.includes('told to fail') && $('.status.bad')");
    browser.sees("$('.lines').textContent.includes('test result: FAILED')");
    browser.assert_no_complaints();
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
            &hostile_cases(),
        );
    }
    let (site, browser) = (Site::start(&fleet.admin, ""), Chromium::start(&lab));
    browser.open(&site.link);
    browser.types("t");
    browser.sees("document.readyState === 'complete' && $$('[data-row]').length === 2");
    browser.types(&format!("/moody{ENTER}"));
    browser.sees("document.readyState === 'complete' && $$('[data-row]').length === 1");
    browser.types(&format!("j{ENTER}"));
    browser.sees("document.readyState === 'complete' && $$('.grid .cell.flaked').length === 3");
    assert_eq!(browser.evaluate("$('h1').textContent"), format!("moody{HOSTILE}"));
    assert_eq!(browser.evaluate("$$('.plot circle.passed').length"), 3);

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let first = background();
    browser.evaluate("$('#theme').focus()");
    browser.types(ENTER);
    let second = background();
    browser.open(&format!("{}/workers", site.origin));
    assert!(first != second && background() == second, "{first} {second}");
    browser.assert_no_complaints();

    drop(site);
    browser.sees("$('#offline').textContent.includes('Not connected')");
}
