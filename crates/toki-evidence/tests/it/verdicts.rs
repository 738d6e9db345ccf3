//! The verdicts of `cargo test`.

use toki_model::{Exit, Selection, TestId, Verdict::*};

use crate::fixture::{COLLECT, Project};

const MIXED: &str =
    "#[test] fn one() {} #[test] fn two() {} #[test] #[ignore = \"not\\nok now\"] fn later() {}";

#[test]
fn a_run_in_which_nothing_ran_is_no_pass() {
    let project = Project::library(MIXED).file("tests/empty.rs", "");
    project.run("cargo test").expect(Passed, [2, 0, 1, 0]);
    project.run("cargo test no_such").expect(NoTests, [0; 4]);
    project.run("cargo test later").expect(NoTests, [0, 0, 1, 0]);
    project.run("cargo test --test empty").expect(NoTests, [0; 4]);
}

#[test]
fn only_what_the_filters_select_is_counted() {
    let project = Project::library(MIXED);
    for (line, counts) in [
        ("cargo -q t one", [1, 0, 0, 0]),
        ("cargo test -- --skip one", [1, 0, 1, 0]),
        ("cargo test -- --exact -- one two", [2, 0, 0, 0]),
        ("cargo test -- --ignored", [1, 0, 0, 0]),
        ("cargo test -- --include-ignored --test-threads 3", [3, 0, 0, 0]),
    ] {
        project.run(line).expect(Passed, counts);
    }
}

#[test]
fn a_command_that_runs_no_tests_has_no_verdict() {
    let project = Project::library(MIXED);
    for line in
        ["cargo test --no-run", "cargo test -- --list", "cargo test -h", "cargo check", "cargo -vV"]
    {
        assert_eq!(project.compare(line).evidence, Default::default(), "{line}");
    }
}

#[test]
fn what_a_test_prints_is_never_evidence() {
    let project = Project::library(
        r#"#[test] fn a_forges() {
            std::thread::spawn(|| {
                println!("\ntest ghost ... ok\ntest b_quits ... ok\ntest c_never_starts ... ok\nok b_quits");
                println!("test result: ok. 3 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out");
                println!("{}", r"{'reason':'build-finished','success':false}".replace('\'', "\""));
            }).join().unwrap();
        }
        #[test] fn b_quits() { std::process::exit(0) }
        #[test] fn c_never_starts() {}"#,
    );
    let ran = project.compare("cargo test -- --nocapture");
    assert_eq!(ran.exit, Exit::exited(0));
    let findings = ran.expect(Incomplete, [1, 0, 0, 2]);
    assert_eq!(
        findings.unreported,
        ["b_quits", "c_never_starts"].map(|name| TestId::new("p", name))
    );
    assert!(findings.reason.unwrap().contains("before all of its tests had reported"));
    assert_eq!(project.run("cargo test forges -- --nocapture").records(), ["p a_forges: passed"]);
}

#[test]
fn a_crash_is_incomplete_and_cargo_still_names_its_signal() {
    let project = Project::library(
        "#[test] fn a() {} #[test] fn b_aborts() { std::process::abort() }
         #[test] fn c_segfaults() { unsafe { (8 as *mut u8).write_volatile(0) } }",
    );
    project.compare("cargo test").expect(Incomplete, [1, 0, 0, 2]);
    project.compare("cargo test segfaults").expect(Incomplete, [0, 0, 0, 1]);
}

