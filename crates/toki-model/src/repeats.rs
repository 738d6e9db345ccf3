//! The ways to read test cases that have the same name in one report.

use crate::{TestOutcome, Try, text::words};

words! {
    /// What test cases of one name in a report are.
    #[non_exhaustive]
    Repeats {
        /// Different tests. Together they pass only if none fails.
        Namesakes = "namesakes",
        /// Tries of one test.
        Retries = "retries",
    }
}

impl Try {
    /// Turns the cases of one name in a report into tries of one test: it has failed only if none
    /// passed, and its other failures were retried. Those are moved to the front.
    #[doc(hidden)]
    pub fn join_as_retries(tries: &mut [Self]) {
        let has_passed = tries.iter().any(|it| it.outcome == TestOutcome::Passed);
        let mut failures = tries.iter_mut().filter(|it| it.outcome == TestOutcome::Failed);
        if !has_passed {
            failures.next_back();
        }
        for failure in failures {
            failure.retried = true;
        }
        tries.sort_by_key(|it| !it.retried);
    }
}

#[test]
fn a_test_that_passes_in_any_try_has_flaked() {
    use TestOutcome::{Failed, Passed, Skipped};

    use crate::{AggregateOutcome, TestKey};

    for (outcomes, expected, retries) in [
        (&[Failed, Failed, Passed][..], AggregateOutcome::Flaked, 2),
        (&[Passed, Failed], AggregateOutcome::Flaked, 1),
        (&[Failed, Failed], AggregateOutcome::Failed, 1),
        (&[Failed, Skipped], AggregateOutcome::Failed, 0),
        (&[Passed, Passed], AggregateOutcome::Passed, 0),
    ] {
        let test = TestKey::of("shop", "sums");
        let try_of = |&outcome| Try { test, outcome, retried: false, duration_us: None };
        let mut tries = Vec::from_iter(outcomes.iter().map(try_of));
        Try::join_as_retries(&mut tries);
        let retried = tries.iter().take_while(|it| it.retried).count();
        assert_eq!((AggregateOutcome::of(&tries), retried), (expected, retries), "{outcomes:?}");
    }
}
