//! What the pages say, and that users' text stays text in them.

use reqwest::Method;
use serde_json::Value;

use super::{HOSTILE, Reply, Site, hostile_cases, ingest};
use crate::fixture::{Lab, until};

#[track_caller]
fn assert_escaped(reply: &Reply) {
    reply.says("&lt;img src=x");
    assert!(!reply.text.contains("<img src=x"), "{reply:?}");
}

#[test]
fn a_failed_run_is_shown_whole_and_as_text() {
    let lab = Lab::new();
    let repo = lab.library(&format!(
        "#[test] fn sound() {{ std::fs::write({HOSTILE:?}, \"kept\").unwrap(); }}
         #[test] fn broken() {{ panic!(\"\\x1b[31m{{}}\", {HOSTILE:?}); }}"
    ));
    let toki = lab.home("home").within(&repo);
    let mut run = toki.command("--json --artifact *img* cargo test -- --skip");
    let summary: Value =
        serde_json::from_slice(&run.arg(HOSTILE).output().unwrap().stdout).unwrap();
    let [id, attempt] = ["request", "attempt"].map(|field| summary[field].as_str().unwrap());
    let site = Site::entered(&toki);
    let get = |rest: &str| site.get(&format!("/requests/{id}{rest}"));

    assert_escaped(site.get("/").says("1 failed").says("1 passed"));
    assert!(!site.get("/?state=cancelled").text.contains(id));
    assert_escaped(get("").says("1 failed test"));
    assert_escaped(get("/tests").says(">sound<").says(">broken<"));
    assert!(!get("/tests?outcome=failed").says(">broken<").text.contains(">sound<"));
    assert_escaped(get("/attempts").says(attempt));
    assert_escaped(get("/artifacts").says("4 B"));
    assert_escaped(get("/receipt").says(summary["source"].as_str().unwrap()));
    site.get("/workers").says("idle").says("cargo");

    let log = format!("/logs/{attempt}");
    let sheet = until("the log is there", || {
        Some(get(&format!("{log}/sheet"))).filter(|it| it.text.contains(r#""ended":true"#))
    });
    assert_escaped(sheet.says(r#"<span class=\"fg1\">&lt;img"#));
    let text = get("/log.txt").text;
    let line = text.lines().position(|line| line == HOSTILE).unwrap() + 1;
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
    get("").says(&retry.replace('&', "&amp;"));
    let click = || site.send(site.call(Method::POST, &retry).header("origin", &site.origin));
    let (once, twice) = (click(), click());
    assert!(!once.header("location").contains(id));
    assert_eq!(once.header("location"), twice.header("location"));
}

#[test]
fn history_is_paged_filtered_and_shown_as_text() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let site = Site::entered(&fleet.admin);
    site.get("/tests").says("No history yet");
    let sound: String =
        (0..120).map(|n| format!(r#"<testcase classname="s" name="t{n:03}"/>"#)).collect();
    let context = format!("--platform macos-aarch64 --branch trunk --commit {}", "a".repeat(40));
    ingest(&lab, &fleet.admin, &context, &(sound + &hostile_cases()));

    site.get("/tests").says("1–50 of 122").says(">macos-aarch64</option>").says(">trunk</option>");
    let last = site.get("/tests?project=shop&platform=&page=3");
    assert!(!last.says("101–122 of 122").says(">t098<").says(">t119<").text.contains(">t097<"));
    site.get("/tests?page=4294967295").says("None here").says("page=3");
    site.get("/tests?platform=linux-x86_64").says("None here");
    assert!(!site.get("/tests?name=t11").says(">t110<").text.contains(">t109<"));
    for (list, test) in [("/failing", ">broken"), ("/flaky", ">moody"), ("/slow", ">moody")] {
        assert_escaped(site.get(&format!("/tests{list}")).says(test));
    }
    let query = [("suite", HOSTILE.to_owned()), ("test", format!("moody{HOSTILE}"))];
    assert_escaped(site.send(site.call(Method::GET, "/test").query(&query)).says("<b>Flaky</b>"));

    for (path, status) in [("/tests?page=0", 400), ("/?state=odd", 400), ("/test?test=x", 404)] {
        assert_eq!(site.get(path).status, status, "{path}");
    }
    assert_escaped(&site.send(site.call(Method::GET, "/tests").query(&[("platform", HOSTILE)])));
}
