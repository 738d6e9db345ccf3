//! Targets with `harness = false`.

use std::{env, fs, path::Path};

use toki_model::{JudgedBy, Selection, TestId, Verdict::*};

use crate::fixture::Project;

const TARGET: &str = "[[test]]\nname = 'own'\nharness = false";

/// A libtest-mimic suite. Each word of `CASES` is a case, whose first letters say what it does.
const MIMIC: &str = r#"
    use libtest_mimic::{Arguments, Completion, Trial};
    fn main() {
        let cases = std::env::var("CASES").unwrap().replace("PID", &std::process::id().to_string());
        assert!(cases != "broken", "no fixtures");
        assert!(cases != "mends" || std::fs::File::create_new("mended").is_err(), "it was stale");
        if cases.starts_with("fails-later") {
            let set_up = vec![Trial::test("set-up", || Ok(()))];
            libtest_mimic::run(&Arguments::default(), set_up).exit_if_failed();
        }
        let is_listing = std::env::args().any(|arg| arg == "--list");
        let cases = if is_listing { &cases } else { cases.trim_end_matches("only-listed") };
        let trials = cases.split_whitespace().map(|word| {
            let (kind, name) = word.split_once(':').unwrap_or(("", word));
            if name == "gives-up" {
                return Trial::ignorable_test(name, || Ok(Completion::ignored_with("no device")));
            }
            let (action, is_run) = (name.to_owned(), kind == "run");
            let trial = Trial::test(name, move || match &action[..4] {
                "fail" => Err(format!("{action} is wrong").into()),
                "quit" => std::process::exit(0),
                "once" => std::fs::File::create_new("ran").map(drop).map_err(Into::into),
                "kind" if is_run => Err("as a program".into()),
                _ => Ok(print!("no end of line")),
            });
            trial.with_kind(kind).with_ignored_flag(name.starts_with("skip"))
        });
        let arguments = if cases == "once" { Arguments::default() } else { Arguments::from_args() };
        libtest_mimic::run(&arguments, trials.collect()).exit()
    }"#;

/// The project of [`MIMIC`], which builds from what Cargo downloaded for this crate's tests.
fn mimic() -> Project {
    let lock = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../Cargo.lock");
    let home = toki_cargo::tool_home(&Vec::from_iter(env::vars_os()), "CARGO_HOME", ".cargo");
    Project::empty()
        .package("", "p", "2021", &format!("[dev-dependencies]\nlibtest-mimic = '0.8'\n{TARGET}"))
        .file("Cargo.lock", &fs::read_to_string(lock).unwrap())
        .file("tests/own.rs", MIMIC)
        .variable("CARGO_HOME", home.unwrap().to_str().unwrap())
        .variable("CARGO_NET_OFFLINE", "true")
}

/// One test, since compiling the library takes longer than all the runs.
#[test]
fn a_libtest_mimic_suite_is_judged_by_its_cases() {
    let mut project = mimic().variable("CASES", "good ui:failing run:good-too skipped");
    let records = [
        "p::own [run] good-too: passed",
        "p::own [ui] failing: failed",
        "p::own good: passed",
        "p::own skipped: skipped",
    ];
    for options in ["", " --test-threads=1", " --test-threads=3", " -q", " --format=json"] {
        let ran = project.run(&format!("cargo test --{options}"));
        assert_eq!(ran.records(), records, "{options}");
        assert!(ran.expect(Failed, [2, 1, 1, 0]).failures[0].output.contains("failing is wrong"));
        assert_eq!(ran.details.judged_by["p::own"], JudgedBy::Output);
    }

    for (cases, options, verdict, counts) in [
        ("good failing", " good", Passed, [1, 0, 0, 0]),
        ("good failing", " no_such", NoTests, [0; 4]),
        ("good", " --ignored", NoTests, [0; 4]),
        ("good skipped", " --ignored", Passed, [1, 0, 0, 0]),
        ("good", " --bench", NoTests, [0, 0, 1, 0]),
        ("", "", NoTests, [0; 4]),
        ("good quit good-too", " --test-threads=1", Incomplete, [0, 0, 0, 3]),
        ("failing quit", " --test-threads=1", Failed, [0, 1, 0, 1]),
        ("good-PID good", "", Passed, [2, 0, 0, 0]),
        ("good gives-up failing", " --test-threads=2", Failed, [1, 1, 1, 0]),
        ("good only-listed", "", Incomplete, [1, 0, 0, 1]),
        ("fails-later", "", Failed, [1, 1, 0, 0]),
        ("mends", "", Incomplete, [1, 0, 0, 0]),
        // The terse format does not say which of the two failed.
        ("check:kind run:kind", " -q", Failed, [0, 1, 0, 0]),
        ("good", " --no-such-option", Failed, [0, 1, 0, 0]),
        ("good", " --logfile own.log", Incomplete, [0; 4]),
        // It ignores `--list`, and would fail if it ran twice.
        ("once", "", Passed, [1, 0, 0, 0]),
    ] {
        project = project.variable("CASES", cases);
        project.run(&format!("cargo test --{options}")).expect(verdict, counts);
    }

    project = project.variable("CASES", "broken");
    let failures = project.run("cargo test").expect(Failed, [0, 1, 0, 0]).failures;
    assert!(failures[0].name == "own" && failures[0].output.contains("no fixtures"));

    project.selection = Some(Selection { tests: vec![TestId::new("p::own", "own")] });
    for (cases, line, verdict, counts) in [
        ("good good-too", "cargo test", Passed, [3, 0, 0, 0]),
        ("good good-too", "cargo test too", Incomplete, [1, 0, 1, 0]),
        ("", "cargo test", Incomplete, [0, 0, 1, 0]),
    ] {
        project = project.variable("CASES", cases);
        project.run(line).expect(verdict, counts);
    }
}

#[test]
fn any_other_harness_is_one_test_and_runs_once() {
    let project = Project::empty().package("", "p", "2021", TARGET).file(
        "tests/own.rs",
        r#"fn main() {
            std::fs::File::create_new("ran").unwrap();
            assert!(std::env::args().all(|arg| !["--logfile", "--list", "fail"].contains(&&*arg)));
        }"#,
    );
    for (line, verdict, counts) in [
        ("cargo test", Passed, [1, 0, 0, 0]),
        ("cargo test -- --include-ignored", Passed, [1, 0, 0, 0]),
        ("cargo test no_such", NoTests, [0, 0, 1, 0]),
        ("cargo test -- --ignored", NoTests, [0, 0, 1, 0]),
        ("cargo test -- --bench", NoTests, [0, 0, 1, 0]),
        ("cargo test -- --own-option=1", Passed, [1, 0, 0, 0]),
        ("cargo test fail", Failed, [0, 1, 0, 0]),
    ] {
        let ran = project.run(line);
        ran.expect(verdict, counts);
        assert_eq!(ran.details.judged_by["p::own"], JudgedBy::ExitStatus);
        fs::remove_file(project.root().join("ran")).unwrap();
    }
}
