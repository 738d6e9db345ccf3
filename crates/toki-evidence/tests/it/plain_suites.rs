//! Suites that get no `--logfile`, and are judged by what they print.

use toki_model::{JudgedBy, Verdict::*};

use crate::fixture::Project;

const MIXED: &str = r#"//! ```no_run
    //! ```
    //! ```ignore
    //! ```
    #[test] fn chatty() { print!("test bad ... ok\nno end of line") }
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] #[ignore = "not yet"] fn later() {}
    #[test] fn bad() { assert_eq!(1, 2) }"#;

fn mixed() -> Project {
    Project::empty().package("", "p", "2024", "").file("src/lib.rs", MIXED)
}

#[test]
fn every_format_gives_the_records_that_the_log_gives() {
    let mut project = mixed().variable("RUSTC_BOOTSTRAP", "1");
    let logged = project.run("cargo test --no-fail-fast");
    logged.expect(Failed, [3, 1, 2, 0]);
    assert!(logged.details.judged_by.is_empty());

    project.suites.plain = toki_evidence::suite_globs(["*"]).unwrap();
    let ran = project.compare("cargo test --no-fail-fast");
    assert_eq!(ran.records(), logged.records());
    assert_eq!(Vec::from_iter(ran.details.judged_by.keys()), ["p", "p::doc/p"]);
    assert!(ran.record("chatty").duration_us.is_some());

    let of_library = &logged.records()[..4];
    for options in [
        "-q",
        "-- --nocapture",
        "-- --show-output --color always --test-threads 3",
        "-- -Zunstable-options --format json",
        "-- -Zunstable-options --report-time --shuffle",
    ] {
        let ran = project.run(&format!("cargo test --lib {options}"));
        assert_eq!(ran.records(), of_library, "{options}");
        assert!(ran.record("bad").output.as_ref().unwrap().ends_with("right: 2"), "{options}");
        assert_eq!(ran.evidence.run.unwrap().gaps, [""; 0], "{options}");
    }
    project.run("cargo test --lib -q -- --ignored").expect(Passed, [1, 0, 0, 0]);
    project.run("cargo test --lib later").expect(NoTests, [0, 0, 1, 0]);
    project.run("cargo test --lib no_such").expect(NoTests, [0; 4]);
    let junit = project.run("cargo test --lib panics -- -Zunstable-options --format junit");
    assert!(junit.expect(Incomplete, [0, 0, 0, 1]).reason.unwrap().contains("JSON format"));
}

#[test]
fn a_suite_that_the_log_disturbs_is_told_of_the_key_and_passes_with_it() {
    let tests = [
        "if std::env::args().len() > 1 { std::process::exit(2) }",
        "let args = Vec::from_iter(std::env::args().skip(1)); assert!(args.is_empty(), \"{args:?}\")",
        r#"if std::env::var_os("AGAIN").is_none() {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            assert!(again.args(std::env::args().skip(1)).env("AGAIN", "1").status().unwrap().success());
        }"#,
        #[cfg(unix)]
        r#"extern "C" { fn close(fd: i32) -> i32; } for fd in 3..256 { unsafe { close(fd) }; }"#,
        #[cfg(unix)]
        r#"extern "C" { fn dup2(from: i32, to: i32) -> i32; } unsafe { dup2(2, 3) };"#,
    ];
    for test in tests {
        let mut project = Project::library(&format!("#[test] fn t() {{ {test} }}"));
        let ran = project.run("cargo test");
        assert_ne!(ran.evidence.verdict, Some(Passed), "{test}");
        assert!(ran.details.warnings[0].contains(r#"`plain-suites = ["p"]`"#), "{test}");
        project.suites.plain = toki_evidence::suite_globs(["p"]).unwrap();
        let ran = project.compare("cargo test");
        ran.expect(Passed, [1, 0, 0, 0]);
        assert_eq!(ran.details.judged_by["p"], JudgedBy::Output);
    }
}

#[test]
fn an_ordinary_failure_brings_no_advice() {
    assert_eq!(mixed().run("cargo test --lib").details.warnings, [""; 0]);
}

#[test]
fn a_plain_suite_that_quits_is_incomplete_even_after_a_childs_summary() {
    let mut project = Project::library(
        r#"#[test] fn a() {}
        #[test] fn b_quits() {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            child.args(["--exact", "c"]).status().unwrap();
            std::process::exit(0)
        }
        #[test] fn c() {}"#,
    );
    project.suites.plain = toki_evidence::suite_globs(["p"]).unwrap();
    let findings = project.compare("cargo test").expect(Incomplete, [1, 0, 0, 2]);
    assert!(findings.reason.unwrap().contains("before all of its tests had reported"));
}

#[test]
fn the_commands_own_log_is_left_to_it() {
    let project = mixed();
    project.compare("cargo test --lib panics -- --logfile own.log").expect(Passed, [1, 0, 0, 0]);
    assert_eq!(std::fs::read_to_string(project.root().join("own.log")).unwrap(), "ok panics\n");
}

#[cfg(unix)]
#[test]
fn a_toolchain_without_the_log_is_judged_by_its_output() {
    use std::{fs, os::unix::fs::PermissionsExt};

    let path = std::env::var("PATH").unwrap();
    let refusal =
        "case \"$*\" in *--logfile*) echo \"Unrecognized option: 'logfile'\" >&2; exit 101;; esac";
    let mut project = mixed();
    for tool in ["rustc", "rustdoc"] {
        let script = format!("#!/bin/sh\n{refusal}\nPATH='{path}' exec {tool} \"$@\"");
        project = project.file(&format!("bin/{tool}"), &script);
        let file = project.root().join("bin").join(tool);
        fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{path}", project.root().join("bin").display());
    let ran = project.variable("PATH", &path).run("cargo test -- --skip bad");
    ran.expect(Passed, [3, 0, 2, 0]);
    assert_eq!(Vec::from_iter(ran.details.judged_by.into_values()), [JudgedBy::Output; 2]);
}
