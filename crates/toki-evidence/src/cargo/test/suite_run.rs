//! Judges one suite of `cargo test`, by its log, its output or its exit status.

use toki_model::{Durations, JudgedBy, SuiteSetup, TestOutcome, TestRecord};

use crate::{
    hook::{Begun, Ended, Source},
    libtest::{self, Failures, Fault, Listing, LogLine, Report, Totals},
    records::Records,
};

/// Everything that was recorded of one suite.
pub(super) struct SuiteRun {
    pub(super) begun: Begun,
    pub(super) lines: Vec<LogLine>,
    /// What it printed, if it is judged by that.
    pub(super) report: Report,
    /// None if its hook was killed.
    pub(super) ended: Option<Ended>,
}

/// A suite's records, and what is wrong with them.
struct Judgement {
    tests: Vec<TestRecord>,
    /// What the suite did, as the rest of a sentence that begins with its name.
    fault: Option<String>,
    /// None for libtest's log.
    judged_by: Option<JudgedBy>,
    /// Whether `--logfile` could have caused the fault.
    suspects_log: bool,
}

impl SuiteRun {
    /// Adds the suite's records, with a gap if they are not whole.
    pub(super) fn record(mut self, failures: &mut Failures, records: &mut Records) {
        let mut judgement = match &mut self.begun.source {
            Source::Log(listed) => {
                let listed = listed.take();
                self.by_log(listed)
            }
            Source::Output(listing) => {
                let listing = listing.take();
                self.by_output(listing.as_ref(), failures)
            }
            Source::ExitStatus => self.as_one_test(None, failures),
            Source::Nothing(gap) => {
                records.gap(gap);
                return self.record_whole(None, false, records);
            }
        };
        let Begun { suite, executable, own_harness, is_filtered, .. } = &self.begun;
        let tests = &mut judgement.tests;
        failures.attach(tests);
        if executable.is_none() {
            libtest::stabilize_doctests(tests);
        }
        let count = |outcome| tests.iter().filter(|test| test.outcome == outcome).count();
        let is_sound = judgement.fault.is_none() && count(TestOutcome::Failed) == 0;
        let has_missing = count(TestOutcome::Missing) > 0;
        let has_culprit = has_missing || count(TestOutcome::Failed) > 0;
        let passed = is_sound.then(|| count(TestOutcome::Passed));
        if let Some(target) = own_harness.as_ref().filter(|target| records.requires(suite, target))
        {
            tests.extend(whole_target(target, *is_filtered, tests));
        }

        let names_log = |test: &TestRecord| test.output.iter().any(|it| it.contains("--logfile"));
        let is_logged_binary = judgement.judged_by.is_none() && executable.is_some();
        if is_logged_binary && (judgement.suspects_log || tests.iter().any(names_log)) {
            records.warn(format!(
                "Toki gives {suite} the argument `--logfile`, which disturbs a test that reads its \
                 arguments, closes descriptors or starts itself again. If the suite passes under \
                 plain Cargo, add `plain-suites = [{suite:?}]` to toki.toml"
            ));
        }
        let durations = match judgement.judged_by {
            Some(JudgedBy::ExitStatus) => Durations::Measured,
            _ => Durations::Inferred,
        };
        let start = records.start_of(&self.begun.start);
        // rustdoc starts a process for each doctest.
        let setup = match executable {
            Some(_) => SuiteSetup::in_one_process(start, *is_filtered, &judgement.tests),
            None => SuiteSetup::isolated(start, *is_filtered),
        };
        records.set_up(suite, setup);
        records.add(suite, durations, judgement.tests);
        if let Some(judged_by) = judgement.judged_by {
            records.judged_by(suite, judged_by);
        }
        if self.ended.is_none() {
            records.gap(format!("{suite} did not finish"));
        } else if let Some(fault) = judgement.fault {
            records.gap(format!("{suite} {fault}"));
        }
        // A harness that only reports a failed test exits with a code, which for libtest is 101.
        let is_libtest = own_harness.is_none() && executable.is_some();
        let is_abnormal = |ended: &Ended| ended.signalled || is_libtest && ended.code != Some(101);
        let has_crashed = !has_missing && self.ended.as_ref().is_some_and(is_abnormal);
        self.record_whole(passed, has_culprit && !has_crashed, records);
    }

    /// Records how the suite ran as a whole. `passed` is its number of passed tests, if its results
    /// are whole and none is a failure. With `is_explained`, its tests account for how it ended.
    fn record_whole(self, passed: Option<usize>, is_explained: bool, records: &mut Records) {
        let Begun { suite, is_filtered, passed_before, why_ran, .. } = self.begun;
        let passed = passed.filter(|_| self.ended.as_ref().is_some_and(|ended| ended.success));
        let details = records.suite(&suite);
        details.failed |= passed.is_none();
        details.failed_itself |= passed.is_none() && !is_explained;
        details.filtered |= is_filtered || passed_before > 0;
        details.why_ran = why_ran;
        if let Some(Ended { duration_us, inputs, .. }) = self.ended {
            details.duration_ms = details.duration_ms.max(Some(duration_us / 1000));
            match inputs.zip(passed) {
                Some((Ok((conditions, reads)), tests)) => {
                    records.passes().add(&suite, conditions, reads, tests);
                }
                Some((Err(why), _)) => details.why_unobserved = Some(why),
                None => {}
            }
        }
        records.passed_before(&suite, passed_before);
    }

