//! Tests of what is in sight on the pages, in a real browser.

use serde_json::json;

use super::{UiServer, cases_with_markup, chromium::ENTER, ingest};
use crate::fixture::Lab;

/// Statements that print sixteen lines and then panic.
const NOISY_PANIC: &str = r#"for n in 0..16 { eprintln!("noise {n}") } panic!("no schema")"#;

#[test]
#[ignore = "needs Chromium"]
fn a_failed_test_or_build_script_leads_with_its_panic() {
    let lab = Lab::new();
    let repo =
        lab.library(&format!("#[test] fn Broken() {{ {NOISY_PANIC} }} #[test] fn fine() {{}}"));
    let toki = lab.home("home").within(&repo);
    let (server, browser) = UiServer::with_browser(&lab, &toki);
    let open = |summary: &serde_json::Value, tab: &str| {
        browser
            .open(&server.url(&format!("/requests/{}{tab}", summary["request"].as_str().unwrap())));
    };
    let assert_leads_with_panic = |selector: &str| {
        let shown = browser.evaluate(&format!("$('{selector} pre').textContent"));
        let shown = shown.as_str().unwrap();
        assert!(shown.starts_with("thread '") && shown.contains("\nno schema\n"), "{shown}");
        browser.wait_for_text(&format!("{selector} .earlier:not([open])"), "noise 0\nnoise 1\n");
    };

    let failed = toki.json("cargo test");
    open(&failed, "");
    assert_leads_with_panic(".failure");
    open(&failed, "/tests");
    browser.type_keys(&format!("/bROKEN{ENTER}"));
    browser.wait_for("document.readyState === 'complete' && $$('[data-row]').length === 1");
    assert_leads_with_panic(".output");

    repo.write("build.rs", format!("fn main() {{ {NOISY_PANIC} }}"));
    let unbuilt = toki.json("cargo build");
    open(&unbuilt, "");
    assert_leads_with_panic(".diagnostics");
    let assert_no_escape = |text: &str| {
        assert!(text.contains("custom build command") && !text.contains(r"\n"), "{text}");
    };
    let page_text = || browser.evaluate("$('main').textContent").as_str().unwrap().to_owned();
    assert_no_escape(&page_text());
    browser.open(&server.url("/"));
    assert_no_escape(&page_text());
    assert_no_escape(unbuilt["diagnostics"][0]["message"].as_str().unwrap());
    assert_no_escape(&toki.run("failures last").stdout);
}

#[test]
#[ignore = "needs Chromium"]
fn no_page_needs_scrolling_sideways_at_any_width() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("home").within(&repo).with("TOKI_WORKERS", "1");
    repo.git("checkout -b a/branch/whose/name/is/much/longer/than/a/phone/is/wide");
    let request = toki.detach("--artifact *.txt cargo test");
    controlled.next_run().instruct("write a-report-with-a-long-name.txt").instruct("fail");
    toki.run(&format!("wait {request}")).exited(101);
    toki.detach("cargo test");
    let _run = controlled.next_run();
    toki.detach("cargo check");
    for run in 0..3 {
        ingest(&lab, &toki, &format!("--run-id {run}"), &cases_with_markup());
    }
    let (server, browser) = UiServer::with_browser(&lab, &toki);

    let tabs = ["", "/tests", "/attempts", "/artifacts", "/receipt"];
    let lists = ["/tests", "/tests/failing", "/tests/flaky", "/tests/slow"];
    let mut paths = Vec::from(lists.map(|list| format!("{list}?project=shop")));
    paths.extend(["/", "/workers", "/tests"].map(str::to_owned));
    paths.extend(tabs.map(|tab| format!("/requests/{request}{tab}")));
    browser.open(&server.url("/tests/flaky?project=shop"));
    paths.push(browser.evaluate("$('[data-row]').getAttribute('href')").as_str().unwrap().into());
    let out_of_sight = "$$('body :is(td, dd, a, h1, .tile)')
        .filter((it) => it.getBoundingClientRect().right > document.documentElement.clientWidth)
        .concat($$('html, .scroll, .tabs, .card').filter((it) => it.scrollWidth > it.clientWidth))
        .map((it) => it.outerHTML.slice(0, 200))";
    for path in &paths {
        browser.open(&server.url(path));
        for width in [390, 800, 1200] {
            browser.set_width(width);
            assert_eq!(browser.evaluate(out_of_sight), json!([]), "{path} at {width} px");
        }
    }

    browser.set_width(390);
    browser.open(&server.url(&format!("/requests/{request}/artifacts")));
    assert_eq!(browser.evaluate("$('td .button').innerText"), "Download");
    let fetched = "fetch($('td .button').href).then((it) => it.text())";
    assert_eq!(browser.evaluate(fetched), "written by the run\n");
}
