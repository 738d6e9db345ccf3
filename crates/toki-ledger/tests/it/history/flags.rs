//! What makes a test flaky, failing or slower, and what does not.

use toki_model::{AggregateOutcome, FLAG_LIFETIME, Machine, SourceId};

use super::*;

on_both!(
    nineteen_passes_and_a_failure_are_one_flake_in_twenty,
    a_failure_with_another_explanation_is_not_a_flake,
    a_retry_proves_a_flake_and_a_repeated_name_does_not,
    a_machine_outage_is_not_a_flake_and_a_broken_source_does_not_hide_one,
    an_outage_is_seen_across_the_reports_of_one_job,
    a_few_tests_that_only_fail_together_are_not_flaky,
    a_test_that_its_suite_no_longer_has_is_neither_failing_nor_flaky,
    a_suite_level_failure_is_cleared_when_the_suites_tests_run,
    a_rerun_of_an_old_commit_hides_no_breakage_and_a_revert_ends_it,
    flags_follow_the_filters_and_lapse,
    a_failing_test_has_its_last_good_and_first_bad_source,
    a_branch_fails_on_its_own_and_a_fix_clears_every_configuration,
    a_flaky_test_is_failing_only_once_chance_is_no_explanation,
    a_test_is_slower_only_on_comparable_machines,
);

const NONE: [&str; 0] = [];

fn on_windows(source: &str) -> ReportContext {
    ReportContext { platform: "windows-x86_64".parse().ok(), ..on(source) }
}

/// Returns the last good and first bad source of each failing test.
fn failing(f: &Fixture) -> Vec<(Option<SourceId>, SourceId)> {
    let failing = f.ledger.failing_tests(&everything()).unwrap().into_iter();
    failing
        .map(|it| (it.last_good.and_then(|run| run.source), it.first_bad.source.unwrap()))
        .collect()
}

fn nineteen_passes_and_a_failure_are_one_flake_in_twenty(f: &Fixture) {
    let runs: Vec<_> = (0..20).map(|_| on("a")).collect();
    for (number, run) in runs.iter().enumerate() {
        f.report(run, if number == 7 { "t- sound+" } else { "t+ sound+" });
    }
    f.report(&on("a"), "t. sound+");
    assert_eq!(f.flaky(&everything()), ["t 1/20"]);
    let flake = f.ledger.flaky_tests(&everything()).unwrap().remove(0);
    assert_eq!(
        [flake.passed_in.run_id, flake.failed_in.run_id],
        [6, 7].map(|n| runs[n].run_id.clone())
    );
    assert_eq!(
        flake.recent.iter().position(|&outcome| outcome == AggregateOutcome::Failed),
        Some(7)
    );
}

fn a_failure_with_another_explanation_is_not_a_flake(f: &Fixture) {
    f.report(&on("a"), "t-");
    for other in [
        on("edited"),
        on_windows("a"),
        ReportContext { configuration: "nightly".parse().ok(), ..on("a") },
        ReportContext { project: "other".parse().unwrap(), ..on("a") },
    ] {
        f.report(&other, "t+");
    }
    for cases in ["t-", "t+"] {
        f.report(&ReportContext { configuration: None, ..on("a") }, cases);
        f.report(&ReportContext { platform: None, ..on("a") }, cases);
        f.report(&ReportContext { source: None, ..on("a") }, cases);
    }
    assert_eq!(f.flaky(&everything()), NONE);
    f.report(&on("a"), "t+");
    assert_eq!(f.flaky(&named("s t")).len(), 1);
}

fn a_retry_proves_a_flake_and_a_repeated_name_does_not(f: &Fixture) {
    f.report(&ReportContext::of(everything().project), "retried~");
    f.report(&on("a"), "twin+ twin-");
    f.report(&on("a"), "twin- twin+");
    assert_eq!(f.flaky(&everything()), ["retried 1/2"]);
    assert_eq!(f.outcomes(&named("retried")), [TestOutcome::Passed, TestOutcome::Failed]);
    assert_eq!(f.outcomes(&named("twin")).len(), 4);
}

fn a_machine_outage_is_not_a_flake_and_a_broken_source_does_not_hide_one(f: &Fixture) {
    let all = |mark| (0..30).map(|number| format!("t{number}{mark} ")).collect::<String>();
    f.report(&on("a"), &all('-'));
    f.report(&on("a"), "t0+");
    assert_eq!(f.flaky(&everything()), NONE);
    f.report(&on("a"), &all('+'));
    assert_eq!((f.flaky(&everything()), failing(f)), (vec![], vec![]));

    f.report(&on("broken"), &(all('-') + "flake-"));
    f.report(&on("broken"), &(all('-') + "flake+"));
    assert_eq!(f.flaky(&everything()), ["flake 1/2"]);
    assert_eq!(failing(f).len(), 30);

    f.report(&on("retried"), &(all('~') + "flake+"));
    assert_eq!(f.flaky(&everything()).len(), 31);
}

fn an_outage_is_seen_across_the_reports_of_one_job(f: &Fixture) {
    for (job, mark) in [(on("a"), '-'), (on("a"), '+')] {
        for file in 0..12 {
            f.report(&job, &format!("t{file}{mark}"));
        }
    }
    assert_eq!(f.flaky(&everything()), NONE);
    f.report(&on("a"), "t3-");
    assert_eq!(f.flaky(&everything()), ["t3 1/2"]);
}

fn a_few_tests_that_only_fail_together_are_not_flaky(f: &Fixture) {
    let sound = (0..100).map(|number| format!("t{number}+ ")).collect::<String>();
    for cases in ["a- b- c-", "a- b- c-", "a+ b+ c+"] {
        f.report(&on("a"), &format!("{sound} {cases}"));
    }
    assert_eq!(f.flaky(&everything()), NONE);
    f.report(&on("a"), &format!("{sound} a~ b+ c+"));
    assert_eq!(f.flaky(&everything()), ["a 1/3"]);
}

