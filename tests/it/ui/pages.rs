//! Tests of the pages' content, and that users' text is escaped in them.

use reqwest::Method;
use serde_json::Value;

use super::{HttpResponse, MARKUP, UiServer, cases_with_markup, ingest};
use crate::fixture::{Lab, until};

#[track_caller]
fn assert_escaped(response: &HttpResponse) {
    response.assert_contains("&lt;img src=x");
    assert!(!response.text.contains("<img src=x"), "{response:?}");
}

#[test]
fn every_tab_of_a_failed_run_is_shown_and_escaped() {
    let lab = Lab::new();
    let repo = lab.library(&format!(
        "#[test] fn passing() {{ std::fs::write({MARKUP:?}, \"kept\").unwrap(); }}
         #[test] fn broken() {{ panic!(\"\\x1b[31m{{}}\", {MARKUP:?}); }}"
    ));
    let toki = lab.home("home").within(&repo);
    let mut run = toki.command("--json --artifact *img* cargo test -- --skip");
    let summary: Value = serde_json::from_slice(&run.arg(MARKUP).output().unwrap().stdout).unwrap();
    let [id, attempt] = ["request", "attempt"].map(|field| summary[field].as_str().unwrap());
    let server = UiServer::signed_in(&toki);
    let get = |rest: &str| server.get(&format!("/requests/{id}{rest}"));

    assert_escaped(server.get("/").assert_contains("1 failed").assert_contains("1 passed"));
    assert!(!server.get("/?state=cancelled").text.contains(id));
    assert_escaped(get("").assert_contains("1 failed test"));
    assert_escaped(get("/tests").assert_contains(">passing<").assert_contains(">broken<"));
    assert!(!get("/tests?outcome=failed").assert_contains(">broken<").text.contains(">passing<"));
    assert_escaped(get("/attempts").assert_contains(attempt));
    assert_escaped(get("/artifacts").assert_contains("4 B"));
    assert_escaped(get("/receipt").assert_contains(summary["source"].as_str().unwrap()));
    server.get("/workers").assert_contains("idle").assert_contains("cargo");

    let log = format!("/logs/{attempt}");
    let chunk = until("the log is there", || {
        Some(get(&format!("{log}/sheet"))).filter(|it| it.text.contains(r#""ended":true"#))
    });
    assert_escaped(chunk.assert_contains(r#"<span class=\"fg1\">&lt;img"#));
    let text = get("/log.txt").text;
    let line = text.lines().position(|line| line == MARKUP).unwrap() + 1;
    assert_eq!(get(&format!("{log}/find?text=ONERROR&after=999")).text, line.to_string());
    assert_eq!(get(&format!("{log}/find?text=[31m")).text, "null");

    assert_eq!(get("/receipt.json").text, toki.run("receipt last").stdout);
    let artifact = get("/artifacts/0");
    assert_eq!(
        (artifact.header("content-type"), &*artifact.text),
        ("application/octet-stream", "kept")
    );
    assert!(
        artifact
            .header("content-disposition")
            .starts_with("attachment; filename*=UTF-8''%3Cimg%20")
    );
    assert_eq!(get("/artifacts/1").status, 404);

    let retry = format!("/requests/{id}/retry?state=completed&attempt={attempt}");
    get("").assert_contains(&retry.replace('&', "&amp;"));
    let click = || server.send(server.call(Method::POST, &retry).header("origin", &server.origin));
    let (once, twice) = (click(), click());
    assert!(!once.header("location").contains(id));
    assert_eq!(once.header("location"), twice.header("location"));
}

#[test]
fn a_run_shows_its_warnings_what_it_left_out_and_each_diagnostics_code_and_column() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn fails() { let n = 1; panic!() }");
    repo.write("tests/later.rs", "");
    let toki = lab.home("home").within(&repo);
    let summary = toki.json("--artifact <img cargo test");
    UiServer::signed_in(&toki)
        .get(&format!("/requests/{}", summary["request"].as_str().unwrap()))
        .assert_contains("Warning: nothing matches --artifact &quot;&lt;img")
        .assert_contains("(fail-fast): <code>shop::later</code>")
        .assert_contains("<code>unused_variables</code>")
        .assert_contains("src/lib.rs:1:26");
}

#[test]
fn history_is_paged_filtered_and_escaped() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let server = UiServer::signed_in(&fleet.admin);
    server.get("/tests").assert_contains("No history yet");
    let passing: String =
        (0..120).map(|n| format!(r#"<testcase classname="s" name="t{n:03}"/>"#)).collect();
    let context = format!("--platform macos-aarch64 --branch trunk --commit {}", "a".repeat(40));
    ingest(&lab, &fleet.admin, &context, &(passing + &cases_with_markup()));

    server
        .get("/tests")
        .assert_contains("1–50 of 122")
        .assert_contains(">macos-aarch64</option>")
        .assert_contains(">trunk</option>");
    let last = server.get("/tests?project=shop&platform=&page=3");
    assert!(
        !last
            .assert_contains("101–122 of 122")
            .assert_contains(">t098<")
            .assert_contains(">t119<")
            .text
            .contains(">t097<")
    );
    server
        .get("/tests?page=4294967295")
        .assert_contains("No matching tests")
        .assert_contains("page=3");
    server.get("/tests?platform=linux-x86_64").assert_contains("No matching tests");
    assert!(!server.get("/tests?name=t11").assert_contains(">t110<").text.contains(">t109<"));
    for (list, test) in [("/failing", ">broken"), ("/flaky", ">flaky"), ("/slow", ">flaky")] {
        assert_escaped(server.get(&format!("/tests{list}")).assert_contains(test));
    }
    let query = [("suite", MARKUP.to_owned()), ("test", format!("flaky{MARKUP}"))];
    assert_escaped(
        server
            .send(server.call(Method::GET, "/test").query(&query))
            .assert_contains("<b>Flaky</b>"),
    );

    for (path, status) in [("/tests?page=0", 400), ("/?state=odd", 400), ("/test?test=x", 404)] {
        assert_eq!(server.get(path).status, status, "{path}");
    }
    assert_escaped(&server.send(server.call(Method::GET, "/tests").query(&[("platform", MARKUP)])));
}
