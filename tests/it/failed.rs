//! `--failed` runs what did not pass last time, and forgets nothing that is still owed.

use std::fs;

use serde_json::json;

use crate::fixture::{Lab, Repo};

/// Returns a test that fails while `broken` has its name, and aborts if that is followed by `!`.
fn test(name: &str) -> String {
    format!(
        r#"#[test] fn {name}() {{
            let broken = std::fs::read_to_string("broken").unwrap();
            if broken.contains("{name}!") {{ std::process::abort() }}
            assert!(!broken.contains("{name}"));
        }}"#
    )
}

fn project(lab: &Lab) -> Repo {
    let repo = lab.library(&["one", "two", "two_more"].map(test).concat());
    repo.write("tests/later.rs", ["three", "four"].map(test).concat());
    repo
}

#[test]
fn a_test_is_owed_until_it_has_passed() {
    let lab = Lab::new();
    let repo = project(&lab);
    let toki = lab.home("user").within(&repo);
    let run = |options: &str, broken: &str, status| {
        repo.write("broken", broken);
        let line = format!("--json {options} cargo test -- --test-threads 1");
        (toki.run(&line).exited(status).json(), toki.last_tests())
    };
    let later = ["shop::later four", "shop::later three"];

    let (summary, tests) = run("--failed", "one", 101);
    assert_eq!((summary.get("partial"), tests.len()), (None, 3), "with no earlier run, all run");
    // Neither another command nor a failed build in between makes it forget.
    toki.run("cargo test two").succeeded();
    let source = repo.read("src/lib.rs");
    repo.write("src/lib.rs", "fn broken(");
    run("--failed", "", 101);
    repo.write("src/lib.rs", source + &test("added"));

    let (summary, tests) = run("--failed", "four!", 101);
    assert_eq!(tests, [["shop added", "shop one"], later].concat());
    let left_out = json!([{ "suite": "shop", "reason": "passed-before", "tests": 2 }]);
    assert_eq!((&summary["partial"], &summary["notRun"]), (&json!(true), &left_out));
    let (summary, tests) = run("--failed --parallel", "", 0);
    assert_eq!((&summary["verdict"], tests), (&json!("passed"), later.map(str::to_owned).to_vec()));

    assert!(toki.run("list --limit 1").stdout.contains("passed (partial)"));
    assert!(toki.run("show last --junit").stdout.contains("left out on request"));
    let file = lab.path("receipt.json");
    fs::write(&file, toki.run("receipt last").stdout).unwrap();
    toki.assert_fails_with(&format!("verify {}", file.display()), "partial_run");
    assert_eq!(toki.json(&format!("verify --allow-partial {}", file.display()))["partial"], true);

    let ran = toki.run("--failed cargo test -- --test-threads 1").succeeded();
    assert!(ran.stderr.contains("not run (passed-before): 6 tests of 2 suites"), "{ran}");
    assert!(!ran.stderr.contains("Running"), "{ran}");
    assert_eq!(toki.run("--json wait last").succeeded().json()["verdict"], "no-tests");

    repo.write("required.json", r#"{"tests":[{"suite":"shop::later","name":"three"}]}"#);
    assert_eq!(run("--failed --require-tests required.json", "", 0).1, later);
    // A whole run starts the reckoning again.
    run("", "one", 101);
    assert_eq!(run("--failed", "", 0).1, [&["shop one"][..], &later].concat());
}

#[test]
#[ignore = "needs nextest"]
fn nextest_runs_what_is_owed_within_the_users_filter() {
    let lab = Lab::new();
    let repo = project(&lab);
    repo.write("tests/odd-name.rs", test("größe"));
    let toki = lab.home("user").within(&repo);
    let run = |broken: &str, status| {
        repo.write("broken", broken);
        let line = "--json --failed cargo nextest run -j1 -E not(test(=three))";
        (toki.run(line).exited(status).json(), toki.last_tests())
    };
    assert_eq!(run("two_more", 100).1.len(), 5);
    repo.write("src/lib.rs", repo.read("src/lib.rs") + &test("added"));
    let (summary, tests) = run("", 0);
    let owed =
        ["shop added", "shop two", "shop two_more", "shop::later four", "shop::odd-name größe"];
    assert_eq!(tests, owed);
    let left_out = json!([{ "suite": "shop", "reason": "passed-before", "tests": 1 }]);
    assert_eq!((&summary["verdict"], &summary["notRun"]), (&json!("passed"), &left_out));
    // nextest refuses a filterset that names a suite which is gone.
    fs::remove_file(repo.0.join("tests/later.rs")).unwrap();
    let (summary, tests) = run("", 0);
    assert_eq!((&summary["verdict"], tests.len()), (&json!("no-tests"), 0));
}

#[test]
#[ignore = "needs Node"]
fn node_runs_what_is_owed_and_every_new_test() {
    let lab = Lab::new();
    let repo = lab.repo("shop", &[("broken", "")]);
    let write = |more: &str| {
        let start = r#"import { after, describe, it, test } from "node:test";
            import { readFileSync } from "node:fs";
            const body = (name) => () => {
                if (readFileSync("broken", "utf8").includes(name)) throw new Error(name);
            };
            test("adds", body("one"));
            describe("cart", () => { it("adds", body("two")); it("sums", body("three")); });
            test("outer", (t) => t.test("inner", body("four")));
        "#;
        repo.write("a.test.mjs", [start, more].concat());
    };
    let toki = lab.home("user").within(&repo);
    let run = |broken: &str, status| {
        repo.write("broken", broken);
        let summary = toki.run("--json --failed run -- node --test").exited(status).json();
        let names = toki.last_tests().into_iter().map(|test| test.replace("a.test.mjs ", ""));
        (summary, Vec::from_iter(names))
    };
    write("");
    assert_eq!(run("two", 1).1.len(), 5);
    write(r#"describe("new", () => it("adds", body("five")));"#);
    let (summary, tests) = run("one three", 0);
    assert_eq!(tests, ["cart > adds", "new > adds", "outer", "outer > inner"]);
    let left_out = json!([{ "suite": "a.test.mjs", "reason": "passed-before", "tests": 2 }]);
    assert_eq!((&summary["partial"], &summary["notRun"]), (&json!(true), &left_out));

    // A new namesake cannot be told from the test that has passed.
    write(r#"test("adds", body("six"));"#);
    assert_eq!(run("six", 4).0["verdict"], "incomplete");
    run("six", 1);
    // Any of a file's tests may be why it fails after its last.
    for culprit in [
        r#"test("exits", () => { process.exitCode = 1 });"#,
        r#"describe("pool", () => { let open = 0; it("opens", () => { open += 1 });
            after(() => { if (open) throw new Error("left open") }); });"#,
        r#"test("late", () => { setTimeout(() => { throw new Error("late") }, 1) });
            test("other", body("seven"));"#,
    ] {
        write(culprit);
        run("seven", 1);
        run("", 1);
    }
}

#[test]
fn a_suite_that_fails_after_its_last_test_is_owed_whole() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"unsafe extern "C" { fn atexit(handler: extern "C" fn()) -> i32; }
        extern "C" fn crash() { std::process::abort() }
        #[test] fn leaks() { unsafe { atexit(crash) }; }"#,
    );
    let toki = lab.home("user").within(&repo);
    for line in ["cargo test", "--failed cargo test", "--failed cargo test"] {
        toki.run(line).exited(101);
    }
}

