//! `toki verify FILE -- COMMAND` accepts only the receipt of that command in that folder.

use std::fs;

use serde_json::json;

use crate::fixture::{Home, Lab};

const TESTS: &str = "#[test] fn one() {}\n#[test] fn two() {}";

/// Runs `line`, and returns the start of a command that verifies its receipt.
fn verify_run(lab: &Lab, toki: &Home, line: &str) -> String {
    toki.run(line).succeeded();
    let file = lab.path("receipt.json");
    fs::write(&file, toki.run("receipt last").stdout).unwrap();
    format!("verify {}", file.display())
}

#[test]
fn the_receipt_of_a_filtered_run_or_of_another_folder_is_refused() {
    let lab = Lab::new();
    let repo = lab.library(TESTS);
    let toki = lab.home("user").within(&repo);
    let verify = verify_run(&lab, &toki, "cargo test one");
    toki.run(&verify).succeeded();
    let verified = toki.json(&format!("{verify} -- cargo test one"));
    assert_eq!(verified["command"]["args"], json!(["test", "one"]), "{verified}");
    let refused = toki.run(&format!("{verify} -- cargo test")).exited(1).stderr;
    for part in ["(command_mismatch)", "receipt   `cargo test one` in", "required  `cargo test` in"]
    {
        assert!(refused.contains(part), "{refused}");
    }
    toki.assert_fails_with(&format!("{verify} -- npm test"), "command_mismatch");
    toki.assert_fails_with(&format!("{verify} --"), "usage");

    let inside = toki.within(repo.0.join("src"));
    let verify = verify_run(&lab, &inside, "cargo test -- --nocapture");
    let line = format!("{verify} -- cargo test -- --nocapture");
    inside.run(&line).succeeded();
    let problem = toki.assert_fails_with(&line, "command_mismatch");
    assert!(problem["message"].as_str().unwrap().contains("--nocapture` in src\n"), "{problem}");
}

#[test]
fn a_verified_receipt_says_which_suites_were_judged_by_their_output() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library(TESTS));
    let verify = verify_run(&lab, &toki, "--plain-suites shop cargo test");
    assert_eq!(toki.json(&verify)["judgedBy"], json!({ "shop": "output" }));
    let printed = toki.run(&verify).succeeded().stdout;
    assert!(printed.ends_with("shop was judged by the results that it printed\n"), "{printed}");
}

#[test]
fn an_alias_stands_for_what_it_meant_on_the_worker() {
    let lab = Lab::new();
    let repo = lab.library(TESTS);
    let toki = lab.home("user").within(&repo);
    let accepts = |toki: &Home, verify: &str, command: &str| {
        let document = toki.json(&format!("{verify} -- {command}"));
        assert!(document["verified"] == true || document["error"]["code"] == "command_mismatch");
        document["verified"] == true
    };

    let verify = verify_run(&lab, &toki, "cargo t");
    assert!(accepts(&toki, &verify, "cargo test") && accepts(&toki, &verify, "cargo t"));
    let redefined = toki.with("CARGO_ALIAS_T", "test --all-features");
    assert!(!accepts(&redefined, &verify, "cargo t"));
    assert!(!accepts(&redefined, &verify, "cargo test --all-features"));

    repo.write(".cargo/config.toml", "alias.t = 'test one'\nalias.quick = 'test one'");
    let verify = verify_run(&lab, &toki, "cargo t");
    for command in ["cargo t", "cargo quick", "cargo test one"] {
        assert!(accepts(&toki, &verify, command), "{command}");
    }
    assert!(!accepts(&toki, &verify, "cargo test"));
}
