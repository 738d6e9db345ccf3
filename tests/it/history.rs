//! Tests test history, from Toki's own runs, from CI's reports and from `toki stress`.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::fixture::{Home, Lab, Process, Repo, column};

/// A JUnit report with a pass, a pass on a retry, and a skipped test.
const PASSING: &str = r#"<testsuites><testsuite name="shop">
  <testcase classname="shop" name="steady" time="0.25"/>
  <testcase classname="shop" name="flips" time="0,5"><flakyFailure time="0.1"/></testcase>
  <testcase classname="shop" name="later"><skipped/></testcase>
</testsuite></testsuites>"#;

/// A JUnit report with one failure.
const FAILING: &str =
    r#"<testsuite><testcase classname="shop" name="steady"><failure/></testcase></testsuite>"#;

/// Creates a library whose test `flips` fails in every third run, starting with the second.
fn flaky_library(lab: &Lab) -> Repo {
    lab.library(&format!(
        "#[test] fn steady() {{}}
         #[test] fn flips() {{
             let runs = std::fs::read({0:?}).unwrap_or_default().len();
             std::fs::write({0:?}, vec![0; runs + 1]).unwrap();
             assert!(runs % 3 != 1);
         }}",
        lab.path("runs")
    ))
}

/// Writes a report outside the checkout, and returns its path.
fn report(lab: &Lab, name: &str, xml: &str) -> String {
    let path = lab.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, xml).unwrap();
    path.display().to_string()
}

/// Runs a command that must succeed, and returns its stdout.
fn text(toki: &Home, line: &str) -> String {
    toki.run(line).succeeded().stdout
}

#[test]
fn a_flaky_test_is_detected_and_reported_and_its_run_still_fails() {
    let lab = Lab::new();
    let repo = flaky_library(&lab);
    repo.git("checkout -q -b topic");
    let toki = lab.home("user").within(&repo);
    let passed = toki.json("cargo test");
    let failed = toki.run("cargo test").exited(101);
    assert!(
        failed
            .stderr
            .contains("shop flips is flaky: failed 1 of 2 tries, on code where it also passed"),
        "{failed}"
    );
    let failed = toki.json("show last");
    assert_eq!(
        (&failed["verdict"], &failed["failures"][0]["flaky"]["tries"]),
        (&json!("failed"), &json!(2))
    );

    let flaky = toki.json("tests flaky --branch topic");
    assert_eq!(column(&flaky, "name"), json!(["flips"]));
    assert_eq!(flaky[0]["passedIn"]["request"], passed["request"]);
    assert_eq!(flaky[0]["failedIn"]["request"], failed["request"]);
    assert!(text(&toki, "tests flaky").contains(failed["request"].as_str().unwrap()));
    assert_eq!(toki.json("tests flaky --branch other"), json!([]));
    assert_eq!(toki.json("tests list --until 2020-01-01"), json!([]));
    assert_eq!(
        column(&toki.json("tests list --since 1h"), "recent"),
        json!([["passed", "failed"], ["passed", "passed"]])
    );
}

#[test]
fn a_failure_is_traced_to_its_first_source_and_a_fix_is_not_flaky() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn sums() {}");
    let toki = lab.home("user").within(&repo);
    let good = toki.json("cargo test")["source"].clone();
    repo.write("src/lib.rs", "#[test] fn sums() { panic!() }");
    let commit = repo.commit();
    let bad = toki.json("cargo test");
    assert_eq!(bad["failures"][0].get("alreadyFailing"), None);

    repo.write("notes.md", "unrelated");
    let again = toki.run("cargo test").exited(101);
    assert!(again.stderr.contains(&format!("was already failing, since {commit:.10}")), "{again}");
    let failing = toki.json("tests failing");
    assert_eq!(
        (&failing[0]["lastGood"]["source"], &failing[0]["firstBad"]["source"]),
        (&good, &bad["source"])
    );
    assert!(text(&toki, "tests failing").contains(".FF "));

    repo.write("src/lib.rs", "#[test] fn sums() { /* fixed */ }");
    toki.run("cargo test").succeeded();
    assert_eq!([toki.json("tests failing"), toki.json("tests flaky")], [json!([]), json!([])]);
}

#[test]
fn a_report_keeps_both_tries_of_a_retry_and_ingesting_it_again_changes_nothing() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.repo("shop", &[]));
    let green = report(&lab, "green.xml", PASSING);
    let first = toki.json(&format!("ingest {green}"));
    let counts =
        ["cases", "passed", "failed", "skipped", "flaky"].map(|field| first[field].clone());
    assert_eq!(counts, [3, 2, 0, 1, 1]);
    let history = toki.json("tests history flips");
    assert_eq!(column(&history, "outcome"), json!(["passed", "failed"]));
    assert_eq!(column(&history, "durationUs"), json!([500_000, 100_000]));
    assert_eq!(
        (&history[0]["ingested"], &history[0]["source"]),
        (&json!(true), &toki.json("source")["source"])
    );

    let mut piped = toki.command("ingest -");
    piped.stdin(Stdio::from(fs::File::open(&green).unwrap()));
    let again = Process::start(piped).finish().succeeded();
    assert!(again.stderr.contains("already ingested"), "{again}");
    assert!(again.stderr.contains("without --platform and --configuration"), "{again}");
    assert_eq!(toki.json("tests history flips"), history);
    assert_eq!(column(&toki.json("tests slow"), "name"), json!(["flips", "steady"]));
    assert_eq!([toki.json("list"), toki.json("outbox pending")], [json!([]), json!([])]);
}

