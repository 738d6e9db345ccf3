//! Tests `toki triage` on repositories whose truth is known.

use serde_json::{Value, json};

use crate::fixture::{Home, Lab, column};

/// Returns `NAME CAUSE` for each test that `toki triage LINE` reports, sorted.
#[track_caller]
fn causes(toki: &Home, line: &str) -> Vec<String> {
    let triaged = toki.run(&format!("--json triage {line}")).succeeded().json();
    let text = |it: &Value| format!("{} {}", it["name"], it["cause"]).replace('"', "");
    let mut causes = Vec::from_iter(triaged.as_array().unwrap().iter().map(text));
    causes.sort();
    causes
}

#[test]
fn each_failure_gets_its_own_cause_and_the_probes_leave_no_trace() {
    let lab = Lab::new();
    let repo = lab.library(
        "pub fn tax() -> u32 { 19 }
         #[test] fn mine() { assert_eq!(tax(), 19) }
         #[test] fn theirs() { assert_eq!(1, 2, \"in {}\", std::process::id()) }
         #[test] fn both() { assert_eq!(tax(), 7) }",
    );
    repo.write("tests/timing.rs", lab.flaky_test("flips", 3));
    let base = repo.commit();
    repo.git("branch -M main");
    repo.git("checkout -q -b topic");
    repo.write(
        "src/lib.rs",
        format!("\n\n{}", repo.read("src/lib.rs").replace("{ 19 }", "{ 20 }")),
    );
    repo.commit();
    repo.write("tests/added.rs", "#[test] fn new() { panic!() }");
    let toki = lab.home("user").within(&repo);
    let failed = toki.json("cargo test --no-fail-fast");
    let history = toki.json("tests list");

    // Triage is of the request's source, not of the working tree.
    repo.write("src/lib.rs", "does not build");
    let status = repo.git("status --porcelain");
    assert_eq!(
        causes(&toki, ""),
        [
            "both unclear",
            "flips flaky",
            "mine this-change",
            "new this-change",
            "theirs already-failing"
        ]
    );
    assert_eq!(repo.git("status --porcelain"), status);
    assert_eq!(toki.json("tests list"), history);
    assert_eq!(toki.json("show last")["request"], failed["request"]);

    let probe = &toki.json("list")[0];
    assert_eq!(probe["probe"], true);
    assert!(toki.run("list").stdout.contains(" (probe)"));
    let text = toki.run("triage").succeeded();
    assert!(text.stderr.contains(&format!("on the base, {base:.10}")), "{text}");
    assert!(text.stdout.contains("already-failing"), "{text}");
}

#[test]
fn a_test_that_needs_its_neighbours_to_fail_is_not_called_flaky() {
    let lab = Lab::new();
    let source = |body: &str| {
        format!(
            "static INIT: std::sync::OnceLock<()> = std::sync::OnceLock::new();
             #[test] fn a() {{ {body} }}
             #[test] fn b() {{ INIT.set(()).unwrap() }}"
        )
    };
    let repo = lab.library(&source(""));
    repo.write("src/lib.rs", source("INIT.set(()).unwrap()"));
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test -- --test-threads=1").exited(101);
    assert_eq!(causes(&toki, "last"), ["b this-change"]);
}

#[test]
fn the_base_has_the_ignored_files_and_the_variables_of_the_request() {
    let lab = Lab::new();
    let test = r#"#[test] fn t() {
        assert_eq!(std::fs::read_to_string("local.txt").unwrap(), std::env::var("API_TOKEN").unwrap())
    }"#;
    let repo = lab.library(test);
    repo.write(".gitignore", "target\nlocal.txt");
    repo.write("local.txt", "hunter2");
    repo.write("toki.toml", "include = ['local.txt']\nenv = ['API_TOKEN']");
    repo.commit();
    repo.write("src/lib.rs", test.replace("assert_eq", "assert_ne"));
    let toki = lab.home("user").within(&repo);
    let with_secret = toki.with("API_TOKEN", "hunter2");
    with_secret.run("cargo test").exited(101);
    let problem = toki.assert_fails_with("triage", "usage");
    assert!(problem["hint"].as_str().unwrap().contains("API_TOKEN"));
    assert_eq!(causes(&with_secret, ""), ["t this-change"]);
}

