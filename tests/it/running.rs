//! Tests that a run on the background process uses exactly the user's source, and behaves as local
//! Cargo would.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::fixture::{Lab, Repo};

/// Returns a summary's verdict, and how many crates were compiled.
fn outcome(summary: &Value) -> (&str, u64) {
    (
        summary["verdict"].as_str().unwrap_or_else(|| panic!("{summary}")),
        summary["compiled"].as_u64().unwrap(),
    )
}

#[test]
fn only_an_edited_crate_compiles_and_the_tests_run_every_time() {
    let lab = Lab::new();
    let runs = lab.path("runs");
    let leaf = format!(
        "#[test] fn counts() {{ use std::io::Write; std::fs::File::options().create(true).append(true).open({runs:?}).unwrap().write_all(b\"x\").unwrap(); }}"
    );
    let repo = lab.repo(
        "shop",
        &[
            ("Cargo.toml", "[workspace]\nmembers = [\"base\", \"leaf\"]\nresolver = \"3\"\n"),
            ("base/Cargo.toml", &Repo::manifest("base", "test = false")),
            ("base/src/lib.rs", ""),
            ("leaf/Cargo.toml", &Repo::manifest("leaf", "[dependencies]\nbase.path = \"../base\"")),
            ("leaf/src/lib.rs", &leaf),
        ],
    );
    let toki = lab.home("user").within(&repo);

    assert_eq!(outcome(&toki.json("cargo test")), ("passed", 2));
    assert_eq!(outcome(&toki.json("cargo test")), ("passed", 0));
    repo.write("leaf/src/lib.rs", leaf + "\n// edited");
    assert_eq!(outcome(&toki.json("cargo test")), ("passed", 1));
    toki.run("down").succeeded();
    assert_eq!(outcome(&toki.json("cargo test")), ("passed", 0));
    assert_eq!(fs::read_to_string(runs).unwrap(), "xxxx");
    assert!(!repo.0.join("target").exists());
}

#[test]
fn worktrees_keep_their_builds_and_never_get_each_others_results() {
    let lab = Lab::new();
    let a = lab.library("#[test] fn sums() { assert_eq!(1 + 1, 2); }");
    a.git("worktree add -q ../b");
    let b = Repo(lab.path("b"));
    b.write("src/lib.rs", "#[test] fn sums() { assert_eq!(1 + 1, 3); }");
    let long_ago = SystemTime::now() - Duration::from_secs(86_400);
    File::options()
        .write(true)
        .open(b.0.join("src/lib.rs"))
        .unwrap()
        .set_modified(long_ago)
        .unwrap();

    let toki = lab.home("user");
    let summaries = [&a, &b, &a].map(|checkout| toki.within(checkout).json("cargo test"));
    assert_eq!(summaries.each_ref().map(outcome), [("passed", 1), ("failed", 1), ("passed", 0)]);
    assert_eq!(toki.within(&b).json("show last")["request"], summaries[1]["request"]);
    b.git("checkout -q .");
    assert_eq!(toki.within(&b).json("cargo test")["verdict"], "passed");
    a.git("worktree add -q ../c");
    assert_eq!(outcome(&toki.within(lab.path("c")).json("cargo test")), ("passed", 0));
}

#[test]
fn the_worker_sees_exactly_the_clients_tree() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write("logo.bin", [0, 159, 146, 150]);
    let unpushed = repo.commit();
    fs::remove_file(repo.0.join("logo.bin")).unwrap();
    repo.write("src/target/mod.rs", "pub const SEEN: &str = env!(\"FROM_CONFIG\");");
    repo.write(".cargo/config.toml", "[env]\nFROM_CONFIG = \"configured\"\n");
    repo.write(".gitignore", "/target\nignored.txt\n");
    repo.write("untracked.txt", "new");
    repo.write("ignored.txt", "private");
    repo.write("src/lib.rs", r#"pub mod target;
        #[test] fn lists() {
            let mut names: Vec<_> = std::fs::read_dir(".").unwrap().map(|e| e.unwrap().file_name()).collect();
            names.sort();
            println!("{names:?} {} {}", target::SEEN, std::fs::read_to_string(".git/HEAD").unwrap());
        }"#);
    let status = repo.git("status --porcelain");

    let ran = lab.home("user").within(&repo).run("cargo test -- --nocapture").succeeded();
    let names = r#"[".cargo", ".git", ".gitignore", "Cargo.lock", "Cargo.toml", "src", "target", "untracked.txt"]"#;
    assert!(ran.stdout.contains(&format!("{names} configured {unpushed}")), "{ran}");
    assert_eq!(repo.git("status --porcelain"), status);
}

