//! Matches a log against the tests that were listed, and infers how long each took.

use std::collections::HashMap;

use toki_model::{TestOutcome, TestRecord};

use super::{
    Schedule,
    log::{Log, LogLine, doctest_name, known_name, split_doctest},
};

/// A test's result arriving.
struct Arrival {
    /// The test's place among the records.
    test: usize,
    opened_us: u64,
    at_us: u64,
}

/// One record for each listed test, or with no list, for each doctest in the log; and whether all
/// of the log was understood. A failed test's output is libtest's own message, if it has one.
pub(crate) fn results(
    listed: Option<Vec<String>>,
    lines: Vec<LogLine>,
    schedule: Schedule,
) -> (Vec<TestRecord>, bool) {
    let has_list = listed.is_some();
    let unreported = |name| TestRecord::new(name, TestOutcome::Missing);
    let mut tests: Vec<_> = listed.into_iter().flatten().map(unreported).collect();
    // The places of the tests that still owe a result, last first. A macro can give several
    // doctests one name.
    let mut owing: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, test) in tests.iter().enumerate().rev() {
        owing.entry(test.name.clone()).or_default().push(place);
    }

    let (mut log, mut arrivals, mut understood) = (Log::default(), Vec::new(), true);
    for LogLine { opened_us, at_us, text } in lines {
        let report = match has_list {
            true => log.read(&text, |line| known_name(line, |name| owing.contains_key(name))),
            false => log.read(&text, doctest_name),
        };
        let Some(report) = report else { continue };
        let test = match owing.get_mut(&report.name).and_then(Vec::pop) {
            Some(place) => place,
            None if has_list => {
                understood = false;
                continue;
            }
            None => {
                tests.push(unreported(report.name));
                tests.len() - 1
            }
        };
        tests[test].outcome = report.outcome;
        tests[test].output = report.message.filter(|_| report.outcome == TestOutcome::Failed);
        arrivals.push(Arrival { test, opened_us, at_us });
    }

    for batch in arrivals.chunk_by(|a, b| a.opened_us == b.opened_us) {
        // When a run is cut short, tests that never reported held threads too.
        let whole_run = batch.len() == arrivals.len();
        let started = match whole_run && schedule.threads > 1 {
            true => (0..tests.len()).collect(),
            false => batch.iter().map(|arrival| arrival.test).collect(),
        };
        infer_durations(&mut tests, started, batch, schedule);
    }
    (tests, understood && log.is_whole())
}

/// libtest starts one test for each thread, in order of name, and then another whenever a result
/// arrives.
fn infer_durations(
    tests: &mut [TestRecord],
    mut started: Vec<usize>,
    arrivals: &[Arrival],
    Schedule { threads, shuffled }: Schedule,
) {
    if threads > 1 {
        if shuffled && started.len() > threads {
            return;
        }
        started.sort_by(|a, b| tests[*a].name.cmp(&tests[*b].name));
    }
    let turns: HashMap<_, _> = started.into_iter().zip(0usize..).collect();
    for arrival in arrivals {
        let start = match turns[&arrival.test].checked_sub(threads) {
            None => Some(arrival.opened_us),
            Some(earlier) => arrivals.get(earlier).map(|earlier| earlier.at_us),
        };
        let test = &mut tests[arrival.test];
        let duration = start.and_then(|start| arrival.at_us.checked_sub(start));
        test.duration_us = duration.filter(|_| test.outcome != TestOutcome::Skipped);
    }
}

/// Takes the line numbers out of doctests' names, so that moving one keeps its identity, and puts
/// those of one item in the order of their lines.
pub(crate) fn stabilize_doctests(tests: &mut [TestRecord]) {
    tests.sort_by(|a, b| split_doctest(&a.name).cmp(&split_doctest(&b.name)));
    for test in tests {
        let length = split_doctest(&test.name).map_or(test.name.len(), |(item, _)| item.len());
        test.name.truncate(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn durations(threads: usize, shuffled: bool, log: &[(&str, u64)]) -> Vec<Option<u64>> {
        let listed = ["a", "b", "c", "d"].map(str::to_owned).to_vec();
        let line = |(name, at_us): &(_, _)| LogLine {
            opened_us: 10,
            at_us: *at_us,
            text: format!("ok {name}"),
        };
        let (tests, _) =
            results(Some(listed), log.iter().map(line).collect(), Schedule { threads, shuffled });
        tests.iter().map(|test| test.duration_us).collect()
    }

    #[test]
    fn a_test_starts_when_a_thread_becomes_free() {
        let log = [("b", 12), ("c", 17), ("d", 18), ("a", 110)];
        assert_eq!(durations(2, false, &log), [100, 2, 5, 1].map(Some));
        assert_eq!(durations(2, false, &log[..3]), [None, Some(2), Some(5), Some(1)]);
    }

    #[test]
    fn shuffled_tests_have_durations_only_on_one_thread() {
        let log = [("b", 12), ("c", 17), ("d", 18), ("a", 110)];
        assert_eq!(durations(1, true, &log), [92, 2, 5, 1].map(Some));
        assert_eq!(durations(2, true, &log), [None; 4]);
    }
}
