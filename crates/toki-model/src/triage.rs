//! The rule of `toki triage`: from a failed test's results here and on the base, what to run next,
//! and what caused the failure.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ObjectId, Rate, RequestId, TestId, TestOutcome, TestRecord, text::words, tolerant};

/// How many failures in a row make a failure steady. A test that fails half of the time gets that
/// far once in 256 times.
const STEADY_FAILURES: u32 = 8;
/// The most runs on one side.
const MAX_RUNS: u32 = 24;
/// The probability below which a difference between the two sides is not put down to chance.
const SIGNIFICANCE: f64 = 0.005;

words! {
    /// What caused a test's failure.
    #[non_exhaustive]
    Cause {
        /// It fails every time here, and not on the base.
        ThisChange = "this-change",
        /// It fails every time here and on the base, with the same message.
        AlreadyFailing = "already-failing",
        /// It both fails and passes here.
        Flaky = "flaky",
        /// The runs prove none of those.
        Unclear = "unclear",
    }
    unknown = Unclear;
}

/// The result of triage for one failed test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Triaged {
    /// The test.
    #[serde(flatten)]
    pub test: TestId,
    /// What caused its failure.
    pub cause: Cause,
    /// The evidence for that, as a sentence.
    pub why: String,
    /// How often it failed on the request's source.
    pub here: TryCounts,
    /// How often it failed on the base.
    pub base: TryCounts,
    /// The base; null if the source has no commit to compare with.
    pub base_commit: Option<ObjectId>,
    /// The requests that ran it again, in order.
    pub requests: Vec<RequestId>,
}

tolerant!(Triaged { "cause": Cause });

#[doc(hidden)]
impl Triaged {
    /// Returns the result for a suite whose tests did not all report, which is not run again.
    pub fn unfinished(suite: &str) -> Self {
        let (test, never) = (TestId::new(suite, "(suite)"), TryCounts { failures: 0, tries: 0 });
        let why = "it crashed or was stopped before all its tests had reported".to_owned();
        Self {
            test,
            cause: Cause::Unclear,
            why,
            here: never,
            base: never,
            base_commit: None,
            requests: Vec::new(),
        }
    }

    /// Replaces the cause by `unclear`, given evidence against it.
    pub fn doubt(&mut self, why: &str) {
        (self.cause, self.why) = (Cause::Unclear, why.to_owned());
    }
}

/// The number of a test's tries on one source, and of those that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TryCounts {
    /// How many tries failed.
    pub failures: u32,
    /// How many tries gave a result.
    pub tries: u32,
}

/// One of the two sources that are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// The source of the request that failed.
    Here,
    /// The commit that its change started from.
    Base,
}

/// What one run showed of one test.
#[derive(Clone, Copy, Debug)]
pub enum Probed<'a> {
    /// The test passed or failed.
    Ran(&'a TestRecord),
    /// The source has no such test, or ignores it.
    Absent,
    /// The source does not build.
    BuildFailed,
    /// Nothing, as when the test's process crashed.
    NoResult,
}

/// The triage of one test, while its runs are being made.
#[derive(Clone, Debug)]
pub struct Triage {
    test: TestId,
    base_commit: Option<ObjectId>,
    here: Tries,
    base: Tries,
    requests: Vec<RequestId>,
}

/// A test's results on one side.
#[derive(Clone, Debug, Default)]
struct Tries {
    runs: u32,
    rate: Rate,
    /// The pairs of neighbouring words that all of its failures' messages have.
    message: Option<BTreeSet<[String; 2]>>,
    is_absent: bool,
    is_unbuildable: bool,
}