#[test]
fn a_test_finds_its_fixtures_from_its_executable_when_started_in_a_subdirectory() {
    let lab = Lab::new();
    let repo = lab.repo(
        "mono",
        &[
            ("Cargo.toml", "[workspace]\nmembers = [\"one\", \"two\"]\nresolver = \"3\"\n"),
            ("fixtures/answer", "42"),
            ("one/Cargo.toml", &Repo::manifest("one", "")),
            (
                "one/src/lib.rs",
                r#"#[test] fn finds() {
            let root = std::env::current_exe().unwrap().ancestors().nth(4).unwrap().to_owned();
            assert_eq!(std::fs::read_to_string(root.join("fixtures/answer")).unwrap(), "42");
        }"#,
            ),
            ("two/Cargo.toml", &Repo::manifest("two", "")),
            ("two/src/lib.rs", "compile_error!(\"not in this folder\");"),
        ],
    );
    let summary = lab.home("user").within(repo.0.join("one/src")).json("cargo test");
    assert_eq!(
        summary["tests"],
        json!({ "selected": 1, "passed": 1, "failed": 0, "skipped": 0, "missing": 0 })
    );
}

#[test]
fn a_commit_is_built_fresh_and_without_the_working_trees_edits() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    let toki = lab.home("user").within(&repo);
    let (commit, clean) = (repo.git("rev-parse HEAD"), toki.run("source").stdout);
    repo.write("src/lib.rs", "broken");

    let summary = toki.json(&format!("--commit {commit} cargo test"));
    assert_eq!((&summary["verdict"], &summary["workspace"]), (&json!("passed"), &json!("fresh")));
    assert_eq!(summary["source"], clean.trim());
    assert_ne!(toki.run("source").stdout, clean);
    assert_eq!(toki.json("receipt last")["source"]["commit"], commit);
}

#[test]
fn only_chosen_variables_are_sent_and_only_the_command_sees_a_secret() {
    let lab = Lab::new();
    let repo = lab.library(r#"#[test] fn sees() {
        let seen = ["API_TOKEN", "SHOP_MODE", "RUST_LOG", "UNDECLARED"].map(|name| std::env::var(name).ok());
        assert_eq!(seen.map(|value| value.map_or(0, |value| value.len())), [14, 4, 5, 0]);
    }"#);
    repo.write("toki.toml", "env = [\"SHOP_*\"]\n");
    let toki = lab
        .home("user")
        .within(&repo)
        .with("TOKI_LOG", "debug")
        .with("API_TOKEN", "correct-horse!");
    let toki = toki
        .with("SHOP_MODE", "demo")
        .with("RUST_LOG", "trace")
        .with("UNDECLARED", "x")
        .with("NODE_ENV", "test");

    let ran = toki.run("--env API_TOKEN cargo test").succeeded();
    assert!(ran.stderr.contains("NODE_ENV is set here but is not sent"), "{ran}");
    assert_eq!(toki.json("receipt last")["inputs"]["declared"][0], json!({ "name": "API_TOKEN" }));
    let printed =
        ["receipt last", "--json list", "show last"].map(|line| toki.run(line).stdout).concat();
    assert!(
        !(printed + &fs::read_to_string(toki.path.join("local/log")).unwrap())
            .contains("correct-horse")
    );
}

#[test]
fn a_repeated_key_returns_the_original_request() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let id = toki.detach("--key k cargo test");
    controlled.next_run().instruct("print once").instruct("fail");
    toki.run(&format!("wait {}", &id[..12])).exited(101);

    let again = toki.run("--key k cargo test").exited(101);
    assert!(again.stdout.contains("once") && again.stderr.contains(&id), "{again}");
    assert!(controlled.waiting().is_none());
    toki.assert_fails_with("--key k cargo check", "idempotency_conflict");
}

#[test]
fn rustc_runs_but_may_not_set_its_output_path() {
    let lab = Lab::new();
    let repo = lab.repo(
        "plain",
        &[("main.rs", "fn main() {}"), ("good", "--emit=metadata\n"), ("bad", "--out-dir\n/tmp\n")],
    );
    let toki = lab.home("user").within(&repo);
    assert_eq!(toki.json("run -- rustc main.rs @good")["exitCode"], 0);
    toki.assert_fails_with("rustc main.rs @bad", "command_not_allowed");
    assert_eq!(toki.json("show last")["state"], "refused");
}

#[test]
fn an_alias_cannot_stand_for_a_command_that_is_not_allowed() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write(".cargo/config.toml", "[alias]\nb = \"run\"\nc = [\"check\", \"--lib\"]\n");
    let toki = lab.home("user").within(&repo);
    toki.assert_fails_with("cargo b", "command_not_allowed");
    toki.assert_fails_with("--env CARGO_ALIAS_CLIPPY=publish cargo clippy", "command_not_allowed");
    toki.run("cargo c").succeeded();
}

#[test]
#[ignore = "needs Node"]
fn node_tests_get_a_verdict() {
    let lab = Lab::new();
    let repo = lab.repo("web", &[("cart.test.js", "require('node:test')('adds', () => {});")]);
    let toki = lab.home("user").within(&repo);
    assert_eq!(toki.json("node --test")["verdict"], "passed");
    toki.run("node --test --test-name-pattern=nomatch").exited(4);
}