#[test]
fn a_refused_report_stores_nothing_and_other_reports_are_still_ingested() {
    let lab = Lab::new();
    let fleet = lab.fleet("--max-report 2KB");
    let toki = &fleet.admin;
    let cut = report(&lab, "reports/a-cut.xml", PASSING.strip_suffix("</testsuites>").unwrap());
    report(&lab, "reports/b-large.xml", &PASSING.repeat(20_000));
    report(&lab, "reports/deep/red.xml", FAILING);
    report(&lab, "reports/notes.txt", "no report");

    let ran = toki.run("--json ingest --project shop reports absent.xml").exited(125).json();
    let codes: Value =
        ran["files"].as_array().unwrap().iter().map(|it| it["error"]["code"].clone()).collect();
    assert_eq!(codes, json!(["invalid_report", "report_too_large", null, "io_error"]));
    assert_eq!(column(&toki.json("tests list --project shop"), "recent"), json!([["failed"]]));
    let problem = toki.assert_fails_with(&format!("ingest --project shop {cut}"), "invalid_report");
    assert_eq!(
        problem["message"],
        format!("{cut}: line 5: the file ends in the middle of the report")
    );
    toki.assert_fails_with("tests history flips --project shop", "not_found");
    toki.assert_fails_with("tests list", "not_a_repository");
    toki.assert_fails_with("ingest --project shop --commit main reports", "invalid_commit");
}

#[test]
fn a_ci_runner_ingests_with_a_token_until_it_is_revoked() {
    let lab = Lab::new();
    let (fleet, repo) = (lab.fleet(""), lab.repo("shop", &[]));
    let admin = fleet.admin.within(&repo);
    // The job checks out a different commit from the one that CI names.
    let commit = repo.git("rev-parse HEAD");
    repo.write("later.txt", "");
    repo.commit();
    let source = admin.json("source")["source"].clone();
    let token = text(&admin, "token --role ingest --name ci");
    let runner = |attempt: &str| {
        let variables = [
            ("TOKI_TOKEN", token.trim()),
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_SHA", &commit),
            ("GITHUB_REF_NAME", "trunk"),
            ("GITHUB_RUN_ID", "7"),
            ("GITHUB_RUN_ATTEMPT", attempt),
            ("RUNNER_OS", "Windows"),
            ("RUNNER_ARCH", "X64"),
        ];
        variables
            .iter()
            .fold(lab.home(attempt).within(&repo), |home, (name, value)| home.with(name, value))
    };
    for (attempt, xml) in [("1", FAILING), ("2", PASSING)] {
        repo.write("junit.xml", xml);
        runner(attempt).run("ingest --configuration stable junit.xml").succeeded();
    }
    let flake = &admin.json("tests flaky steady --platform windows-x86_64 --branch trunk")[0];
    assert_eq!([&flake["failedIn"]["runId"], &flake["passedIn"]["runId"]], ["7/1", "7/2"]);
    assert_eq!(flake["failedIn"]["source"], source);

    let without_token = runner("4").with("TOKI_TOKEN", "").run("ingest junit.xml");
    assert!(without_token.stderr.contains("stay on this CI runner"), "{without_token}");
    runner("3").assert_fails_with("tests flaky", "forbidden");
    admin.assert_fails_with("token --role admin --name root", "wrong_role");
    let damaged = runner("3")
        .with("TOKI_TOKEN", &token[..60])
        .assert_fails_with("ingest junit.xml", "invalid_configuration");
    assert!(!damaged.to_string().contains(&token[..60]));
    admin.run("revoke ci").succeeded();
    runner("3").assert_fails_with("ingest junit.xml", "credential_revoked");
}

#[test]
fn stress_repeats_one_snapshot_and_counts_each_tests_failures() {
    let lab = Lab::new();
    let toki = lab.home("user").within(flaky_library(&lab));
    let stressed = toki.run("--json stress --runs 6 cargo test").exited(101).json();
    assert_eq!([&stressed["runs"], &stressed["passedRuns"]], [6, 4]);
    assert_eq!(column(&stressed["tests"], "name"), json!(["flips", "steady"]));
    assert_eq!(column(&column(&stressed["tests"], "rate"), "failures"), json!([2, 0]));
    assert_eq!(stressed["tests"][0]["firstFailedIn"], stressed["requests"][1]);
    assert_eq!(toki.json("tests flaky")[0]["rate"], stressed["tests"][0]["rate"]);

    let until = toki.run("stress --runs 50 --until-failure cargo test").exited(101);
    assert!(until.stdout.ends_with("1 of 2 runs passed\n"), "{until}");
    toki.run("stress --runs 2 cargo test steady").succeeded();
    assert_eq!(toki.run("--json stress cargo test absent").exited(4).json()["runs"], 1);
    toki.run("stress cargo check").exited(4);
    toki.assert_fails_with("stress --detach cargo test", "usage");
}

#[test]
#[ignore = "needs nextest"]
fn a_nextest_report_uses_the_same_test_ids_as_tokis_runs() {
    let lab = Lab::new();
    let repo = lab.library("mod cart { #[test] fn sums() {} }");
    repo.write("tests/api.rs", "#[test] fn answers() {}");
    repo.write(".config/nextest.toml", "[profile.default.junit]\npath = \"junit.xml\"\n");
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").succeeded();
    let mut nextest = crate::fixture::isolated_command("cargo");
    nextest.args(["nextest", "run"]).current_dir(&repo);
    Process::start(nextest).finish().succeeded();
    toki.run("ingest target/nextest").succeeded();
    let listed = toki.json("tests list");
    assert_eq!(column(&listed, "suite"), json!(["shop", "shop::api"]));
    assert_eq!(column(&listed, "recent"), json!([["passed", "passed"], ["passed", "passed"]]));
}