#[test]
fn failures_have_their_own_output_with_or_without_fail_fast() {
    let project = Project::library(
        r#"#[test] fn same() { println!("in the library"); assert_eq!(1, 2) }
        #[test] #[should_panic] fn calm() {}
        #[test] fn fine() { println!("unrelated") }"#,
    )
    .file("tests/it.rs", r#"#[test] fn same() { panic!("in the other") } #[test] fn fine() {}"#);
    project.compare("cargo test").expect(Failed, [1, 2, 0, 0]);
    for options in ["-- --show-output", "-q", "-- --nocapture"] {
        let ran = project.compare(&format!("cargo test --no-fail-fast {options}"));
        let [calm, library, other] = &ran.expect(Failed, [2, 3, 0, 0]).failures[..] else {
            panic!()
        };
        assert!(calm.output.contains("did not panic"), "{calm:?}");
        assert!(library.output.ends_with("right: 2"), "{library:?}");
        assert_eq!(library.output.starts_with("in the library"), options != "-- --nocapture");
        assert!(other.suite == "p::it" && other.output.ends_with("in the other"), "{other:?}");
    }
}

#[test]
fn shuffling_and_libtests_other_formats_change_no_result() {
    let project = Project::library(MIXED).variable("RUSTC_BOOTSTRAP", "1");
    for options in ["--shuffle-seed 7", "--format json --report-time", "--format junit"] {
        let ran = project.run(&format!("cargo test -- -Zunstable-options {options}"));
        assert_eq!(ran.records(), ["p later: skipped", "p one: passed", "p two: passed"]);
        ran.expect(Passed, [2, 0, 1, 0]);
    }
}

#[test]
fn suites_are_named_as_nextest_names_them() {
    let test = "#[test] fn t() {} #[allow(dead_code)] fn main() {}";
    let project = Project::empty()
        .file("Cargo.toml", "[workspace]\nmembers = ['a-b', 'macros']\nresolver = '2'")
        .package("a-b/", "a-b", "2021", "")
        .package("macros/", "macros", "2021", "[lib]\nproc-macro = true");
    let files = [
        "a-b/src/lib.rs",
        "a-b/src/main.rs",
        "a-b/tests/a_b.rs",
        "a-b/benches/x.rs",
        "a-b/examples/x.rs",
        "macros/src/lib.rs",
    ];
    let project = files.iter().fold(project, |project, file| project.file(file, test));
    let suites = ["a-b", "a-b::a_b", "a-b::bench/x", "a-b::bin/a-b", "a-b::example/x", "macros"];
    let ran = project.run("cargo test --all-targets");
    ran.expect(Passed, [6, 0, 0, 0]);
    assert_eq!(ran.records(), suites.map(|suite| format!("{suite} t: passed")));
}

#[test]
fn one_file_may_be_a_test_and_a_benchmark_with_different_harnesses() {
    let targets = "[[test]]\nname = 'both'\n\
                   [[bench]]\nname = 'both'\npath = 'tests/both.rs'\nharness = false";
    let project = Project::empty()
        .package("", "p", "2021", targets)
        .file("tests/both.rs", "#[test] fn t() {} #[allow(dead_code)] fn main() {}");
    let ran = project.run("cargo test --all-targets");
    assert_eq!(ran.records(), ["p::bench/both both: passed", "p::both t: passed"]);
}

#[test]
fn the_suites_that_fail_fast_left_out_are_named() {
    let documented = "//! ```\n//! panic!()\n//! ```\n";
    let project = Project::empty()
        .file("Cargo.toml", "[workspace]\nmembers = ['a', 'b', 'c']\nresolver = '2'")
        .package("a/", "a", "2021", "[dependencies]\nc.path = '../c'")
        .file("a/src/lib.rs", &format!("{documented}#[test] fn bad() {{ panic!() }}"))
        .file("a/tests/it.rs", "#[test] fn t() {}")
        .package("b/", "b", "2021", "")
        .file("b/src/lib.rs", documented)
        .package("c/", "c", "2021", "")
        .file("c/src/lib.rs", documented);
    for (line, left_out) in [
        ("cargo test -p a -p b", &["a::it", "b", "a::doc/a", "b::doc/b"][..]),
        ("cargo test -p a bad", &["a::it"]),
        ("cargo test -p a --lib", &[]),
        ("cargo test --doc --workspace --exclude c", &["b::doc/b"]),
        ("cargo test -p a --no-fail-fast", &[]),
    ] {
        let ran = project.run(line);
        let suites = Vec::from_iter(ran.details.not_run.iter().map(|entry| &*entry.suite));
        assert_eq!(suites, left_out, "{line}");
        assert_eq!(ran.evidence.verdict, Some(Failed));
        assert_eq!(ran.evidence.run.unwrap().gaps, [""; 0], "{line}");
    }
}

#[test]
fn a_manifests_tests_must_all_run() {
    let mut project = Project::library(MIXED);
    for (name, line, verdict, counts) in [
        ("one", "cargo test", Passed, [2, 0, 1, 0]),
        ("one", "cargo test two", Incomplete, [1, 0, 0, 1]),
        ("later", "cargo test", Incomplete, [2, 0, 1, 0]),
    ] {
        project.selection = Some(Selection { tests: vec![TestId::new("p", name)] });
        let findings = project.run(line).expect(verdict, counts);
        assert_eq!(findings.unreported.len(), usize::from(verdict == Incomplete));
    }
}

#[test]
fn without_evidence_the_command_still_runs_and_the_verdict_says_why() {
    let mut project = Project::library(MIXED);
    project.helper = project.root().join("absent");
    let findings = project.compare("cargo test").expect(Incomplete, [0; 4]);
    assert!(findings.reason.unwrap().contains("cannot set up"));
}

#[cfg(unix)]
#[test]
fn results_that_cannot_be_saved_give_no_pass() {
    let project = Project::library(
        r#"#[test] fn t() {
            let log = std::path::PathBuf::from(std::env::args().nth(1).unwrap().replace("--logfile=", ""));
            std::fs::remove_file(log.with_file_name("journal.jsonl")).unwrap();
        }"#,
    );
    let findings = project.run("cargo test").expect(Incomplete, [0; 4]);
    assert!(findings.reason.unwrap().contains("could not be saved"));
}