#[test]
fn the_base_can_be_named_and_one_that_does_not_build_proves_nothing() {
    let lab = Lab::new();
    let repo = lab.library("does not build");
    repo.write("src/lib.rs", "#[test] fn t() { panic!() }");
    repo.commit();
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").exited(101);
    assert_eq!(causes(&toki, ""), ["t unclear"]);
    assert_eq!(causes(&toki, "--base HEAD"), ["t unclear"]);
    repo.write("notes", "an edit");
    toki.run("cargo test").exited(101);
    assert_eq!(causes(&toki, "--base HEAD"), ["t already-failing"]);
    toki.assert_fails_with("triage --base nowhere", "unknown_commit");

    toki.run("cargo check").succeeded();
    assert_eq!(toki.json("triage"), json!([]));
    repo.write("src/lib.rs", "does not build");
    toki.run("cargo test").exited(101);
    toki.assert_fails_with("triage", "invalid_request");
}

#[test]
fn a_commit_is_never_its_own_base_and_a_crash_is_never_left_out() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn t() {}");
    repo.git("branch -M main");
    repo.write("src/lib.rs", "#[test] fn t() { panic!() }");
    repo.write("tests/crashes.rs", "#[test] fn aborts() { std::process::abort() }");
    repo.commit();
    repo.git("checkout -q -b fix");
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test --no-fail-fast").exited(101);
    assert_eq!(causes(&toki, ""), ["(suite) unclear", "t this-change"]);
}

#[test]
fn neither_a_failure_that_another_suite_causes_nor_an_outage_is_called_flaky() {
    let lab = Lab::new();
    let (repo, service) = (lab.library(""), lab.path("service"));
    repo.write("tests/b.rs", "#[test] fn b() { std::fs::remove_file(\"lock\").unwrap_err(); }");
    repo.commit();
    repo.write("tests/a.rs", "#[test] fn a() { std::fs::write(\"lock\", \"\").unwrap() }");
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").exited(101);
    assert_eq!(causes(&toki, ""), ["b this-change"]);

    let test = |name| format!("#[test] fn {name}() {{ std::fs::read({service:?}).unwrap(); }}");
    repo.write("src/lib.rs", ["x", "y", "z"].map(test).concat());
    toki.run("cargo test --lib").exited(101);
    std::fs::write(&service, "").unwrap();
    assert_eq!(causes(&toki, ""), ["x unclear", "y unclear", "z unclear"]);
}

#[test]
fn a_change_of_settings_is_not_excused_by_a_base_that_gets_them_too() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn t() { std::env::var(\"MODE\").unwrap(); }");
    repo.write("toki.toml", "env = ['MODE']");
    repo.commit();
    let toki = lab.home("user").within(&repo).with("MODE", "on");
    toki.run("cargo test").succeeded();
    repo.write("toki.toml", "");
    toki.run("cargo test").exited(101);
    assert_eq!(causes(&toki, ""), ["t unclear"]);
}

#[test]
#[ignore = "needs nextest and Node"]
fn nextest_doctests_and_node_are_triaged_too() {
    let lab = Lab::new();
    let source = |value| {
        format!(
            "/// ```\n/// assert_eq!(shop::tax(), 19);\n/// ```\npub fn tax() -> u32 {{ {value} }}
                 #[test] fn t() {{ assert_eq!(tax(), 19) }}"
        )
    };
    let script = |value| {
        format!(
            "const test = require('node:test'), assert = require('node:assert');
                 test('mine', () => assert.equal({value}, 19));
                 test('theirs', () => assert.equal(1, 2));"
        )
    };
    let repo = lab.library(&source(19));
    repo.enable_doctests();
    repo.write("a.test.js", script(19));
    repo.commit();
    repo.write("src/lib.rs", source(20));
    repo.write("tests/added.rs", "#[test] fn new() { panic!() }");
    repo.write("a.test.js", format!("\n{}", script(20)));
    let toki = lab.home("user").within(&repo);
    toki.run("cargo nextest run --no-fail-fast").exited(100);
    assert_eq!(causes(&toki, ""), ["new this-change", "t this-change"]);
    toki.run("cargo test --doc").exited(101);
    assert_eq!(column(&toki.json("triage"), "cause"), json!(["this-change"]));
    toki.run("node --test").exited(1);
    assert_eq!(causes(&toki, ""), ["mine this-change", "theirs already-failing"]);
}