#[test]
fn doctests_are_owed_by_item_wherever_they_move() {
    let lab = Lab::new();
    let item = |name: &str, checks: &[&str]| {
        let examples = checks.iter().map(|it| format!("/// ```\n/// assert!({it});\n/// ```\n"));
        format!("{}pub fn {name}() {{}}\n", examples.collect::<String>())
    };
    let repo = lab.library(&(item("good", &["true"]) + &item("bad", &["true", "false"])));
    repo.enable_doctests();
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").exited(101);
    // The example that failed now has the name of the one that passed.
    repo.write("src/lib.rs", item("bad", &["false"]) + &item("good", &["true"]));
    toki.run("--failed cargo test").exited(101);
    assert_eq!(toki.last_tests(), ["shop::doc/shop src/lib.rs - bad"]);
}

#[test]
fn leaving_out_tests_is_refused_where_it_could_hide_a_failure_or_means_nothing() {
    let lab = Lab::new();
    let repo = project(&lab);
    let toki = lab.home("user").within(&repo);
    for option in ["failed", "changed"] {
        toki.assert_fails_with(&format!("--{option} --fresh cargo test"), "invalid_request");
        toki.assert_fails_with(&format!("--{option} cargo build"), "invalid_request");
        toki.assert_fails_with(&format!("--{option} run -- cargo build"), "invalid_request");
        toki.assert_fails_with(&format!("--{option} stress cargo test"), "usage");
        repo.write("toki.toml", format!("{option} = true"));
        toki.assert_fails_with("cargo test", "invalid_configuration");
        repo.write("toki.toml", "");
    }
}
