//! Turns a recorded run into records.
//!
//! nextest's result stands, except that a pass counts only if the harness ran to its end.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::Path,
};

use toki_cargo::Manifest;
use toki_contain::Mount;
use toki_model::{Durations, FailedTry, JudgedBy, SuiteSetup, TestId, TestOutcome, TestRecord};

use super::{
    events::{CancelReason, Captured, Event, Policy, Status, StressIndex, Tries, Try},
    recording::{self, Archive},
    summaries::{Found, own_lines},
    uncaptured::{Printed, Uncaptured},
};
use crate::{
    cargo::harness::own_harness,
    hook::{ListedBinary, NextestListing, NextestSelection},
    output::{Excerpt, Redactor, plain},
    records::{Gap, Records},
    setup::unit_hash,
};

/// Adds the results of the run that is recorded in the folder `run`. `selection` is what a hook chose
/// to run, if one did.
pub(super) fn read(
    run: &Path,
    selection: Option<NextestSelection>,
    uncaptured: Uncaptured,
    mount: Option<&Mount>,
    redactor: &Redactor,
    records: &mut Records,
) -> Result<(), Gap> {
    let unreadable = |error| format!("cannot read nextest's recording of the run: {error}");
    let mut archive = Archive::open(run).map_err(unreadable)?;
    let listing = archive.listing().map_err(unreadable)?;
    let output = &mut |stream: &Captured| archive.output(stream);
    let mut results = Results::new(&listing, output, uncaptured, mount, redactor, records);
    let read = recording::events(run)
        .and_then(|mut events| events.try_for_each(|event| results.take(event?)));
    results.finish(read.map_err(unreadable), selection);
    Ok(())
}

/// The results of a run, while its events are being read.
struct Results<'a> {
    listing: &'a NextestListing,
    output: &'a mut dyn FnMut(&Captured) -> io::Result<Vec<u8>>,
    mount: Option<&'a Mount>,
    redactor: &'a Redactor,
    records: &'a mut Records,

    /// Each test that finished, with the last pass of a stress run in which it did.
    tests: BTreeMap<TestId, (TestRecord, Option<StressIndex>)>,
    cancelled: Option<CancelReason>,
    ends: usize,
    /// Whether each suite that was looked up has its own harness.
    own_harness: HashMap<String, bool>,

    uncaptured: Printed,
}

impl<'a> Results<'a> {
    fn new(
        listing: &'a NextestListing,
        output: &'a mut dyn FnMut(&Captured) -> io::Result<Vec<u8>>,
        uncaptured: Uncaptured,
        mount: Option<&'a Mount>,
        redactor: &'a Redactor,
        records: &'a mut Records,
    ) -> Self {
        Self {
            listing,
            output,
            mount,
            redactor,
            records,
            tests: BTreeMap::new(),
            cancelled: None,
            ends: 0,
            own_harness: HashMap::new(),
            uncaptured: uncaptured.finish(),
        }
    }

