//! Assembles a run's records, keeping identities unique and output bounded.

use std::collections::{BTreeMap, HashMap, HashSet};

use toki_model::{
    Digest, Durations, JudgedBy, NotRun, NotRunReason, ObservedPasses, Portion, RunDetails,
    ShardDetails, Suite, SuiteDetails, SuiteSetup, TestRecord, TestRun, abridge_output,
};

use crate::{
    output::{Excerpt, Redactor},
    setup,
};

/// Bytes of failure output that one run keeps as short excerpts, and again as what long ones add to
/// that. The log has the rest.
const OUTPUT_BUDGET: usize = 4 << 20;
const MAX_GAPS: usize = 100;
const MAX_WARNINGS: usize = 3;

/// The reason why some evidence could not be collected, as a user reads it.
pub(crate) type Gap = String;

/// The records of one run, while they are being assembled.
pub(crate) struct Records {
    run: TestRun,
    /// Where each suite is in the run.
    places: HashMap<String, usize>,
    not_run: Vec<NotRun>,
    judged_by: BTreeMap<String, JudgedBy>,
    suites: BTreeMap<String, SuiteDetails>,
    /// The words that describe how all of the run's suites are started.
    shared_start: Vec<String>,
    setups: BTreeMap<String, SuiteSetup>,
    passes: ObservedPasses,
    is_parallel: bool,
    /// None unless the run is one shard.
    shard: Option<ShardDetails>,
    warnings: Vec<String>,
    output_bytes: usize,
    long_output_bytes: usize,
    redactor: Redactor,
}

impl Records {
    pub(crate) fn new(conditions: TestRun, redactor: Redactor) -> Self {
        Self {
            run: conditions,
            places: HashMap::new(),
            not_run: Vec::new(),
            judged_by: BTreeMap::new(),
            suites: BTreeMap::new(),
            shared_start: Vec::new(),
            setups: BTreeMap::new(),
            passes: ObservedPasses::default(),
            is_parallel: false,
            shard: None,
            warnings: Vec::new(),
            output_bytes: 0,
            long_output_bytes: 0,
            redactor,
        }
    }

    /// Makes these the records of one shard, if there is an `account` of it.
    pub(crate) fn of_shard(self, account: Option<ShardDetails>) -> Self {
        Self { shard: account, ..self }
    }

    /// Makes these the records of a command whose runner and options are these words.
    pub(crate) fn started_with(self, words: Vec<String>) -> Self {
        Self { shared_start: words, ..self }
    }

    /// Returns the digest of how a suite was started, given the words that are its own.
    pub(crate) fn start_of(&self, own: &[String]) -> Digest {
        setup::digest(self.shared_start.iter().chain(own))
    }

    /// Notes how a suite was built and started. With several targets, it is so once for each.
    pub(crate) fn set_up(&mut self, suite: &str, setup: SuiteSetup) {
        let entry = self.setups.entry(suite.to_owned());
        entry.and_modify(|earlier| earlier.add_part(&setup)).or_insert(setup);
    }

    /// Notes that the tests of each suite so far shared a process.
    pub(crate) fn set_up_one_process_each(&mut self, is_filtered: bool) {
        let start = self.start_of(&[]);
        let setup = |it: &Suite| {
            (it.name.clone(), SuiteSetup::in_one_process(start, is_filtered, &it.tests))
        };
        self.setups.extend(self.run.suites.iter().map(setup));
    }

    /// Notes how much of a suite is this shard's.
    pub(crate) fn portion(&mut self, suite: &str, portion: Portion) {
        if let Some(account) = &mut self.shard {
            account.add(suite.to_owned(), portion);
        }
    }

    /// Adds selected tests to a suite.
    pub(crate) fn add(
        &mut self,
        suite: &str,
        durations: Durations,
        tests: impl IntoIterator<Item = TestRecord>,
    ) {
        let suites = &mut self.run.suites;
        let place = *self.places.entry(suite.to_owned()).or_insert_with(|| {
            suites.push(Suite { name: suite.to_owned(), durations, tests: Vec::new() });
            suites.len() - 1
        });
        for mut test in tests {
            let earlier = test.retried.iter_mut().map(|earlier| &mut earlier.output);
            for output in [&mut test.output].into_iter().chain(earlier) {
                let Some(text) = output else { continue };
                self.output_bytes += text.len().min(Excerpt::SHORT_BYTES);
                self.long_output_bytes += text.len().saturating_sub(Excerpt::SHORT_BYTES);
                *text = self.redactor.relative_paths(text);
                if self.long_output_bytes > OUTPUT_BUDGET {
                    *text = abridge_output(text, Excerpt::SHORT_BYTES);
                }
                output.take_if(|text| text.is_empty() || self.output_bytes > OUTPUT_BUDGET);
            }
            suites[place].tests.push(test);
            self.run.selected += 1;
        }
    }

    /// Notes a suite that the runner left out, wholly or partly, because a test had failed.
    pub(crate) fn left_by_fail_fast(&mut self, suite: &str) {
        let entry = NotRun::new(suite, NotRunReason::FailFast);
        if !self.not_run.contains(&entry) {
            self.not_run.push(entry);
        }
    }

    /// Notes a suite that was left out on request, wholly or partly.
    pub(crate) fn left_out(&mut self, entry: NotRun) {
        self.not_run.push(entry);
    }

    /// Notes how many tests of a suite `--failed` left out, which may be none.
    pub(crate) fn passed_before(&mut self, suite: &str, tests: usize) {
        let mut entry = NotRun::new(suite, NotRunReason::PassedBefore);
        entry.tests = Some(tests);
        self.not_run.extend((tests > 0).then_some(entry));
    }

