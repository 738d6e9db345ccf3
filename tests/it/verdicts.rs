//! Verdicts reach the exit status and the summary, and a run that proves nothing is never a pass.

use serde_json::json;

use crate::fixture::Lab;

#[test]
fn a_run_in_which_nothing_ran_exits_4_unless_that_is_allowed() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library("#[test] fn passes() {}"));
    assert!(toki.run("cargo test no_such").exited(4).stderr.contains("toki: no-tests"));
    let allowed = toki.detach("--allow-no-tests cargo test no_such");
    assert_eq!(
        toki.run(&format!("wait {allowed} --json")).succeeded().json()["verdict"],
        "no-tests"
    );
    assert_eq!(toki.run("--json cargo test --no-run").succeeded().json()["verdict"], json!(null));
}

#[test]
fn a_test_that_exits_early_is_reported_missing_whatever_it_printed() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let client = toki.spawn("--allow-no-tests cargo test");
    controlled
        .next_run()
        .instruct("print test visits ... ok")
        .instruct("print test result: ok. 1 passed")
        .instruct("quit");
    let ran = client.finish().exited(4);
    assert!(
        ran.stderr.contains("never reported: shop visits")
            && ran.stderr.contains("toki: incomplete"),
        "{ran}"
    );
    assert_eq!(toki.json("show last")["tests"]["missing"], 1);
}

#[test]
fn a_manifests_tests_must_all_run() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}\n#[test] #[ignore] fn slow() {}");
    repo.write("must.json", json!({ "tests": [{ "suite": "shop", "name": "slow" }] }).to_string());
    let toki = lab.home("user").within(&repo);
    assert_eq!(
        toki.run("--json --select must.json cargo test").exited(4).json()["verdict"],
        "incomplete"
    );
    toki.run("--select must.json cargo test -- --include-ignored").succeeded();
}

#[test]
fn failures_and_diagnostics_reach_the_summary_as_text() {
    let lab = Lab::new();
    let repo = lab.library(r#"#[test] fn adds_tax() { panic!("<b>\x1b[2Jwrong</b>") }"#);
    let toki = lab.home("user").within(&repo);
    let failure = &toki.run("--json cargo test").exited(101).json()["failures"][0];
    assert_eq!([&failure["suite"], &failure["name"]], ["shop", "adds_tax"]);
    let (shown, junit) = (toki.run("show last").stdout, toki.run("show last --junit").stdout);
    assert!(shown.contains("wrong") && !shown.contains('\x1b'), "{shown}");
    assert!(junit.contains(r#"name="adds_tax""#) && junit.contains("wrong&lt;/b&gt;"), "{junit}");

    repo.write("src/lib.rs", "\n\nfn broken() -> u8 { \"\" }");
    let summary = toki.json("cargo test");
    assert_eq!(summary["verdict"], "failed");
    assert_eq!(
        (&summary["diagnostics"][0]["file"], &summary["diagnostics"][0]["line"]),
        (&json!("src/lib.rs"), &json!(3))
    );
}