    fn take(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::TestFinished { test_instance, stress_index, run_statuses } => {
                let test = TestId::new(test_instance.binary_id, test_instance.name);
                let mut record = self.record(&test, &run_statuses)?;
                if let Some((earlier, index)) = self.tests.remove(&test) {
                    if index == stress_index {
                        self.records.gap(format!("{test} did not report exactly once"));
                    }
                    record = worse(earlier, record);
                }
                self.tests.insert(test, (record, stress_index));
            }
            Event::SetupScriptFinished { script_id, run_status } => {
                if !run_status.result.is_success() {
                    self.records.gap(format!("nextest's setup script `{script_id}` failed"));
                }
            }
            Event::RunBeginCancel { reason } => self.cancelled = Some(reason),
            Event::RunFinished {} => self.ends += 1,
            Event::RunStarted { .. } | Event::Other => {}
        }
        Ok(())
    }

    fn record(&mut self, test: &TestId, tries: &Tries) -> io::Result<TestRecord> {
        let (last, earlier) =
            tries.statuses.split_last().ok_or_else(|| io::Error::other("a test has no try"))?;
        let mut record = TestRecord::new(&test.name, TestOutcome::Failed);
        record.duration_us = micros(last);
        for one in earlier {
            let output = self.failure_output(test, one)?;
            record.retried.push(FailedTry { duration_us: micros(one), output });
        }
        if !last.result.is_success() {
            use CancelReason::{GlobalTimeout, Interrupt, Signal};
            record.output = self.failure_output(test, last)?;
            // nextest passes a signal on to its tests, and counts those that it ends as failed.
            if matches!(self.cancelled, Some(Signal | Interrupt | GlobalTimeout)) {
                (record.outcome, record.output) = (TestOutcome::Missing, None);
            }
        } else if !earlier.is_empty() && tries.flaky_result == Some(Policy::Fail) {
            let before = record.retried.last().and_then(|one| one.output.as_deref());
            let text = format!("{}\n{}", before.unwrap_or_default(), TestRecord::FAILED_AS_FLAKY);
            record.output = Some(Excerpt::of(&text, self.redactor));
        } else if matches!(last.result, Status::Timeout { .. }) {
            // With `on-timeout = "pass"`, a test is not meant to reach its end.
            self.uncaptured.allow_unfinished();
            record.outcome = TestOutcome::Passed;
        } else {
            record.outcome = self.outcome_of_success(test, last)?;
            if record.outcome == TestOutcome::Failed {
                record.output = self.failure_output(test, last)?;
            }
        }
        Ok(record)
    }

    /// Returns the outcome of a try that exited 0.
    fn outcome_of_success(&mut self, test: &TestId, one: &Try) -> io::Result<TestOutcome> {
        let printed = match &one.output.output.stdout {
            Some(stdout) => Found::in_output(&(self.output)(stdout)?).outcome(&test.name),
            None => self.uncaptured.claim_summary(&test.name),
        };
        let (outcome, judged_by) = match printed {
            Some(outcome) => (outcome, JudgedBy::Output),
            None if self.has_own_harness(&test.suite) => {
                if one.output.output.stdout.is_none() {
                    self.uncaptured.pass_without_summary();
                }
                (TestOutcome::Passed, JudgedBy::ExitStatus)
            }
            None => {
                self.uncaptured.allow_unfinished();
                (TestOutcome::Missing, JudgedBy::Output)
            }
        };
        self.records.judged_by(&test.suite, judged_by);
        Ok(outcome)
    }

    fn has_own_harness(&mut self, suite: &str) -> bool {
        let look_up = || {
            (self.listing.rust_suites.get(suite))
                .is_some_and(|binary| declares_own_harness(binary, self.mount))
        };
        *self.own_harness.entry(suite.to_owned()).or_insert_with(look_up)
    }

    /// Returns what a failed try printed, and why it failed if that does not show.
    fn failure_output(&mut self, test: &TestId, one: &Try) -> io::Result<Option<String>> {
        let streams = &one.output.output;
        let mut lines = Vec::new();
        if let Some(stdout) = &streams.stdout {
            lines.extend(own_lines(&plain(&(self.output)(stdout)?), &test.name).map(str::to_owned));
        } else {
            self.uncaptured.allow_unfinished();
            lines.extend(self.uncaptured.claim_failure(&test.name));
        }
        if let Some(stderr) = &streams.stderr {
            lines.push(plain(&(self.output)(stderr)?).trim().to_owned());
        }
        lines.retain(|line| !line.is_empty());
        let why = match one.result {
            Status::Fail { failure } => match failure.code {
                // A panic, whose message says why.
                Some(101) if !lines.is_empty() => None,
                Some(code) => Some(format!("exit status: {code}")),
                None => one.error_summary.as_ref().map(|error| error.description.clone()),
            },
            Status::ExecFail => one.error_summary.as_ref().map(|error| error.description.clone()),
            Status::Timeout { .. } => Some("nextest ended the test at its `slow-timeout`".into()),
            Status::Leak { result: Policy::Fail } => {
                Some("a process of the test kept its output open past `leak-timeout`".into())
            }
            Status::Pass | Status::Leak { .. } => {
                Some("the test's harness reported a failure, and exited 0".into())
            }
        };
        lines.extend(why);
        Ok(Some(Excerpt::of(&lines.join("\n"), self.redactor)))
    }

    /// Adds a record for each selected test. `read` says whether all events could be read.
    fn finish(self, read: Result<(), Gap>, selection: Option<NextestSelection>) {
        use CancelReason::{TestFailure, TestFailureImmediate};
        let Self { listing, records, mut tests, .. } = self;
        match read {
            Err(gap) => records.gap(gap),
            Ok(()) if self.ends != 1 => records.gap("nextest did not record the end of the run"),
            Ok(()) if self.uncaptured.has_unexplained_heading() => {
                records.gap("a test's harness ended before it printed its summary");
            }
            Ok(()) => {}
        }
        let failed_fast = matches!(self.cancelled, Some(TestFailure | TestFailureImmediate));
        let NextestSelection(suites) = selection.unwrap_or_else(|| NextestSelection::of(listing));
        // With `--shards` or `--failed`, the listing has Toki's own filters too.
        let is_filtered = listing.is_filtered();
        for (suite, binary) in &listing.rust_suites {
            let start = records.start_of(&[unit_hash(&binary.binary_path)]);
            records.set_up(suite, SuiteSetup::isolated(start, is_filtered));
        }
        for (suite, selection) in &suites {
            records.passed_before(suite, selection.passed_before);
            if let Some(portion) = selection.portion {
                records.portion(suite, portion);
            }
            let mut own = Vec::from_iter(
                selection.skipped.iter().map(|name| TestRecord::new(name, TestOutcome::Skipped)),
            );
            for name in &selection.selected {
                let finished = tests.remove(&TestId::new(suite, name));
                if finished.is_none() && failed_fast {
                    records.left_by_fail_fast(suite);
                }
                own.push(
                    finished.map_or_else(|| TestRecord::new(name, TestOutcome::Missing), |it| it.0),
                );
            }
            own.sort_by(|one, other| one.name.cmp(&other.name));
            records.add(suite, Durations::Measured, own);
        }
        for test in tests.keys() {
            records.gap(format!("nextest ran {test}, which it had not selected"));
        }
    }
}

