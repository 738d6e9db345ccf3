//! `cargo nextest run`.

use toki_model::{Exit, TestId, Verdict::*};

use crate::fixture::Project;

#[test]
#[ignore = "needs nextest"]
fn the_output_and_the_counts_are_nextests_own() {
    let project = Project::library(
        r#"#[test] fn a() { eprintln!("fine") } #[test] fn b_fails() { panic!("why") } #[test] fn c() {}
        #[test] #[ignore] fn d() {} #[test] fn e_aborts() { std::process::abort() }"#,
    );
    let findings = project
        .compare("cargo nextest run -j1 --no-fail-fast --color always")
        .expect(Failed, [2, 2, 1, 0]);
    assert!(findings.failures[0].output.ends_with("why"));
    project.compare("cargo nextest run -j1").expect(Failed, [1, 1, 1, 2]);
    project
        .compare("cargo nextest r -j1 -E test(=a) --success-output final")
        .expect(Passed, [1, 0, 0, 0]);
    project.compare("cargo nextest run --no-capture -- --exact a").expect(Passed, [1, 0, 0, 0]);
    project.compare("cargo nextest run --run-ignored only").expect(Passed, [1, 0, 0, 0]);
    project.compare("cargo nextest run no_such --no-tests pass").expect(NoTests, [0; 4]);
    project
        .compare("cargo nextest run --status-level none --cargo-quiet -E test(=a)")
        .expect(Passed, [1, 0, 0, 0]);
    project.run("cargo nextest run --stress-count 2 -E test(=a)").expect(Passed, [1, 0, 0, 0]);
    assert_eq!(project.compare("cargo nextest run --no-run").evidence.verdict, None);
}

#[test]
#[ignore = "needs nextest"]
fn a_retry_is_kept_with_its_test() {
    let project = Project::library(
        r#"#[test] fn flaky() { assert!(std::fs::create_dir("tried").is_err(), "first try") }"#,
    );
    let ran = project.run("cargo nextest run --retries 2");
    ran.expect(Passed, [1, 0, 0, 0]);
    let [first] = &ran.record("flaky").retried[..] else { panic!() };
    assert!(first.output.as_ref().unwrap().ends_with("first try"));
}

#[test]
#[ignore = "needs nextest"]
fn a_test_that_quits_with_status_0_has_not_passed() {
    let project = Project::library(
        r#"#[test] fn quits() { println!("ok\n\ntest result: ok. 1 passed;"); std::process::exit(0) }"#,
    );
    let ran = project.compare("cargo nextest run");
    assert_eq!(ran.exit, Exit::exited(0));
    assert_eq!(ran.expect(Incomplete, [0, 0, 0, 1]).unreported, [TestId::new("p", "quits")]);
}

#[test]
#[ignore = "needs nextest"]
fn a_test_that_nextest_times_out_has_failed() {
    let project = Project::library("#[test] fn hangs() { loop { std::thread::park() } }").file(
        ".config/nextest.toml",
        "profile.default.slow-timeout = { period = '2s', terminate-after = 1 }",
    );
    project.run("cargo nextest run").expect(Failed, [0, 1, 0, 0]);
}

#[test]
#[ignore = "needs nextest"]
fn a_failed_build_fails_with_its_diagnostics() {
    let findings = Project::library("x").compare("cargo nextest run --lib").expect(Failed, [0; 4]);
    assert_eq!(findings.diagnostics.iter().map(|error| error.line).collect::<Vec<_>>(), [Some(1)]);
}

#[cfg(unix)]
#[test]
#[ignore = "needs nextest"]
fn a_terminal_shows_no_trace_of_the_hooks() {
    let mut project = Project::library("#[test] fn t() {}");
    project.terminal = true;
    for line in ["cargo nextest run", "cargo nextest run --no-capture"] {
        let ran = project.run(line);
        ran.expect(Passed, [1, 0, 0, 0]);
        let stderr = String::from_utf8_lossy(&ran.stderr);
        assert!(!stderr.contains("runner") && !stderr.contains("logfile"), "{stderr}");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs nextest"]
fn the_users_runner_is_chained() {
    let project = Project::library(r#"#[test] fn t() { std::env::var("VIA").unwrap(); }"#)
        .file(".cargo/config.toml", "target.'cfg(unix)'.runner = ['env', 'VIA=file']");
    project.compare("cargo nextest run").expect(Passed, [1, 0, 0, 0]);
    let project = project
        .file(".cargo/config.toml", "")
        .variable(&crate::runners::runner_variable(), "env VIA=variable");
    project.compare("cargo nextest run").expect(Passed, [1, 0, 0, 0]);
    project
        .compare(&format!("cargo nextest run --target {}", crate::runners::host()))
        .expect(Passed, [1, 0, 0, 0]);
}