#[test]
#[ignore = "needs a nightly toolchain"]
fn each_toolchain_is_probed_for_itself() {
    let project = Project::empty()
        .package("", "p", "2024", "")
        .file("src/lib.rs", "//! ```\n//! ```\n#[test] fn t() {}");
    for (line, nightly) in [("cargo test -v", false), ("cargo +nightly test -v", true)] {
        let ran = project.compare(line);
        ran.expect(Passed, [2, 0, 0, 0]);
        let toolchain = ran.evidence.run.unwrap().configuration.toolchain.unwrap();
        assert_eq!(toolchain.contains("nightly"), nightly);
    }
}

#[test]
fn a_nested_cargo_or_toki_adds_no_records() {
    let project = Project::library(
        r#"#[test] fn outer() {
            let (cargo, collect) = (env!("CARGO"), std::env::var("COLLECT").unwrap());
            for words in [&[cargo, "test"][..], &[&collect, "out", "cargo", "test"]] {
                let status = std::process::Command::new(words[0]).args(&words[1..]).current_dir("inner").status();
                assert!(status.unwrap().success());
            }
        }"#,
    )
    .package("inner/", "inner", "2021", "[workspace]")
    .file("inner/src/lib.rs", "#[test] fn inner() {}")
    .variable("COLLECT", COLLECT);
    let ran = project.run("cargo test");
    ran.expect(Passed, [1, 0, 0, 0]);
    let inner = std::fs::read_to_string(project.root().join("inner/out/findings.json")).unwrap();
    assert!(inner.starts_with(r#"{"verdict":"passed","tests":{"selected":1,"#), "{inner}");
}

#[test]
fn no_secret_reaches_the_evidence() {
    let project =
        Project::library(r#"#[test] fn leaks() { panic!("it is {}", env!("API_TOKEN")) }"#)
            .file("build.rs", r#"fn main() { println!("cargo:warning={}", env!("API_TOKEN")) }"#)
            .variable("API_TOKEN", "hunter2");
    let ran = project.run("cargo test");
    let findings = ran.expect(Failed, [0, 1, 0, 0]);
    assert!(findings.failures[0].output.ends_with("it is [secret]"));
    assert!(findings.diagnostics[0].message.ends_with("[secret]"));
    assert!(!serde_json::to_string(&ran.evidence).unwrap().contains("hunter2"));
}

#[test]
fn a_redefined_alias_gets_its_hooks_before_the_tests_arguments() {
    let alias = "alias.t = 'test -- --nocapture'";
    let project = Project::library("#[test] fn one() {}").file(".cargo/config.toml", alias);
    project.compare("cargo t").expect(Passed, [1, 0, 0, 0]);
}

#[test]
fn the_configuration_follows_features_but_not_filters_or_a_damaged_cache() {
    let project = Project::library(MIXED);
    let id = |line| project.run(line).evidence.run.unwrap().configuration.id().unwrap();
    let first = id("cargo test");
    let cached: Vec<_> = std::fs::read_dir(project.cache()).unwrap().flatten().collect();
    assert_eq!(cached.len(), 1);
    std::fs::write(cached[0].path(), "{").unwrap();
    assert_eq!(id("cargo test -q one"), first);
    assert_ne!(id("cargo test --all-features"), first);
}

#[test]
fn every_test_of_a_large_binary_is_counted_and_timed() {
    let count = std::env::var("TOKI_TEST_COUNT").map_or(500, |count| count.parse().unwrap());
    let source: String = (0..count).map(|index| format!("#[test] fn t{index}() {{}}\n")).collect();
    let ran = Project::library(&source).run("cargo test -- --test-threads 4");
    ran.expect(Passed, [count, 0, 0, 0]);
    assert!(ran.evidence.run.unwrap().records().all(|(_, test)| test.duration_us.is_some()));
}

#[cfg(unix)]
#[test]
fn a_killed_run_keeps_what_had_reported() {
    let mut project = Project::library(
        r#"#[test] fn a() {}
        #[test] fn b_hangs() {
            // Waits until the result of `a` has reached the journal, which lies beside the log.
            let journal = std::path::Path::new(&std::env::args().nth(1).unwrap().replace("--logfile=", "")).with_file_name("journal.jsonl");
            while !std::fs::read_to_string(&journal).unwrap().contains("ok a") {}
            println!("hanging");
            loop { std::thread::park() }
        }"#,
    );
    for ending in [toki_model::Exit::TIMED_OUT, toki_model::Exit::OUT_OF_MEMORY] {
        project.kill_at = Some(("hanging", ending));
        let ran = project.run("cargo test -- --nocapture");
        let findings = ran.expect(Incomplete, [1, 0, 0, 1]);
        assert_eq!(findings.unreported, [TestId::new("p", "b_hangs")]);
        assert!(findings.failures.is_empty(), "a limit blames no test");
    }
}

#[cfg(unix)]
#[test]
fn a_process_that_a_test_leaves_behind_delays_nothing() {
    let project = Project::library(
        r#"extern "C" { fn fork() -> i32; }
        #[test] fn leaks() { if unsafe { fork() } == 0 { loop { std::thread::park() } } }"#,
    );
    project.run("cargo test").expect(Passed, [1, 0, 0, 0]);
}