/// Returns the record that stands for two passes of a stress run.
fn worse(mut earlier: TestRecord, mut later: TestRecord) -> TestRecord {
    use TestOutcome::{Failed, Missing, Passed, Skipped};
    let rank = |record: &TestRecord| {
        [Skipped, Passed, Missing, Failed].iter().position(|outcome| *outcome == record.outcome)
    };
    earlier.retried.append(&mut later.retried);
    if rank(&later) > rank(&earlier) {
        return TestRecord { retried: earlier.retried, ..later };
    }
    earlier
}

fn micros(one: &Try) -> Option<u64> {
    one.time_taken.as_micros().try_into().ok()
}

/// Returns whether the manifest gives the binary's target `harness = false`.
fn declares_own_harness(binary: &ListedBinary, mount: Option<&Mount>) -> bool {
    let folder = mount.map_or_else(|| binary.cwd.clone(), |mount| mount.outside(&binary.cwd));
    Manifest::read(&folder).is_ok_and(|manifest| {
        own_harness(&manifest.targets(), &binary.kind, &binary.binary_name).is_some()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use toki_model::Verdict;

    use super::*;

    #[test]
    fn dropping_or_doubling_any_event_never_passes() {
        let listed = json!({"ignored": false, "filter-match": {"status": "matches"}});
        let binary = json!({
            "binary-name": "s", "binary-path": "s", "kind": "lib", "cwd": "", "testcases": {"a": listed, "b": listed},
        });
        let listing: NextestListing = from_value(json!({"rust-suites": {"s": binary}})).unwrap();
        let passed = |name| {
            json!({
                "kind": "test-finished",
                "test-instance": {"binary-id": "s", "name": name},
                "run-statuses": {"statuses": [{
                    "result": {"status": "pass"},
                    "time-taken": {"secs": 0, "nanos": 1},
                    "output": {"output": {"stdout": {"file-name": "f"}}},
                }]},
            })
        };
        let events: Vec<Event> =
            from_value(json!([passed("a"), passed("b"), {"kind": "run-finished"}])).unwrap();
        let verdict = |events: Vec<Event>| {
            let stdout = "running 1 test\n\
                test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 1 filtered out";
            Records::verdict_on(|records| {
                let (redactor, output) = (Redactor::default(), &mut |_: &_| Ok(stdout.into()));
                let uncaptured = Uncaptured::new(&redactor);
                let mut results =
                    Results::new(&listing, output, uncaptured, None, &redactor, records);
                events.into_iter().for_each(|event| results.take(event).unwrap());
                results.finish(Ok(()), None);
            })
        };
        assert_eq!(verdict(events.clone()), Verdict::Passed);
        for which in 0..events.len() {
            let mut dropped = events.clone();
            let event = dropped.remove(which);
            assert_eq!(verdict(dropped), Verdict::Incomplete);
            for place in 0..=events.len() {
                let mut doubled = events.clone();
                doubled.insert(place, event.clone());
                assert_eq!(verdict(doubled), Verdict::Incomplete);
            }
        }
    }
}
