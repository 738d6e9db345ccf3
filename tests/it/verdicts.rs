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
fn required_tests_come_from_the_flag_or_the_key_and_are_no_filter() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn one() {}\n#[test] fn two() {}");
    let tests = |name| json!([{ "suite": "shop", "name": name }]);
    for name in ["one", "two"] {
        repo.write(&format!("{name}.json"), json!({ "tests": tests(name) }).to_string());
    }
    // The key's path starts from the root, and the flag's from the current folder.
    let toki = lab.home("user").within(repo.0.join("src"));
    let whole = toki.run("--json --require-tests ../two.json cargo test --lib").succeeded().json();
    assert_eq!(whole["tests"]["passed"], 2);
    for key in ["require-tests", "select"] {
        repo.write("toki.toml", format!("{key} = 'two.json'"));
        let filtered = toki.run("--json --allow-no-tests cargo test --lib one").exited(4).json();
        assert_eq!(filtered["verdict"], "incomplete");
        assert_eq!(filtered["unreported"], tests("two"));
    }
    toki.run("--require-tests ../one.json cargo test --lib one").succeeded();
    let unchecked = toki.run("--json cargo test --lib --no-run").succeeded().json();
    assert!(unchecked["warnings"][0].as_str().unwrap().contains("not checked"), "{unchecked}");
    toki.assert_fails_with("--require-tests one.json cargo test", "invalid_selection");
}

#[test]
fn a_plain_suite_inherits_no_descriptor_of_the_job_pool() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn first_free() {
            use std::os::fd::AsRawFd;
            assert_eq!(std::fs::File::open("Cargo.toml").unwrap().as_raw_fd(), 3);
            assert!(!std::path::Path::new("/dev/fd/100").exists());
        }"#,
    );
    let toki = lab.home("user").within(&repo);
    for option in ["--no-parallel", "--parallel"] {
        toki.run(&format!("{option} --plain-suites shop cargo test")).succeeded();
    }
}

#[test]
fn a_suite_that_reads_its_arguments_is_told_of_plain_suites_and_passes_with_that_key() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn logged() {}");
    let strict = "#[test] fn t() { if std::env::args().len() > 1 { std::process::exit(2) } }";
    repo.write("tests/cli.rs", strict);
    let toki = lab.home("user").within(&repo);
    let (line, cure) = ("cargo test --tests", r#"plain-suites = ["shop::cli"]"#);
    let stderr = toki.run(line).exited(2).stderr;
    let warning = stderr.lines().find_map(|it| it.strip_prefix("toki: warning: ")).unwrap();
    assert!(warning.contains(cure), "{stderr}");
    assert_eq!(toki.json("show last")["warnings"], json!([warning]));

    repo.write("toki.toml", cure);
    let summary = toki.run(&format!("--json {line}")).succeeded().json();
    assert!(summary["tests"]["passed"] == 2 && summary.get("warnings").is_none(), "{summary}");
    assert_eq!(toki.json("receipt last")["judgedBy"], json!({ "shop::cli": "output" }));

    repo.write("tests/cli.rs", "#[test] fn t() { std::process::exit(0) }");
    let summary = toki.run(&format!("--json {line}")).exited(4).json();
    assert_eq!(summary["unreported"], json!([{ "suite": "shop::cli", "name": "t" }]));
    repo.write("tests/cli.rs", "#[test] fn t() { assert_eq!(1, 2) }");
    let failure = toki.run(&format!("--json {line}")).exited(101).json()["failures"][0].take();
    assert!(failure["output"].as_str().unwrap().ends_with(" right: 2"), "{failure}");

    repo.write("toki.toml", "plain-suites = ['shop::[']");
    toki.assert_fails_with(line, "invalid_configuration");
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
