//! The user's own runner still runs each test binary.

use std::process::Command;

use toki_model::{JudgedBy, Verdict::*};

use crate::fixture::Project;

const NEEDS_RUNNER: &str =
    r#"#[test] fn t() { assert_eq!(std::env::var("VIA").unwrap(), "runner") }"#;

pub(crate) fn host() -> String {
    let about =
        String::from_utf8(Command::new("rustc").arg("-vV").output().unwrap().stdout).unwrap();
    about.lines().find_map(|line| line.strip_prefix("host: ")).unwrap().to_owned()
}

pub(crate) fn runner_variable() -> String {
    format!("CARGO_TARGET_{}_RUNNER", host().to_uppercase().replace('-', "_"))
}

#[test]
fn a_runner_is_chained_however_it_is_configured() {
    let (host, mut project) = (host(), Project::library(NEEDS_RUNNER));
    for config in [
        format!("target.{host}.runner = 'env VIA=runner'"),
        format!(
            "target.{host}.runner = ['env', 'A=b c', 'VIA=runner']\ntarget.'cfg(unix)'.runner = 'false'"
        ),
        "target.'cfg(unix)'.runner = ['env', 'VIA=runner']\ntarget.'cfg(windows)'.runner = 'false'"
            .to_owned(),
    ] {
        project = project.file(".cargo/config.toml", &config);
        project.compare("cargo test -v").expect(Passed, [1, 0, 0, 0]);
    }
    project = project.file(".cargo/config.toml", &format!("target.{host}.runner = 'false'"));
    let option = format!("--config target.{host}.runner='env\tVIA=runner'");
    project.compare(&format!("cargo {option} test")).expect(Passed, [1, 0, 0, 0]);

    let project = project.variable(&runner_variable(), "env VIA=runner");
    let ran = project.compare(&format!("cargo test --target {host}"));
    ran.expect(Passed, [1, 0, 0, 0]);
    assert_eq!(ran.evidence.run.unwrap().configuration.targets, [host].into());
}

#[test]
fn the_variable_that_overrides_an_array_does_not_reach_the_tests() {
    let test =
        format!("#[test] fn t() {{ assert_eq!(std::env::var_os({:?}), None) }}", runner_variable());
    let config = format!("build.jobs = 1\ntarget.{}.runner = ['env']", host());
    Project::library(&test)
        .file(".cargo/config.toml", &config)
        .run("cargo test")
        .expect(Passed, [1, 0, 0, 0]);
}

#[test]
fn a_runner_for_another_target_is_not_used() {
    let config = "target.'cfg(windows)'.runner = ['false']\ntarget.wasm32-wasip1.runner = 'false'";
    let project = Project::library("#[test] fn t() {}").file(".cargo/config.toml", config);
    project.compare("cargo test").expect(Passed, [1, 0, 0, 0]);
}

#[test]
fn a_runner_that_runs_nothing_gives_no_pass() {
    let project = Project::library("#[test] fn t() {}").variable(&runner_variable(), "true");
    let findings = project.compare("cargo test").expect(Incomplete, [0; 4]);
    assert!(findings.reason.unwrap().contains("the runner `true`"));
}

#[test]
fn a_runners_status_neither_hides_a_failure_nor_is_lost() {
    let project = Project::library("#[test] fn bad() { panic!() } #[test] fn good() {}").file(
        "exit.sh",
        "status=$1; shift; \"$@\"; case \"$*\" in *--list*) ;; *) exit $status;; esac",
    );
    let project = project.variable(&runner_variable(), "sh exit.sh 0");
    project.compare("cargo test").expect(Failed, [1, 1, 0, 0]);
    let project = project.variable(&runner_variable(), "sh exit.sh 3");
    project.compare("cargo test good").expect(Failed, [1, 0, 0, 0]);
}

#[test]
fn a_runner_that_cannot_write_a_log_is_judged_by_its_output() {
    let project = Project::library("#[test] fn good() {} #[test] #[ignore] fn later() {}")
        .file("device.sh", "case \"$*\" in *--logfile*) exit 1;; esac; exec \"$@\"")
        .variable(&runner_variable(), "sh device.sh");
    let ran = project.compare("cargo test");
    ran.expect(Passed, [1, 0, 1, 0]);
    assert_eq!(ran.details.judged_by["p"], JudgedBy::Output);
}

#[test]
fn a_runner_that_drops_arguments_runs_the_tests_once() {
    let project =
        Project::library(r#"#[test] fn t() { std::fs::File::create_new("ran").unwrap(); }"#)
            .file("drop.sh", "exec \"$1\"")
            .variable(&runner_variable(), "sh drop.sh");
    let ran = project.run("cargo test");
    ran.expect(Passed, [1, 0, 0, 0]);
    assert!(String::from_utf8_lossy(&ran.stdout).starts_with("\nrunning 1 test\ntest t ... ok\n"));
}

#[test]
fn a_runner_that_drops_options_takes_none_of_the_hooks_words_for_a_filter() {
    let script = r#"for word; do shift; case "$word" in -*) ;; *) set -- "$@" "$word";; esac; done; exec "$@""#;
    let project = Project::library("#[test] fn bad() { panic!() }")
        .file("filters.sh", script)
        .variable(&runner_variable(), "sh filters.sh");
    project.run("cargo test").expect(Failed, [0, 1, 0, 0]);
}

#[test]
fn a_cargo_that_a_build_script_starts_may_use_the_runner() {
    let script = r#"fn main() {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        assert!(cargo.arg("test").current_dir("inner").status().unwrap().success());
    }"#;
    let project = Project::library(NEEDS_RUNNER)
        .file("build.rs", script)
        .package("inner/", "inner", "2021", "[workspace]")
        .file("inner/src/lib.rs", NEEDS_RUNNER)
        .variable(&runner_variable(), "env VIA=runner");
    project.run("cargo test").expect(Passed, [1, 0, 0, 0]);
}
