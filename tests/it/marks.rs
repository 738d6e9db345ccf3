//! Tests that "flaky", "failing" and "already failing" are said only when they are true.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{Home, Lab, Repo, column};

/// Two tests of which the second to run in a process fails.
const ORDER_DEPENDENT: &str = "static INIT: std::sync::OnceLock<()> = std::sync::OnceLock::new();
    #[test] fn a() { INIT.set(()).unwrap() }
    #[test] fn b() { INIT.set(()).unwrap() }";

fn marked(toki: &Home, kind: &str) -> Value {
    column(&toki.json(&format!("tests {kind}")), "name")
}

/// Asserts that the first command passes and each other fails, and that this marks nothing as flaky.
#[track_caller]
fn assert_not_comparable(toki: &Home, passing: &str, failing: &[&str]) {
    toki.run(passing).succeeded();
    for line in failing {
        let summary = toki.json(line);
        assert_eq!(summary["tests"]["failed"], 1, "{line}: {summary}");
        assert_eq!(summary["failures"][0].get("flaky"), None, "{line}");
    }
    assert_eq!(marked(toki, "flaky"), json!([]));
}

/// Creates a workspace in which `b` depends on `a`, with these options.
fn workspace(lab: &Lab, dependency: &str, source_of_a: &str) -> Repo {
    let b = Repo::manifest("b", &format!("[dependencies]\na = {{ path = '../a'{dependency} }}"));
    let repo = lab.repo(
        "shop",
        &[
            ("Cargo.toml", "[workspace]\nmembers = ['a', 'b']\nresolver = '3'"),
            ("a/Cargo.toml", &Repo::manifest("a", "[features]\nx = []")),
            ("a/src/lib.rs", source_of_a),
            ("b/Cargo.toml", &b),
            ("b/src/lib.rs", ""),
        ],
    );
    lab.home("user").within(&repo).run("cargo check").succeeded();
    repo.commit();
    repo
}

#[test]
fn other_resolved_features_profiles_or_settings_prove_no_flake() {
    let lab = Lab::new();
    let test = r#"#[test] fn t() {
        assert!(!cfg!(feature = "x") && cfg!(debug_assertions) && std::env::var("MODE").is_err())
    }"#;
    let toki = lab.home("user").within(workspace(&lab, ", features = ['x']", test));
    let failing = [
        "cargo test --workspace",
        "cargo test -p a --config profile.dev.debug-assertions=false",
        "cargo test -p a --config env.MODE='x'",
    ];
    assert_not_comparable(&toki, "cargo test -p a", &failing);
}

#[test]
fn a_flake_is_found_across_commands_that_build_and_start_its_suite_alike() {
    let lab = Lab::new();
    let toki = lab.home("user").within(workspace(&lab, "", &lab.flaky_test("flips", 2)));
    toki.run("cargo test --workspace --no-fail-fast").exited(101);
    let printing = toki.with("RUST_BACKTRACE", "1").with("RUST_LOG", "debug");
    printing.run("--fresh cargo test -q -p a --lib flips -- --nocapture").succeeded();
    assert_eq!(marked(&toki, "flaky"), json!(["flips"]));
}

#[test]
fn a_test_that_fails_only_beside_another_is_not_flaky() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library(ORDER_DEPENDENT));
    let whole = "cargo test -- --test-threads=1";
    assert_not_comparable(&toki, "cargo test -- --test-threads=1 b", &[whole]);
    assert_not_comparable(&toki, &format!("--failed {whole}"), &[whole]);
}

#[test]
#[ignore = "needs nextest"]
fn nextest_is_compared_only_with_itself_whatever_its_filters() {
    let lab = Lab::new();
    let repo = lab.library(ORDER_DEPENDENT);
    let toki = lab.home("user").within(&repo);
    assert_not_comparable(&toki, "cargo nextest run", &["cargo test -- --test-threads=1"]);

    repo.write("src/lib.rs", format!("{ORDER_DEPENDENT}\n{}", lab.flaky_test("flips", 2)));
    toki.run("cargo nextest run").exited(100);
    toki.run("cargo nextest run flips --status-level all").succeeded();
    assert_eq!(marked(&toki, "flaky"), json!(["flips"]));
}

#[test]
fn already_failing_takes_a_failure_of_the_same_build_on_a_clean_ancestor() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn t() { assert!(cfg!(debug_assertions)) }");
    let toki = lab.home("user").within(&repo);
    let already = |line: &str| {
        let summary = toki.json(line);
        assert_eq!(summary["verdict"], "failed");
        summary["failures"][0]["alreadyFailing"]["commit"].clone()
    };
    let fail_with = |message: &str| {
        repo.write("src/lib.rs", format!("#[test] fn t() {{ panic!({message:?}) }}"))
    };
    let first = repo.git("rev-parse HEAD");
    assert_eq!(already("cargo test --release"), Value::Null);
    for edit in ["discarded", "own"] {
        fail_with(edit);
        assert_eq!(already("cargo test"), Value::Null, "{edit}");
    }
    assert_eq!(already("cargo test --release"), first);

    let broken = repo.commit();
    assert_eq!(already("cargo test"), Value::Null);
    for file in ["a.md", "b.md"] {
        repo.write(file, "unrelated");
        repo.commit();
    }
    assert_eq!(already("cargo test"), broken);

    repo.git(&format!("checkout -q -b sibling {first}"));
    fail_with("sibling's");
    repo.commit();
    assert_eq!(already("cargo test"), Value::Null);
}

