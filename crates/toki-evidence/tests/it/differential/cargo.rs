//! `cargo test`. One project is built once, and its tests do what the variable `DO` says.

use std::sync::LazyLock;

use regex::Regex;
use toki_evidence::{SuitePlan, suite_globs};
use toki_model::Verdict::*;

use super::{Comparison, RunnerCounts};
use crate::fixture::Project;

/// Adds up libtest's summaries.
fn counts(output: &str) -> RunnerCounts {
    static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored").unwrap()
    });
    let sum = |group: usize| {
        SUMMARY.captures_iter(output).map(|it| it[group].parse::<usize>().unwrap()).sum::<usize>()
    };
    RunnerCounts { passed: sum(1), failed: sum(2), skipped: Some(sum(3)) }
}

const LIBRARY: &str = r#"
/// ```
/// p::act("doc")
/// ```
/// ```ignore
/// ```
pub fn act(name: &str) {
    match std::env::var("DO").unwrap().split_once('-').filter(|(_, test)| *test == name) {
        Some(("fail", _)) => panic!("{name} is wrong"),
        Some(("quit", _)) => std::process::exit(0),
        Some(("abort", _)) => std::process::abort(),
        _ => println!("test {name} ... FAILED"),
    }
}
#[test] fn unit() { act("unit") }
#[test] #[should_panic] fn panics() { panic!() }
#[test] #[ignore = "slow"] fn later() { act("later") }
"#;

const INTEGRATION: &str = r#"#[test] fn outer() { p::act("outer") } #[test] fn other() {}"#;

/// Compares each command line under each value of `DO`, with the project as `adjust` leaves it.
fn compare_all(adjust: impl FnOnce(Project) -> Project) {
    let project = Project::empty()
        .package("", "p", "2021", "")
        .file("src/lib.rs", LIBRARY)
        .file("tests/it.rs", INTEGRATION);
    let mut comparison = Comparison { project: adjust(project), counts };
    for (action, lines) in [
        ("", &["", " -q --tests", " unit", " no_such", " --lib -- --ignored", " --lib later"][..]),
        ("", &[" --tests -- --skip o --exact", " --tests -- --nocapture", " --lib -- --bench"]),
        ("fail-unit", &["", " --no-fail-fast", " --tests other", " --lib -q -- --test-threads 3"]),
        ("fail-outer", &[" --tests", " --tests -- --show-output", " --tests -- --skip outer"]),
        ("fail-later", &[" --lib", " --lib -- --include-ignored"]),
        ("fail-doc", &[" --doc"]),
    ] {
        comparison.project = comparison.project.variable("DO", action);
        for line in lines {
            // Under fail-fast, which suites have started by the first failure depends on the order.
            if !(comparison.project.suites.parallel && action == "fail-unit" && line.is_empty()) {
                comparison.agrees(&format!("cargo test{line}"));
            }
        }
    }
    for action in ["quit-outer", "abort-outer"] {
        comparison.project = comparison.project.variable("DO", action);
        let (_, ran) = comparison.run_both("cargo test --tests");
        assert_eq!(ran.evidence.verdict, Some(Incomplete), "{action}");
    }
}

#[test]
fn suites_that_write_a_log_agree() {
    compare_all(|project| project);
}

#[test]
fn plain_suites_agree() {
    compare_all(|mut project| {
        project.suites = SuitePlan { plain: suite_globs(["*"]).unwrap(), ..SuitePlan::default() };
        project
    });
}

#[cfg(unix)]
#[test]
fn suites_behind_a_runner_agree() {
    compare_all(|project| project.variable(&crate::runners::runner_variable(), "env VIA=runner"));
}

#[test]
fn suites_that_run_at_once_agree() {
    compare_all(|mut project| {
        project.suites.parallel = true;
        project
    });
}
