//! Every result is stored completely and once, and is deleted when it expires.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use toki_ledger::{Location, Policy, Session};
use toki_model::{
    AggregateOutcome, Code, Configuration, Durations, Execution, Exit, FailureHistory, Outcome,
    Problem, RequestId, Suite, TestRun,
};

use super::*;
use crate::fixture::{code, submission};

on_both!(
    a_repeated_report_is_stored_once,
    simultaneous_runs_on_two_coordinators_are_cross_checked,
    a_large_run_is_found_by_any_of_its_names,
    a_receipt_is_indexed_once_and_before_any_query,
    concurrent_calls_share_the_work_of_indexing,
    a_run_that_was_cut_short_flags_no_test,
    a_failure_has_its_history_as_of_its_run,
    retention_drops_old_runs_and_their_names,
    a_request_of_low_priority_waits_for_later_ones,
);

fn many(count: usize, mark: char) -> String {
    (0..count).map(|number| format!("t{number}{mark} ")).collect()
}

/// Runs a request through the ledger, whose receipt holds these test results.
fn run(f: &Fixture, worker: &Session, source_name: &str, cases: &str, exit: Exit) -> RequestId {
    conclude(f, worker, source_name, cases, Execution { exit, ..Execution::example() })
}

fn conclude(
    f: &Fixture,
    worker: &Session,
    source_name: &str,
    cases: &str,
    mut execution: Execution,
) -> RequestId {
    f.skip(TICK);
    let tests = records(cases);
    execution.source.identity = source(source_name);
    execution.evidence.run = Some(TestRun {
        configuration: Configuration { toolchain: Some("1".to_owned()), ..Default::default() },
        selected: tests.len(),
        suites: vec![Suite { name: "s".to_owned(), durations: Durations::Measured, tests }],
        ..TestRun::default()
    });
    let (id, fence) = f.begun(worker);
    let outcome = Outcome::Finished(Box::new(execution));
    assert_eq!(f.ledger.conclude(worker, &fence, &outcome, None), Ok(Ok(())));
    id
}

fn a_repeated_report_is_stored_once(f: &Fixture) {
    let (context, cases) = (on("a"), records("t~"));
    let first = f.repeated(|ledger| ingest(ledger, &context, &cases));
    assert_eq!((first.repeated, first.counts.flaky), (false, 1));
    assert_eq!(f.report(&context, "t~"), Ingested { repeated: true, ..first });
    assert_eq!(f.outcomes(&named("t")).len(), 2);
    assert!(!f.report(&on("a"), "t~").repeated, "another run id makes another run");
}

fn simultaneous_runs_on_two_coordinators_are_cross_checked(f: &Fixture) {
    let ledgers = [f.peer(), f.peer()];
    for round in 0..10 {
        let runs =
            ['+', '-'].map(|mark| (on(&round.to_string()), records(&format!("t{round}{mark}"))));
        let stored = thread::scope(|scope| {
            let senders =
                ledgers.iter().flat_map(|ledger| runs.iter().map(move |run| (ledger, run)));
            let senders: Vec<_> = senders
                .map(|(ledger, (context, cases))| {
                    scope.spawn(move || ingest(ledger, context, cases))
                })
                .collect();
            senders
                .into_iter()
                .map(|sender| sender.join().unwrap().unwrap())
                .filter(|it| !it.repeated)
                .count()
        });
        assert_eq!(
            (stored, f.flaky(&named(&format!("t{round}")))),
            (2, vec![format!("t{round} 1/2")])
        );
    }
}

fn a_large_run_is_found_by_any_of_its_names(f: &Fixture) {
    let odd = format!("nul\0%_'{}", "é".repeat(5000));
    f.report(&on("a"), &format!("{} {odd}+", many(1300, '~')));
    let listed = f.ledger.list_tests(&everything()).unwrap();
    assert_eq!(listed.iter().filter(|it| it.recent == [AggregateOutcome::Flaked]).count(), 1300);
    for name in (0..1300).step_by(50).map(|number| format!("t{number}")) {
        assert_eq!(f.outcomes(&named(&name)).len(), 2, "{name}");
    }
    assert_eq!(f.outcomes(&named("\0%_'")), [TestOutcome::Passed]);
    for name in ["NUL", "ÉÉ"] {
        assert_eq!(f.outcomes(&named(name)), [TestOutcome::Passed], "{name}");
    }
    assert_eq!(code(f.ledger.test_results(&named("s t"))), Code::AmbiguousTest);
    assert_eq!(code(f.ledger.test_results(&named("absent"))), Code::NotFound);
}

fn a_receipt_is_indexed_once_and_before_any_query(f: &Fixture) {
    let worker = f.worker("big1");
    run(f, &worker, "a", "t+", Exit::exited(0));
    f.repeated(Ledger::index_receipts);
    let failed = run(f, &worker, "a", "t-", Exit::exited(101));
    thread::scope(|scope| {
        for ledger in [f.peer(), f.peer(), f.peer()] {
            scope.spawn(move || assert_eq!(ledger.test_results(&named("t")).unwrap().len(), 2));
        }
    });
    let proof = f.ledger.flaky_tests(&everything()).unwrap().remove(0).failed_in;
    assert_eq!(
        (proof.ingested, proof.attempt),
        (false, f.ledger.summary(&failed).unwrap().base.attempt)
    );
}