fn a_test_that_its_suite_no_longer_has_is_neither_failing_nor_flaky(f: &Fixture) {
    let marked = || (f.flaky(&everything()).len(), failing(f).len());
    f.report(&on("a"), "old- flips~");
    // These may be another part of one run, a crash, and a build that lacks some tests.
    f.report(&on("a"), "other+");
    f.report(&on("b"), "other+ (suite)-");
    f.report(&ReportContext { configuration: "minimal".parse().ok(), ..on("c") }, "other+");
    assert_eq!(marked(), (1, 1));
    f.report(&on("c"), "new+ other+");
    assert_eq!(marked(), (0, 0));
}

fn a_suite_level_failure_is_cleared_when_the_suites_tests_run(f: &Fixture) {
    f.report(&on("a"), "(file)-");
    f.report(&on("b"), "t.");
    assert_eq!(failing(f), [(None, source("a"))]);
    f.report(&on("c"), "t+");
    assert_eq!(failing(f), []);
    f.report(&on("c"), "(file)- t+");
    assert_eq!(f.flaky(&everything()), ["(file) 1/2"]);
}

fn a_rerun_of_an_old_commit_hides_no_breakage_and_a_revert_ends_it(f: &Fixture) {
    let at = |commit: &str, source| ReportContext {
        commit: Some(commit.repeat(40).parse().unwrap()),
        ..on(source)
    };
    for (context, cases) in [(at("1", "a"), "t+"), (at("2", "b"), "t-"), (at("1", "a"), "t+")] {
        f.report(&context, cases);
    }
    assert_eq!(failing(f), [(Some(source("a")), source("b"))]);
    f.report(&at("3", "a"), "t+");
    assert_eq!(failing(f), []);
}

fn flags_follow_the_filters_and_lapse(f: &Fixture) {
    f.report(&on_windows("a"), "t~ broken-");
    f.report(&on("a"), "t+");
    let reported = Some(f.now());
    assert_eq!(f.flaky(&everything()), ["t 1/2"]);
    assert_eq!(f.flaky(&TestQuery { platform: on("").platform, ..everything() }), NONE);
    assert_eq!(f.flaky(&TestQuery { branch: "other".parse().ok(), ..everything() }), NONE);
    assert_eq!(f.flaky(&TestQuery { since: reported, ..everything() }), NONE);
    assert_eq!((f.flaky(&named("absent")), failing(f).len()), (vec![], 1));
    f.skip(FLAG_LIFETIME);
    assert_eq!((f.flaky(&everything()), failing(f)), (vec![], vec![]));
    assert_eq!(f.flaky(&TestQuery { until: reported, ..everything() }), ["t 1/2"]);
}

fn a_failing_test_has_its_last_good_and_first_bad_source(f: &Fixture) {
    for (source, cases) in [("a", "t-"), ("b", "t+"), ("c", "t+"), ("d", "t."), ("e", "t-")] {
        f.report(&on(source), cases);
    }
    f.skip(2 * FLAG_LIFETIME);
    f.report(&on("f"), "t-");
    f.report(&on("g"), "t. other+");
    assert_eq!(failing(f), [(Some(source("c")), source("e"))]);
    f.report(&on("h"), "t+");
    assert_eq!(failing(f), []);
}

fn a_branch_fails_on_its_own_and_a_fix_clears_every_configuration(f: &Fixture) {
    let on_topic = |source| ReportContext { branch: "topic".parse().ok(), ..on(source) };
    f.report(&on("a"), "t+");
    f.report(&ReportContext { configuration: "release".parse().ok(), ..on_topic("b") }, "t-");
    f.report(&on_topic("b"), "t+");
    f.report(&on("c"), "t+");
    assert_eq!(failing(f), [(Some(source("a")), source("b"))]);
    f.report(&on_topic("fixed"), "t+");
    assert_eq!(failing(f), []);
}

fn a_flaky_test_is_failing_only_once_chance_is_no_explanation(f: &Fixture) {
    for cases in ["t~", "t+", "t+", "t+"] {
        f.report(&on("a"), cases);
    }
    for broken in ["b", "c", "d"] {
        assert_eq!(failing(f), []);
        f.report(&on(broken), "t-");
    }
    assert_eq!(failing(f), [(Some(source("a")), source("b"))]);
}

fn a_test_is_slower_only_on_comparable_machines(f: &Fixture) {
    let run = |cores, ms: [u64; 3]| {
        let machine = Some(Machine { cores: Some(cores), ..Machine::default() });
        let mut cases = records("slowest+ middling+ changing+");
        for (case, ms) in cases.iter_mut().zip(ms) {
            case.duration_us = Some(ms * 1000);
        }
        for _ in 0..5 {
            ingest(&f.ledger, &ReportContext { machine: machine.clone(), ..on("a") }, &cases)
                .unwrap();
        }
        let slow = f.ledger.slow_tests(&TestQuery { limit: Some(1), ..everything() }).unwrap();
        let slower = |it: toki_model::Slowdown| (it.before_us / 1000, it.after_us / 1000);
        slow.into_iter().map(|it| (it.test.name, it.slower.map(slower))).collect::<Vec<_>>()
    };
    let slowest = ("slowest".to_owned(), None);
    run(64, [900, 500, 100]);
    assert_eq!(run(2, [9000, 5000, 1000]), std::slice::from_ref(&slowest));
    assert_eq!(run(64, [900, 500, 300]), [slowest, ("changing".to_owned(), Some((100, 300)))]);
}