/// A side to run the test on, or else a cause with its explanation.
type Step = Result<Side, (Cause, &'static str)>;

impl Triage {
    /// Starts from the `failure` of a test of `suite`. It counts as a try only if it `is_comparable`
    /// with the runs to come.
    pub fn new(
        suite: &str,
        failure: &TestRecord,
        is_comparable: bool,
        base: Option<ObjectId>,
    ) -> Self {
        let mut here = Tries::default();
        here.add(Probed::Ran(failure));
        if !is_comparable {
            here = Tries { message: here.message, ..Tries::default() };
        }
        let test = TestId::new(suite, &failure.name);
        Self { test, base_commit: base, here, base: Tries::default(), requests: Vec::new() }
    }

    /// Returns the test.
    pub fn test(&self) -> &TestId {
        &self.test
    }

    /// Adds what a request showed.
    pub fn add(&mut self, side: Side, request: &RequestId, result: Probed<'_>) {
        self.requests.push(request.clone());
        match side {
            Side::Here => self.here.add(result),
            Side::Base => self.base.add(result),
        }
    }

    /// Returns the side on which the test must run next; none once its cause is decided.
    pub fn next_side(&self) -> Option<Side> {
        self.step().ok()
    }

    /// Returns the result, which is `unclear` if more runs were needed.
    pub fn finish(self) -> Triaged {
        let (cause, why) = self.step().err().unwrap_or((Cause::Unclear, "triage was stopped"));
        let Self { test, base_commit, here, base, requests } = self;
        let [here, base] =
            [here.rate, base.rate].map(|Rate { failures, tries }| TryCounts { failures, tries });
        Triaged { test, cause, why: why.to_owned(), here, base, base_commit, requests }
    }

    fn step(&self) -> Step {
        use Cause::{AlreadyFailing, Flaky, ThisChange, Unclear};
        let Self { here, base, .. } = self;
        if here.has_passed() && here.rate.failures > 0 {
            return Err((Flaky, "it also passes on this source"));
        }
        if here.has_passed() && here.runs >= STEADY_FAILURES {
            return Err((
                Unclear,
                "it did not fail again, so a suite beside it may have disturbed it",
            ));
        }
        if here.rate.failures < STEADY_FAILURES {
            return here.one_more(Side::Here);
        }
        if self.base_commit.is_none() {
            Err((Unclear, "it fails every time, and there is no commit to compare with"))
        } else if base.is_unbuildable {
            Err((Unclear, "it fails every time, and the base does not build"))
        } else if base.is_absent {
            Err((ThisChange, "it fails every time, and the base does not run it"))
        } else if base.has_passed() {
            match chance_of_difference(here.rate, base.rate) < SIGNIFICANCE {
                true if base.rate.failures == 0 => {
                    Err((ThisChange, "it fails every time, and passes on the base"))
                }
                true => Err((ThisChange, "it fails every time, and only sometimes on the base")),
                false if here.runs < base.runs => here.one_more(Side::Here),
                false => base.one_more(Side::Base),
            }
        } else if base.rate.failures < STEADY_FAILURES {
            base.one_more(Side::Base)
        } else if here.message == base.message {
            Err((AlreadyFailing, "it fails in the same way on the base"))
        } else {
            Err((Unclear, "it also fails on the base, but with another message"))
        }
    }
}

impl Tries {
    fn add(&mut self, result: Probed<'_>) {
        self.runs += 1;
        let record = match result {
            Probed::Ran(record) => record,
            Probed::Absent => return self.is_absent = true,
            Probed::BuildFailed => return self.is_unbuildable = true,
            Probed::NoResult => return,
        };
        self.rate += Rate::of(record);
        if record.outcome == TestOutcome::Failed {
            let pairs = word_pairs(record.output.as_deref().unwrap_or_default());
            self.message.get_or_insert_with(|| pairs.clone()).retain(|it| pairs.contains(it));
        }
    }

    fn has_passed(&self) -> bool {
        self.rate.tries > self.rate.failures
    }

    /// Asks for one more run, unless that would show nothing or there have been too many.
    fn one_more(&self, side: Side) -> Step {
        let without_result = self.runs.saturating_sub(self.rate.tries);
        if self.is_absent || self.is_unbuildable || without_result >= 2 {
            Err((Cause::Unclear, "it gave no result when it was run again"))
        } else if self.runs >= MAX_RUNS {
            Err((Cause::Unclear, "it fails every time here, and nearly always on the base"))
        } else {
            Ok(side)
        }
    }
}

/// Returns the probability that, if the sides did not differ, no pass would have fallen `here`. This
/// is Fisher's exact test.
fn chance_of_difference(here: Rate, base: Rate) -> f64 {
    let (failures, tries) = (here.failures + base.failures, here.tries + base.tries);
    (0..here.tries).map(|drawn| f64::from(failures - drawn) / f64::from(tries - drawn)).product()
}

/// Returns the pairs of neighbouring words in a failure's output, up to its backtrace. Line numbers,
/// ports and the harness's counts are left out, but columns are not. Comparing several failures' pairs
/// then removes whatever else differs from run to run.
fn word_pairs(output: &str) -> BTreeSet<[String; 2]> {
    let is_end =
        |line: &&str| line.starts_with("stack backtrace:") || line.starts_with("note: run with");
    let lines = output.lines().take_while(|line| !is_end(line));
    let lines = lines.filter(|line| !line.starts_with("test result: "));
    let without_line_number = |word: &str| {
        let is_numbered = |at: &usize| word[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        let is_place = |at: &usize| word[..*at].contains('.') && is_numbered(at);
        match word.match_indices(':').map(|(at, _)| at).find(is_place) {
            Some(at) => {
                word[..at].to_owned()
                    + word[at + 1..].trim_start_matches(|c: char| c.is_ascii_digit())
            }
            None => word.to_owned(),
        }
    };
    let words = lines.flat_map(str::split_whitespace).map(without_line_number);
    Vec::from_iter([String::new()].into_iter().chain(words)).array_windows().cloned().collect()
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::Rng,
        test_runner::{RngAlgorithm, TestRng},
    };

    use super::{Cause::*, *};

    /// A test on one side: the percentage of its runs that fail, and their message.
    type Behaviour = (u32, &'static str);

    fn record(output: Option<String>) -> TestRecord {
        let outcome = if output.is_some() { TestOutcome::Failed } else { TestOutcome::Passed };
        TestRecord { output, ..TestRecord::new("t", outcome) }
    }

    fn start(output: String) -> Triage {
        Triage::new("s", &record(Some(output)), true, "a".repeat(40).parse().ok())
    }

    fn triage(here: Behaviour, base: Behaviour, random: &mut TestRng) -> Triaged {
        // The line, the thread and the temporary file differ between runs and sides.
        let output = |message, random: &mut TestRng| {
            let n = random.next_u32();
            format!("thread 't' ({n}) panicked at src/a.rs:{n}:5:\n{message} in /tmp/{n}")
        };
        let mut triage = start(output(here.1, random));
        while let Some(side) = triage.next_side() {
            let (percent, message) = if side == Side::Here { here } else { base };
            let failure = (random.next_u32() % 100 < percent).then(|| output(message, random));
            triage.add(side, &RequestId::from_bits(0), Probed::Ran(&record(failure)));
        }
        triage.finish()
    }

    fn causes(here: Behaviour, base: Behaviour) -> Vec<Cause> {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        (0..1000).map(|_| triage(here, base, &mut random).cause).collect()
    }

    fn count(causes: &[Cause], cause: Cause) -> usize {
        causes.iter().filter(|it| **it == cause).count()
    }

    #[test]
    fn steady_failures_are_always_told_apart() {
        assert_eq!(causes((100, "left: 3"), (0, "")), [ThisChange; 1000]);
        assert_eq!(causes((100, "left: 3"), (100, "left: 3")), [AlreadyFailing; 1000]);
        assert_eq!(causes((100, "left: 3 right: 4"), (100, "left: 4 right: 3")), [Unclear; 1000]);
    }

    #[test]
    fn a_failure_differs_by_its_column_and_by_what_it_printed_but_not_by_its_line() {
        let pairs = |printed, place| {
            word_pairs(&format!("{printed}\nthread 't' panicked at src/a.rs:{place}:\nno"))
        };
        assert_eq!(pairs("case 1", "3:5"), pairs("case 1", "14:5"));
        assert_ne!(pairs("case 1", "3:5"), pairs("case 1", "3:9"));
        assert_ne!(pairs("case 1", "3:5"), pairs("case 2", "3:5"));
    }

    #[test]
    fn flakes_of_up_to_a_half_are_found_nearly_always() {
        for percent in [5, 20, 50] {
            let found = count(&causes((percent, "late"), (percent, "late")), Flaky);
            assert!(found >= 980, "{percent}%: {found}");
        }
    }

    #[test]
    fn a_steady_failure_of_a_flaky_test_is_hardly_ever_excused() {
        for percent in [5, 20, 50] {
            let causes = causes((100, "late"), (percent, "late"));
            assert_eq!(count(&causes, Flaky), 0);
            assert!(count(&causes, ThisChange) >= 980, "{percent}%");
        }
    }

    #[test]
    fn a_base_without_a_result_never_excuses_a_failure() {
        for (result, cause) in [
            (Probed::Absent, ThisChange),
            (Probed::BuildFailed, Unclear),
            (Probed::NoResult, Unclear),
        ] {
            let (mut triage, failure) = (start("no".into()), record(Some("no".into())));
            while let Some(side) = triage.next_side() {
                let result = if side == Side::Here { Probed::Ran(&failure) } else { result };
                triage.add(side, &RequestId::from_bits(0), result);
            }
            assert_eq!(triage.finish().cause, cause);
        }
    }
}