fn concurrent_calls_share_the_work_of_indexing(f: &Fixture) {
    let worker = f.worker("big1");
    // Each import of a run reads the clock.
    let readings_with = |callers| {
        for _ in 0..10 {
            run(f, &worker, "a", "t+", Exit::exited(0));
        }
        *f.environment.clock_readings.lock() = 0;
        thread::scope(|scope| {
            for _ in 0..callers {
                scope.spawn(|| f.ledger.index_receipts().unwrap());
            }
        });
        *f.environment.clock_readings.lock()
    };
    let alone = readings_with(1);
    assert!(alone >= 10);
    assert_eq!(readings_with(8), alone);
}

fn a_run_that_was_cut_short_flags_no_test(f: &Fixture) {
    let worker = f.worker("big1");
    run(f, &worker, "a", "t+ u+", Exit::exited(0));
    run(f, &worker, "a", "t- u~", Exit::TIMED_OUT);
    run(f, &worker, "b", "t- u~", Exit::signalled(9));
    let mut limited = Execution { exit: Exit::exited(101), ..Execution::example() };
    limited.containment.task_limit_hit = true;
    conclude(f, &worker, "a", "t- u+", limited);
    assert!(f.flaky(&everything()).is_empty());
    assert_eq!(f.ledger.failing_tests(&everything()), Ok(vec![]));
    assert_eq!(f.outcomes(&named("t")).len(), 4);
}

fn a_failure_has_its_history_as_of_its_run(f: &Fixture) {
    let worker = f.worker("big1");
    let histories = |id: &RequestId| {
        let mut summary = f.ledger.summary(id).unwrap().base;
        f.ledger.add_failure_history(&mut summary).unwrap();
        let brief = |FailureHistory { flaky, already_failing }| {
            (flaky.is_some(), already_failing.and_then(|first| first.source))
        };
        summary
            .result
            .findings
            .failures
            .into_iter()
            .map(|it| brief(it.reputation))
            .collect::<Vec<_>>()
    };
    run(f, &worker, "a", "flaky~ old+ new+", Exit::exited(0));
    // The source `b` is a commit, and `c` is that commit with edits.
    let fail = |name, cases| {
        let mut execution = Execution { exit: Exit::exited(101), ..Execution::example() };
        (execution.source.commit, execution.source.uncommitted) =
            ("b".repeat(40).parse().ok(), name == "c");
        conclude(f, &worker, name, cases, execution)
    };
    let broke = fail("b", "flaky+ old- new+");
    fail("c", "flaky- old- new-");
    let again = fail("c", "flaky- old- new-");
    assert_eq!(histories(&again), [(true, None), (false, Some(source("b"))), (false, None)]);
    assert_eq!(histories(&broke), [(false, None)]);
}

fn retention_drops_old_runs_and_their_names(f: &Fixture) {
    let prune = || while f.ledger.prune_history().unwrap() {};
    f.report(&on("a"), &(many(300, '+') + "gone- stays-"));
    f.skip(89 * DAY);
    f.report(&on("a"), "stays+");
    prune();
    assert_eq!(f.outcomes(&named("stays")).len(), 2);
    f.skip(16 * DAY);
    prune();
    assert_eq!(f.outcomes(&named("s")), [TestOutcome::Passed]);
    assert_eq!(code(f.ledger.test_results(&named("gone"))), Code::NotFound);
}

fn a_request_of_low_priority_waits_for_later_ones(f: &Fixture) {
    let worker = f.worker("big1");
    let patient = f.submit(&submission(|request| request.low_priority = true));
    let (ordinary, fence) = f.begun(&worker);
    assert_eq!((f.attempts(&patient).len(), f.attempts(&ordinary).len()), (0, 1));
    f.finish(&worker, &fence);
    assert!(f.dispatch(&worker).is_some());
}

/// A ledger environment that counts commits, and reports a time-out after the one numbered `fatal`.
#[derive(Default)]
struct CommitCounter {
    done: AtomicUsize,
    fatal: usize,
}

impl LedgerEnvironment for CommitCounter {
    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn committed(&self) -> Result<()> {
        if self.done.fetch_add(1, Ordering::SeqCst) + 1 == self.fatal {
            return Err(Problem::new(Code::LedgerUnavailable, "the commit timed out", ""));
        }
        Ok(())
    }
}

#[test]
fn a_large_run_takes_many_short_writes_and_shows_only_after_the_last() {
    // Two transactions of pages, and two of names.
    let (context, cases) = (on("a"), vec![records(&many(1100, '~')); 10].concat());
    let stored =
        |ledger: &Ledger| ledger.test_results(&named("t7")).map_or(0, |results| results.len());
    for fatal in 1..=5 {
        let environment = Arc::new(CommitCounter { fatal, ..CommitCounter::default() });
        let ledger = Ledger::open(&Location::Memory, Policy::default(), environment).unwrap();
        assert_eq!(code(ingest(&ledger, &context, &cases)), Code::LedgerUnavailable);
        assert_eq!(stored(&ledger), if fatal == 5 { 20 } else { 0 }, "after commit {fatal}");
        assert_eq!(ingest(&ledger, &context, &cases).unwrap().repeated, fatal == 5);
        assert_eq!(stored(&ledger), 20);
    }
}