    fn by_log(&mut self, listed: Option<Vec<String>>) -> Judgement {
        let (line_count, lines) = (self.lines.len(), std::mem::take(&mut self.lines));
        let (tests, understood) = libtest::results(listed, lines, self.begun.schedule);
        let (is_binary, cut_short) = (self.begun.executable.is_some(), self.cut_short());
        let has_missing = tests.iter().any(|test| test.outcome == TestOutcome::Missing);
        let (fault, suspects_log) = match &self.ended {
            Some(ended) if ended.lines != line_count || !understood => {
                let fault =
                    "has a result twice in its log, or one of a test that it had not listed";
                (Some(fault.to_owned()), true)
            }
            Some(ended) if has_missing && is_binary && !ended.signalled => {
                (Some(cut_short + ", which a call of `exit` or Toki's `--logfile` can cause"), true)
            }
            // With no list of doctests, only rustdoc's own exit says that there were no more.
            Some(ended) if has_missing || ended.signalled && !is_binary => (Some(cut_short), false),
            _ => (None, false),
        };
        Judgement { tests, fault, judged_by: None, suspects_log }
    }

    fn by_output(&self, listing: Option<&Listing>, failures: &mut Failures) -> Judgement {
        let results =
            |listing| libtest::printed_results(&self.report, listing, self.begun.schedule);
        let (mut tests, mut fault) = results(listing);
        let has_failed = self.ended.as_ref().is_some_and(|ended| !ended.success);
        if self.begun.own_harness.is_some() {
            match (fault, self.report.totals()) {
                // Its `main` ended before it came to its cases.
                (Some(Fault::NoReport), _) if has_failed || tests.is_empty() => {
                    return self.as_one_test(None, failures);
                }
                (Some(Fault::Mismatch), Some(totals)) if totals.sum() < tests.len() => {
                    fault = Some(Fault::CutShort);
                }
                // A harness may make up other cases or names each time that it starts.
                (Some(Fault::Mismatch), Some(totals)) => match results(None) {
                    (named, None) => (tests, fault) = (named, None),
                    _ => return self.as_one_test(Some(totals), failures),
                },
                _ => {}
            }
        }
        let fault = fault.map(|fault| match fault {
            Fault::NoReport if !has_failed => {
                "printed no results in libtest's pretty, terse or JSON format".to_owned()
            }
            Fault::NoReport | Fault::CutShort => self.cut_short(),
            Fault::Mismatch => "printed results that do not match its list of tests".to_owned(),
        });
        Judgement { tests, fault, judged_by: Some(JudgedBy::Output), suspects_log: false }
    }

    /// Judges a target with its own harness as one test: by its exit status, and by the counts in
    /// its summary if it printed one.
    fn as_one_test(&self, totals: Option<Totals>, failures: &mut Failures) -> Judgement {
        let target = self.begun.own_harness.as_deref().unwrap_or_default();
        let mut test = TestRecord::new(target, TestOutcome::Missing);
        if let Some(ended) = &self.ended {
            // Under a filter, success alone may mean that it ran nothing.
            let has_run = totals.map_or(!self.begun.is_filtered, |it| it.passed > 0);
            test.duration_us = Some(ended.duration_us);
            if !ended.success || totals.is_some_and(|totals| totals.failed > 0) {
                let status = format!("{}; its output is in the log", ended.status);
                let lines = failures.panic_of_main().into_iter().chain([status]);
                test.output = Some(lines.collect::<Vec<_>>().join("\n"));
                test.outcome = TestOutcome::Failed;
            } else {
                test.outcome = if has_run { TestOutcome::Passed } else { TestOutcome::Skipped };
            }
        }
        let judged_by = if totals.is_some() { JudgedBy::Output } else { JudgedBy::ExitStatus };
        Judgement {
            tests: vec![test],
            fault: None,
            judged_by: Some(judged_by),
            suspects_log: false,
        }
    }

    fn cut_short(&self) -> String {
        let status = self.ended.as_ref().map_or("", |ended| &ended.status);
        format!("ended ({status}) before all of its tests had reported")
    }
}

/// Returns a record that stands for all of a target's cases, for a request that requires the target
/// by its name; none if a record has that name already.
fn whole_target(target: &str, is_filtered: bool, cases: &[TestRecord]) -> Option<TestRecord> {
    let any = |outcome| cases.iter().any(|case| case.outcome == outcome);
    let outcome = [TestOutcome::Failed, TestOutcome::Missing, TestOutcome::Passed]
        .into_iter()
        .find(|outcome| any(*outcome))
        .filter(|outcome| *outcome != TestOutcome::Passed || !is_filtered);
    let record = TestRecord::new(target, outcome.unwrap_or(TestOutcome::Skipped));
    cases.iter().all(|case| case.name != target).then_some(record)
}