#[test]
fn a_new_bug_is_excused_neither_by_a_mended_failure_nor_by_an_old_flake() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn t() { panic!() }");
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").exited(101);
    repo.write("src/lib.rs", lab.flaky_test("t", 2));
    for status in [101, 0] {
        toki.run("cargo test").exited(status);
    }
    repo.commit();
    let marks = [1, 2, 3, 4].map(|edit| {
        repo.write("src/lib.rs", format!("#[test] fn t() {{ panic!(\"{edit}\") }}"));
        let failure = toki.json("cargo test")["failures"][0].clone();
        assert_eq!(failure.get("alreadyFailing"), None, "{failure}");
        failure.get("flaky").is_some()
    });
    assert_eq!(marks, [true, true, false, false]);
}

#[test]
fn a_renamed_test_or_suite_stops_failing_but_a_filtered_run_clears_nothing() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn old() { panic!() } #[test] fn other() {}");
    repo.write("tests/old_file.rs", "#[test] fn moved() { panic!() }");
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test --no-fail-fast").exited(101);
    repo.write("src/lib.rs", "#[test] fn new() {} #[test] fn other() {}");
    toki.run("cargo test other").succeeded();
    assert_eq!(marked(&toki, "failing"), json!(["old", "moved"]));
    toki.run("cargo test --lib").succeeded();
    assert_eq!(marked(&toki, "failing"), json!(["moved"]));
    fs::remove_dir_all(repo.0.join("tests")).unwrap();
    toki.run("cargo test --no-fail-fast").succeeded();
    assert_eq!(marked(&toki, "failing"), json!([]));
}

#[test]
fn a_deleted_branch_and_a_discarded_edit_leave_nothing_failing() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn t() {}");
    let toki = lab.home("user").within(&repo);
    repo.write("src/lib.rs", "#[test] fn t() { panic!() }");
    toki.run("cargo test").exited(101);
    assert_eq!(marked(&toki, "failing"), json!(["t"]));
    repo.git("stash -q");
    assert_eq!(marked(&toki, "failing"), json!([]));

    repo.git("checkout -q -b topic");
    repo.git("stash pop -q");
    repo.commit();
    toki.run("cargo test").exited(101);
    repo.git("checkout -q -");
    assert_eq!(marked(&toki, "failing"), json!(["t"]));
    repo.git("branch -q -D topic");
    assert_eq!(marked(&toki, "failing"), json!([]));
    assert_eq!(marked(&toki, "failing --branch topic"), json!(["t"]));
}

#[test]
fn a_flake_of_a_discarded_edit_excuses_no_later_failure() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn t() {}");
    let toki = lab.home("user").within(&repo);
    repo.write("src/lib.rs", lab.flaky_test("t", 2));
    toki.run("cargo test").exited(101);
    toki.run("cargo test").succeeded();
    assert_eq!(marked(&toki, "flaky"), json!(["t"]));
    repo.git("checkout -q .");
    toki.run("cargo test").succeeded();
    repo.write("src/lib.rs", "#[test] fn t() { panic!() }");
    assert_eq!(toki.json("cargo test")["failures"][0].get("flaky"), None);
    assert_eq!(marked(&toki, "flaky"), json!([]));
}

#[test]
fn a_forgotten_mark_comes_back_only_with_a_new_failure() {
    let lab = Lab::new();
    let repo = lab.library(&(lab.flaky_test("db_reads", 2) + &lab.flaky_test("db_writes", 2)));
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").exited(101);
    toki.run("cargo test").succeeded();
    assert_eq!(
        toki.json("tests forget db_reads"),
        json!([{ "suite": "shop", "name": "db_reads" }])
    );
    assert_eq!(marked(&toki, "flaky"), json!(["db_writes"]));
    assert_eq!(column(&toki.json("tests forget db_"), "name"), json!(["db_writes"]));
    assert_eq!([marked(&toki, "flaky"), marked(&toki, "failing")], [json!([]), json!([])]);
    assert_eq!(
        column(&toki.json("tests history db_reads"), "outcome"),
        json!(["passed", "failed"])
    );
    toki.assert_fails_with("tests forget db_", "not_found");
    toki.assert_fails_with("tests forget db_ --branch main", "usage");

    toki.run("cargo test").exited(101);
    assert_eq!(marked(&toki, "flaky"), json!(["db_reads", "db_writes"]));
}
