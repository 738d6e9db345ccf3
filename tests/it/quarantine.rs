//! Tests `[[quarantine]]` and `--allow-quarantined`.

use serde_json::json;

use crate::fixture::{Home, Lab, Repo};

const SOURCE: &str = "#[test] fn known() { panic!() } #[test] fn sound() {}";
const ALLOWED: &str = "--allow-quarantined cargo test";

fn entry(suite: &str, name: &str, until: &str) -> String {
    format!(
        "[[quarantine]]\nsuite = '{suite}'\nname = '{name}'\nreason = 'a race'\nuntil = {until}\n"
    )
}

/// Creates a library whose test `known` fails and is quarantined.
fn quarantined(lab: &Lab) -> (Repo, Home) {
    let repo = lab.library(SOURCE);
    repo.write("toki.toml", entry("shop", "known", "2999-01-01"));
    let toki = lab.home("user").within(&repo);
    (repo, toki)
}

#[test]
fn only_the_flag_changes_the_status_and_nothing_changes_the_verdict() {
    let lab = Lab::new();
    let (repo, toki) = quarantined(&lab);
    let plain = toki.run("cargo test").exited(101);
    assert!(plain.stderr.contains("shop known is quarantined until 2999-01-01: a race"), "{plain}");

    let summary = toki.run(&format!("--json {ALLOWED}")).succeeded().json();
    let fields = ["verdict", "exitCode", "excused"].map(|field| summary[field].clone());
    assert_eq!(fields, [json!("failed"), json!(101), json!(true)]);
    assert_eq!(
        (&summary["quarantined"][0]["name"], summary.get("warnings")),
        (&json!("known"), None)
    );
    toki.run("wait last").succeeded();
    let markdown = toki.run("show last --markdown").succeeded().stdout;
    assert!(markdown.contains("#### Quarantined\n\n```text\nshop known is"), "{markdown}");
    let receipt = lab.path("receipt.json");
    std::fs::write(&receipt, toki.run("receipt last").stdout).unwrap();
    toki.run(&format!("verify {}", receipt.display())).exited(1);

    repo.write("toki.toml", "allow-quarantined = true");
    toki.assert_fails_with("cargo test", "invalid_configuration");
}

#[test]
fn a_quarantined_failure_hides_no_later_suite() {
    let lab = Lab::new();
    let (repo, toki) = quarantined(&lab);
    repo.write("tests/later.rs", "#[test] fn real() { panic!() }");
    for options in ["", "--parallel", "--shards 2"] {
        let summary = toki.run(&format!("--json {options} {ALLOWED}")).exited(101).json();
        assert_eq!(summary["tests"]["failed"], 2, "{options}");
    }
    repo.write("tests/later.rs", "#[test] fn real() {}");
    for options in ["", "--parallel", "--shards 2"] {
        let summary = toki.run(&format!("--json {options} {ALLOWED}")).succeeded().json();
        assert_eq!(summary["tests"]["passed"], 2, "{options}");
    }
}

#[test]
#[ignore = "needs nextest"]
fn nextest_runs_on_after_a_quarantined_failure() {
    let lab = Lab::new();
    let (_repo, toki) = quarantined(&lab);
    let line = "--json --allow-quarantined cargo nextest run -j1 --fail-fast";
    assert_eq!(toki.run(line).succeeded().json()["tests"]["passed"], 1);
}

#[test]
#[ignore = "needs Node"]
fn a_node_file_that_crashes_after_its_quarantined_failure_is_not_excused() {
    let lab = Lab::new();
    let (repo, toki) = quarantined(&lab);
    repo.write("toki.toml", entry("a.test.js", "bad", "2999-01-01"));
    for (at_exit, status) in [("", 0), ("process.abort()", 1), ("process.exitCode = 3", 1)] {
        let test = "require('node:test')('bad', () => { throw 1 });";
        repo.write("a.test.js", format!("{test} process.on('exit', () => {{ {at_exit} }})"));
        toki.run("--allow-quarantined node --test").exited(status);
    }
}

#[test]
fn a_missing_test_a_failed_build_and_a_required_test_are_never_excused() {
    let lab = Lab::new();
    let (repo, toki) = quarantined(&lab);
    repo.write("required.json", r#"{"tests":[{"suite":"shop","name":"known"}]}"#);
    let required = toki.run(&format!("--require-tests required.json {ALLOWED}")).exited(101);
    assert!(
        required.stderr.contains("does not apply, since shop known is a required test"),
        "{required}"
    );
    for later in ["#[test] fn exits() { std::process::exit(0) }", "does not build"] {
        repo.write("tests/later.rs", later);
        toki.run(ALLOWED).exited(101);
    }
    repo.write("tests/later.rs", "");
    repo.write("src/lib.rs", SOURCE.replace("panic!()", "std::process::abort()"));
    toki.run(ALLOWED).exited(101);
}

#[test]
fn an_expired_or_misspelt_entry_is_reported_and_excuses_nothing() {
    let lab = Lab::new();
    let (repo, toki) = quarantined(&lab);
    for (entry, said) in [
        (
            entry("shop", "known", "2020-01-31"),
            "the quarantine of shop known expired on 2020-01-31",
        ),
        (entry("shop", "knwon", "2999-01-01"), "shop knwon, but its suite has no such test"),
        (entry("shpo", "known", "2999-01-01"), "shpo known, but no run has had such a test"),
    ] {
        repo.write("toki.toml", entry);
        let ran = toki.run(ALLOWED).exited(101);
        assert_eq!(ran.stderr.matches(said).count(), 1, "{ran}");
        assert!(toki.json("show last")["warnings"][0].as_str().unwrap().contains(said));
    }
    repo.write("toki.toml", entry("shop", "known", "2999-01-01"));
    assert_eq!(toki.json("cargo test sound").get("warnings"), None);
}
