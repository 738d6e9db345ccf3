//! `--parallel` runs the suites of `cargo test` at once, and reads as if Cargo had run them.

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{ControlledCommand, Lab, Repo};

/// Adds the suite `shop::NAME`, whose one test `visits` is a controlled command.
fn controlled_suite(repo: &Repo, name: &str) -> ControlledCommand {
    let controlled = ControlledCommand::new();
    repo.write(
        &format!("tests/{name}.rs"),
        format!("#[test] fn visits() {{ {} }}", controlled.code()),
    );
    controlled
}

#[test]
fn binaries_and_doctests_overlap_and_each_prints_in_one_piece() {
    let (lab, doc) = (Lab::new(), ControlledCommand::new());
    let repo = lab.library(&format!("/*!\n```\n{}\n```\n*/", doc.code()));
    repo.enable_doctests();
    let (a, b) = (controlled_suite(&repo, "a"), controlled_suite(&repo, "b"));
    let toki = lab.home("user").within(&repo);

    let client = toki.spawn("--parallel --plain-suites shop::b cargo test --no-fail-fast");
    let (mut a, mut b, doc) = (a.next_run(), b.next_run(), doc.next_run());
    a.instruct("print a1");
    b.instruct("print b1").instruct("print b2").instruct("fail");
    client.wait_for_stderr("error: test failed, to rerun pass `-p shop --test b`");
    a.instruct("print a2").instruct("pass");
    client.wait_for_stdout("a2");
    doc.let_pass();

    let ran = client.finish().exited(101);
    assert!(ran.stdout.contains("b1\nb2\n") && ran.stdout.contains("a1\na2\n"), "{ran}");
    let at = |text| ran.stderr.find(text).unwrap_or_else(|| panic!("{text}: {ran}"));
    let lines = ["Running tests/b.rs", "error: test", "Running tests/a.rs", "Doc-tests shop"];
    assert!(lines.map(at).is_sorted(), "{ran}");
    assert!(ran.stderr.contains("error: 1 target failed:\n    `-p shop --test b`\n"), "{ran}");
    assert!(!ran.stderr.contains(['\x1d', '\x1f']) && !ran.stderr.contains("logfile"), "{ran}");

    let summary = toki.json("show last");
    assert_eq!([&summary["tests"]["passed"], &summary["tests"]["failed"]], [2, 1], "{summary}");
    assert!(summary["failures"][0]["output"].as_str().unwrap().contains("told to fail"));
    assert_eq!(summary["parallel"], true);
}

#[test]
fn serial_suites_take_turns_and_the_one_that_failed_goes_first_and_stops_the_rest() {
    let lab = Lab::new();
    let repo = lab.library("");
    let [a, b, other] = ["db_a", "db_b", "other"].map(|name| controlled_suite(&repo, name));
    repo.write("toki.toml", "parallel = true\nserial-suites = ['shop::db*']");
    let toki = lab.home("user").within(&repo);

    let client = toki.spawn("--json cargo test");
    let first = a.next_run();
    other.next_run().let_pass();
    assert!(b.waiting().is_none());
    first.let_pass();
    b.next_run().instruct("fail");
    client.finish().exited(101);

    let client = toki.spawn("--json cargo test");
    let (mut first, beside) = (b.next_run(), other.next_run());
    first.instruct("fail");
    beside.let_pass();
    let summary = client.finish().exited(101).json();
    assert_eq!(summary["notRun"], json!([{ "suite": "shop::db_a", "reason": "fail-fast" }]));
    assert_eq!((&summary["verdict"], summary.get("partial")), (&json!("failed"), None));
    assert!(a.waiting().is_none());

    let client = toki.spawn("--json --no-parallel cargo test");
    [a, b, other].iter().for_each(|suite| suite.next_run().let_pass());
    assert_eq!(client.finish().succeeded().json().get("parallel"), None);
    assert_eq!(toki.json("tests flaky"), json!([]), "the suites may have clashed");
    assert_eq!(toki.json("cargo check")["exitCode"], 0);
}

#[test]
fn ctrl_c_ends_every_suite_and_shows_which_were_running() {
    let lab = Lab::new();
    let repo = lab.library("");
    let suites = ["a", "b"].map(|name| controlled_suite(&repo, name));
    let toki = lab.home("user").within(&repo);
    let client = toki.spawn("--parallel cargo test");
    let runs = suites.each_ref().map(ControlledCommand::next_run);
    client.signal(Signal::INT);
    client.finish().exited(130);
    runs.into_iter().for_each(|run| run.wait_until_gone());
    let log = toki.run("logs last").stderr;
    assert!(log.contains("Running tests/a.rs") && log.contains("Running tests/b.rs"), "{log}");
}

#[test]
fn a_time_out_ends_every_suite_and_names_the_tests_that_hung() {
    let lab = Lab::new();
    let repo = lab.library("");
    let suites = ["a", "b"].map(|name| controlled_suite(&repo, name));
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test --no-run").succeeded();
    let client = toki.spawn("--json --parallel --timeout 5s cargo test");
    let runs = suites.each_ref().map(ControlledCommand::next_run);
    let summary = client.finish().exited(124).json();
    runs.into_iter().for_each(|run| run.wait_until_gone());
    assert_eq!(
        (&summary["verdict"], &summary["tests"]["missing"]),
        (&json!("incomplete"), &json!(2))
    );
}

#[test]
fn a_suite_that_quits_or_aborts_is_no_pass_and_a_failed_build_starts_none() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    repo.write("tests/quits.rs", "#[test] fn t() { std::process::exit(0) }");
    let toki = lab.home("user").within(&repo);
    let summary = toki.run("--json --parallel cargo test").exited(4).json();
    assert_eq!(summary["unreported"], json!([{ "suite": "shop::quits", "name": "t" }]));

    repo.write("tests/quits.rs", "#[test] fn t() { std::process::abort() }");
    let stderr = toki.run("--parallel cargo test").exited(101).stderr;
    assert!(stderr.contains("Caused by:\n  process didn't exit successfully"), "{stderr}");

    repo.write("tests/quits.rs", "fn broken(");
    let summary = toki.run("--json --parallel cargo test").exited(101).json();
    assert_eq!((&summary["verdict"], &summary["tests"]["selected"]), (&json!("failed"), &json!(0)));
}