    /// Returns how a suite ran as a whole. With several targets, one suite runs once for each.
    pub(crate) fn suite(&mut self, name: &str) -> &mut SuiteDetails {
        self.suites.entry(name.to_owned()).or_default()
    }

    /// Notes that a suite had a failure that is no one test's.
    pub(crate) fn fail_suite(&mut self, name: &str) {
        let suite = self.suite(name);
        (suite.failed, suite.failed_itself) = (true, true);
    }

    /// Returns the passes that were observed, to add to.
    pub(crate) fn passes(&mut self) -> &mut ObservedPasses {
        &mut self.passes
    }

    pub(crate) fn take_passes(&mut self) -> ObservedPasses {
        std::mem::take(&mut self.passes)
    }

    /// Notes that suites ran at the same time.
    pub(crate) fn note_parallel(&mut self) {
        self.is_parallel = true;
    }

    /// Notes what results of a suite were taken from. If any came from an exit status, that stays.
    pub(crate) fn judged_by(&mut self, suite: &str, source: JudgedBy) {
        if self.judged_by.get(suite) != Some(&JudgedBy::ExitStatus) {
            self.judged_by.insert(suite.to_owned(), source);
        }
    }

    /// Whether the request's selection manifest lists this test.
    pub(crate) fn requires(&self, suite: &str, name: &str) -> bool {
        let mut required = self.run.selection.iter().flat_map(|selection| &selection.tests);
        required.any(|test| test.suite == suite && test.name == name)
    }

    /// Adds advice for the user, which does not affect the verdict.
    pub(crate) fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn gap(&mut self, reason: impl AsRef<str>) {
        let reason = self.redactor.redact(reason.as_ref());
        if self.run.gaps.len() < MAX_GAPS && !self.run.gaps.contains(&reason) {
            self.run.gaps.push(reason);
        }
    }

    pub(crate) fn fail_build_if(&mut self, failed: bool) {
        self.run.build_failed |= failed;
    }

    pub(crate) fn build_failed(&self) -> bool {
        self.run.build_failed
    }

    pub(crate) fn finish(mut self, details: &mut RunDetails) -> TestRun {
        details.partial = self.shard.is_some()
            || self.not_run.iter().any(|it| it.reason != NotRunReason::FailFast);
        if details.partial {
            self.run.gaps.push(TestRun::PARTIAL.to_owned());
        }
        details.parallel = self.is_parallel;
        details.not_run = self.not_run;
        details.suites = self.suites;
        details.setups = self.setups;
        details.judged_by = self.judged_by;
        details.warnings.extend(self.warnings);

        self.run.suites.retain(|suite| !suite.tests.is_empty());
        self.run.suites.iter_mut().for_each(|suite| number_duplicates(&mut suite.tests));
        // A required test that is not here is another shard's, or missing from the merged run.
        if let Some(mut selection) = self.run.selection.take_if(|_| self.shard.is_some()) {
            let own = HashSet::<_>::from_iter(
                self.run.records().map(|(suite, test)| (suite, &test.name)),
            );
            selection.tests.retain(|test| own.contains(&(test.suite.as_str(), &test.name)));
            self.run.selection = Some(selection);
        }
        details.shard = self.shard;
        self.run
    }
}

/// Calls the second test of one name `NAME #2`, and so on.
fn number_duplicates(tests: &mut [TestRecord]) {
    let mut uses: HashMap<String, usize> =
        tests.iter().map(|test| (test.name.clone(), 0)).collect();
    if uses.len() == tests.len() {
        return;
    }
    for test in tests {
        let mut number = uses[&test.name] + 1;
        let numbered = |number| format!("{} #{number}", test.name);
        // Another test may really be called that.
        while number > 1 && uses.contains_key(&numbered(number)) {
            number += 1;
        }
        uses.insert(test.name.clone(), number);
        if number > 1 {
            test.name = numbered(number);
        }
    }
}

#[cfg(test)]
impl Records {
    /// The verdict on what `read` adds, for a command that exited 0.
    pub(crate) fn verdict_on(read: impl FnOnce(&mut Self)) -> toki_model::Verdict {
        let mut records = Self::new(TestRun::default(), Redactor::default());
        read(&mut records);
        let evidence = toki_model::Evidence {
            run: Some(records.finish(&mut RunDetails::default())),
            ..Default::default()
        };
        evidence.judge(toki_model::Exit::exited(0)).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use toki_model::TestOutcome;

    use super::*;

    #[test]
    fn namesakes_get_numbers_that_no_other_test_has() {
        let mut tests =
            ["a", "a", "a #2", "a"].map(|name| TestRecord::new(name, TestOutcome::Passed));
        number_duplicates(&mut tests);
        assert_eq!(tests.map(|test| test.name), ["a", "a #3", "a #2", "a #4"]);
    }

    #[test]
    fn a_flood_of_failures_keeps_every_outcome_and_bounded_output() {
        let failure = |number: usize| TestRecord {
            output: Some("x".repeat(if number < 100 { 100_000 } else { 4096 })),
            ..TestRecord::new(number.to_string(), TestOutcome::Failed)
        };
        let mut records = Records::new(TestRun::default(), Redactor::default());
        records.add("s", Durations::Measured, (0..2000).map(failure));
        let run = records.finish(&mut RunDetails::default());
        assert_eq!(run.records().count(), 2000);
        assert_eq!(run.records().filter(|(_, test)| test.output.is_some()).count(), 1024);
        let bytes = run.records().flat_map(|(_, test)| &test.output).map(String::len);
        assert!(bytes.sum::<usize>() <= 2 * OUTPUT_BUDGET);
    }
}
