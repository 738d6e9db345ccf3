//! Matches a log against the tests that were listed.

use std::collections::HashMap;

use toki_model::{TestOutcome, TestRecord};

use super::{
    Schedule,
    durations::{Arrival, infer_durations},
    log::{Log, LogLine, doctest_name, known_name, split_doctest},
};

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
        let record = match has_list {
            true => log.read(&text, |line| known_name(line, |name| owing.contains_key(name))),
            false => log.read(&text, doctest_name),
        };
        let Some(record) = record else { continue };
        let test = match owing.get_mut(&record.name).and_then(Vec::pop) {
            Some(place) => place,
            None if has_list => {
                understood = false;
                continue;
            }
            None => {
                tests.push(unreported(record.name));
                tests.len() - 1
            }
        };
        tests[test].outcome = record.outcome;
        tests[test].output = record.message.filter(|_| record.outcome == TestOutcome::Failed);
        arrivals.push(Arrival { test, opened_us, at_us });
    }

    infer_durations(&mut tests, &arrivals, schedule, |tests, places| {
        places.sort_by_key(|place| &tests[*place].name);
    });
    (tests, understood && log.is_whole())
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
