//! Reports from CI are read as their tools mean them, and a run can be shown in a pull request.

use serde_json::{Value, json};

use crate::fixture::{Home, Lab, Process, isolated_command};

/// Returns the names of the flaky tests.
fn flaky(toki: &Home, project: &str) -> Value {
    let listed = toki.json(&format!("tests flaky --project {project}"));
    listed.as_array().unwrap().iter().map(|test| test["name"].clone()).collect()
}

fn counts(ingested: &Value) -> [Value; 4] {
    ["cases", "passed", "failed", "flaky"].map(|field| ingested[field].clone())
}

#[test]
fn other_xml_is_passed_over_only_in_a_folder_that_has_a_report() {
    let lab = Lab::new();
    let repo = lab.repo("shop", &[("reports/other/summary.xml", "<failsafe-summary/>")]);
    let toki = lab.home("user").within(&repo);
    toki.assert_fails_with("ingest reports", "not_found");
    toki.assert_fails_with("ingest reports/other/summary.xml", "invalid_report");

    repo.write("reports/a.xml", "<testsuite><testcase name='a'/></testsuite>");
    let ingested = toki.json("ingest reports");
    assert_eq!(counts(&ingested), [1, 1, 0, 0]);
    assert!(ingested["passedOver"][0].as_str().unwrap().ends_with("summary.xml"));
    let ran = toki.run("ingest reports").succeeded();
    assert!(ran.stderr.contains("summary.xml: passed over, since <failsafe-summary>"), "{ran}");

    for cut in ["", "<?xml version='1.0'?><testsu", "<testsuite><testcase/>"] {
        repo.write("reports/cut.xml", cut);
        toki.assert_fails_with("ingest reports", "invalid_report");
    }
}

#[test]
fn cases_of_one_name_are_tries_only_on_request() {
    let lab = Lab::new();
    let report = "<testsuite name='shop'>
        <testcase name='flips'><failure/></testcase> <testcase name='broken'><failure/></testcase>
        <testcase name='flips'/> <testcase name='broken'><failure/></testcase>
    </testsuite>";
    let toki = lab.home("user").within(lab.repo("shop", &[("go.xml", report)]));
    assert_eq!(counts(&toki.json("ingest --project a go.xml")), [4, 1, 3, 0]);
    assert_eq!(flaky(&toki, "a"), json!([]));
    assert_eq!(counts(&toki.json("ingest --project b --repeats retries go.xml")), [2, 1, 1, 1]);
    assert_eq!(flaky(&toki, "b"), json!(["flips"]));
}

#[test]
fn a_huge_name_is_refused_while_the_report_is_still_being_sent() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.repo("shop", &[]));
    let report = format!("<testsuite><testcase name='{}'/></testsuite>", "x".repeat(64 << 20));
    std::fs::write(lab.path("huge.xml"), report).unwrap();
    toki.assert_fails_with("ingest ../huge.xml", "report_too_large");
}

#[test]
#[ignore = "needs nextest"]
fn a_test_that_nextest_fails_for_being_flaky_is_flaky() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn flips() { assert!(std::env::var("NEXTEST_ATTEMPT").unwrap() == "2") }"#,
    );
    let profile = "[profile.default]\nretries = 1\nflaky-result = 'fail'\njunit.path = 'junit.xml'";
    repo.write(".config/nextest.toml", profile);
    let toki = lab.home("user").within(&repo);
    let summary = toki.run("--json --project own cargo nextest run").exited(100).json();
    assert_eq!((&summary["verdict"], flaky(&toki, "own")), (&json!("failed"), json!(["flips"])));

    let mut nextest = isolated_command("cargo");
    nextest.args(["nextest", "run"]).current_dir(&repo);
    Process::start(nextest).finish().exited(100);
    assert_eq!(counts(&toki.json("ingest --project ci target/nextest")), [1, 0, 1, 0]);
    assert_eq!(flaky(&toki, "ci"), json!(["flips"]));
}

#[test]
fn markdown_has_the_outcome_and_the_failures_and_keeps_a_tests_output_as_text() {
    let lab = Lab::new();
    let repo = lab.library(r#"#[test] fn sums() { panic!("```\n# @ada") } #[test] fn adds() {}"#);
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").exited(101);
    let text = toki.run("show last --markdown").succeeded().stdout;
    let start = "### Toki: `cargo test` failed\n\n**2 tests: 1 passed, 1 failed**\n\n\
                 #### Failed: `shop sums`\n\n````text\n";
    assert!(text.starts_with(start) && text.contains("\n```\n# @ada\n````\n"), "{text}");

    repo.write("src/lib.rs", "fn broken() -> u8 {}");
    toki.run("cargo check").exited(101);
    let text = toki.run("show last --markdown").succeeded().stdout;
    assert!(text.contains("#### Compiler messages\n\n```text\nerror[E0308]: src/lib.rs"), "{text}");
}
