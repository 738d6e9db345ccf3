//! Several commands on one machine: how many run at once, the pool of jobs that they share, what a
//! waiting client is told, and what an overlap means for test history.

use serde_json::json;

use crate::fixture::{ControlledCommand, Lab};

/// Code for a build script that opens the jobserver that it was given, as `pipe`.
const OPEN_JOBSERVER: &str = r#"
    let flags = std::env::var("CARGO_MAKEFLAGS").unwrap();
    let descriptor = flags.rsplit('=').next().unwrap().split(',').next().unwrap();
    let pipe = std::fs::File::open(format!("/dev/fd/{descriptor}")).unwrap();
"#;

#[test]
fn with_no_set_up_four_commands_run_at_once() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let clients = [(); 4].map(|()| toki.spawn("cargo test"));
    let runs = [(); 4].map(|()| controlled.next_run());
    drop(runs);
    for client in clients {
        client.finish().succeeded();
    }
}

#[test]
fn a_bad_number_of_workers_is_refused() {
    let lab = Lab::new();
    for count in ["0", "65", "many"] {
        let toki = lab.home("user").with("TOKI_WORKERS", count);
        let problem = toki.assert_fails_with("list", "invalid_configuration");
        assert!(problem["message"].as_str().unwrap().contains("TOKI_WORKERS"), "{problem}");
    }
}

#[test]
fn a_waiting_client_is_told_what_it_waits_behind() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo).with("TOKI_WORKERS", "1");
    let running = toki.detach("--project bank cargo test");
    let controlled_run = controlled.next_run();
    let client = toki.spawn("cargo -vV");
    let rest = client.wait_for_stderr("waiting behind bank: `cargo test`, running for ");
    assert!(rest.ends_with(&format!(" on local ({running})")), "{rest}");
    controlled_run.let_pass();
    assert_eq!(client.finish().succeeded().stderr.matches("waiting behind").count(), 1);
}

#[test]
fn a_build_gets_every_token_and_another_gets_them_once_it_is_killed() {
    let tokens = std::thread::available_parallelism().unwrap().get() - 1;
    let (lab, controlled) = (Lab::new(), ControlledCommand::new());
    let (repo, pause, lock) = (lab.library(""), controlled.code(), lab.path("lock"));
    // The script fails if it gets the tokens while another holds them too.
    let script = format!(
        "fn main() {{
            {{ {pause} }}
            {OPEN_JOBSERVER}
            std::io::Read::read_exact(&mut &pipe, &mut [0; {tokens}]).unwrap();
            let lock = std::fs::File::create({lock:?}).unwrap();
            assert!(lock.try_lock().is_ok() || {tokens} == 0);
            {{ {pause} }}
        }}"
    );
    repo.write("build.rs", script);
    let toki = lab.home("user").within(&repo);
    let first = toki.detach("--project first cargo check");
    controlled.next_run().let_pass();
    let holding = controlled.next_run();

    let second = toki.spawn("--project second cargo check");
    controlled.next_run().let_pass();
    toki.run(&format!("cancel {first}")).succeeded();
    holding.wait_until_gone();
    controlled.next_run().let_pass();
    second.finish().succeeded();
}

#[test]
fn a_command_that_sets_its_jobs_stays_outside_the_pool_and_no_test_is_in_it() {
    let lab = Lab::new();
    let repo =
        lab.library(r#"#[test] fn plain() { std::env::var("CARGO_MAKEFLAGS").unwrap_err(); }"#);
    let toki = lab.home("user").within(&repo);
    let cases = [
        ("cargo test", true),
        ("cargo test -j 3", false),
        ("cargo test --config build.jobs=3", false),
        ("--env CARGO_BUILD_JOBS=3 cargo test", false),
    ];
    for (line, is_in_pool) in cases {
        // The pool's descriptors start at 100. Naming the case makes the script run again.
        let report = r#"println!("cargo:warning=pool={}", descriptor == "100");"#;
        repo.write(
            "build.rs",
            format!("fn main() {{ {OPEN_JOBSERVER} drop(pipe); {report} }} // {line}"),
        );
        let ran = toki.run(line).succeeded();
        assert!(ran.stderr.contains(&format!("pool={is_in_pool}")), "{line}: {ran}");
        assert!(!ran.stderr.contains("jobserver"), "{line}: {ran}");
    }
    // Joining the pool does not change which workspace a command needs.
    assert_eq!(toki.json("cargo test")["compiled"], 0);
}

#[test]
fn a_failure_that_overlapped_another_run_of_its_project_proves_no_flake() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let start = |options: &str| {
        (toki.spawn(&format!("--json {options} cargo test")), controlled.next_run())
    };

    let ((passing, passing_run), (failing, mut failing_run)) = (start(""), start(""));
    failing_run.instruct("fail");
    assert_eq!(failing.finish().exited(101).json()["overlapped"], true);
    passing_run.let_pass();
    assert_eq!(passing.finish().succeeded().json()["overlapped"], true);
    assert_eq!(toki.json("tests flaky"), json!([]));

    let ((other, other_run), (failing, mut failing_run)) = (start("--project bank"), start(""));
    assert_eq!(toki.json("cargo check").get("overlapped"), None);
    failing_run.instruct("fail");
    assert_eq!(failing.finish().exited(101).json().get("overlapped"), None);
    other_run.let_pass();
    other.finish().succeeded();
    let rate = toki.json("tests flaky")[0]["rate"].take();
    assert_eq!([&rate["failures"], &rate["tries"]], [1, 2]);
}

#[test]
fn stress_says_which_failures_overlapped_another_run() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let stress = toki.spawn("--json stress --runs 3 --jobs 2 cargo test");
    controlled.next_run().let_pass();
    let (mut failing, passing) = (controlled.next_run(), controlled.next_run());
    failing.instruct("fail");
    passing.let_pass();
    let report = stress.finish().exited(101).json();
    assert_eq!([&report["overlappedRuns"], &report["tests"][0]["overlappedFailures"]], [2, 1]);
}
