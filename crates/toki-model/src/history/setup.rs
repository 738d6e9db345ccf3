//! The rule that says when two results of a test are comparable: the same code ran in the same way.

use std::collections::BTreeMap;

use super::TestKey;
use crate::{Digest, Digester, FullReceipt, SuiteSetup, TestRun};

/// What history stores of one suite of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordedSuite {
    /// The key of the suite's name.
    pub suite: TestKey,
    /// Whether the run has a record of each of its tests, so that any other no longer exists.
    pub is_whole: bool,
    /// How it ran. A report from CI does not say, so all of its suites count as run in one way.
    pub setup: Option<RecordedSetup>,
}

/// The short digests of how a suite ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordedSetup {
    /// That of its [start](SuiteSetup::start), and of the run's toolchain, variables and limits.
    pub start: u64,
    /// That of the tests that shared a process.
    pub process: u64,
}

/// The suites of one run, by key.
#[derive(Clone, Debug, Default)]
pub struct RecordedSuites(BTreeMap<TestKey, RecordedSuite>);

impl RecordedSuites {
    /// Returns the suites of a receipt, whose results are `run`.
    pub fn of_receipt(receipt: &FullReceipt, run: &TestRun) -> Self {
        let details = &receipt.details;
        let mut shared = Digester::new("toki.setup/v1");
        shared.field(run.configuration.toolchain.as_deref().unwrap_or_default());
        shared.fields(run.configuration.variables.iter().map(Digest::as_bytes));
        let has_fixed_path = details.fixed_path.as_ref().is_some_and(|it| it.enabled);
        let surroundings = (receipt.containment.limits, has_fixed_path);
        shared.field(serde_json::to_vec(&surroundings).expect("these are numbers"));
        let shared = shared.finish();

        // Of a worker that reports no setups, only runs of the very same command are comparable.
        let unreported = run.suites.iter().filter(|it| !details.setups.contains_key(&it.name));
        let command = receipt.asked.command_digest();
        let assumed =
            unreported.map(|it| (&it.name, SuiteSetup::in_one_process(command, true, &it.tests)));
        let reported = details.setups.iter().map(|(name, setup)| (name, setup.clone()));
        let is_sound = run.evidence_gaps().is_empty();
        let recorded = |(name, SuiteSetup { start, process, filtered }): (&String, SuiteSetup)| {
            let start = Digester::new("toki.setup/v1")
                .fields([shared.as_bytes(), start.as_bytes()])
                .finish();
            let has_failed_itself = details.suites.get(name).is_some_and(|it| it.failed_itself);
            let is_narrowed = filtered || details.not_run.iter().any(|it| it.suite == *name);
            RecordedSuite {
                suite: TestKey::of_suite(name),
                is_whole: is_sound && !is_narrowed && !has_failed_itself,
                setup: Some(RecordedSetup {
                    start: start.first_word(),
                    process: process.map_or(0, |it| it.first_word()),
                }),
            }
        };
        reported.chain(assumed).map(recorded).collect()
    }

    /// Returns the suite with this key, if the run had it.
    pub fn get(&self, suite: TestKey) -> Option<&RecordedSuite> {
        self.0.get(&suite)
    }

    /// Returns how a suite ran, if the run had it and that is known.
    pub fn setup(&self, suite: TestKey) -> Option<RecordedSetup> {
        self.get(suite)?.setup
    }

    /// Returns the suites in the order of their keys.
    pub fn to_vec(&self) -> Vec<RecordedSuite> {
        self.0.values().copied().collect()
    }
}

impl FromIterator<RecordedSuite> for RecordedSuites {
    fn from_iter<I: IntoIterator<Item = RecordedSuite>>(suites: I) -> Self {
        Self(suites.into_iter().map(|it| (it.suite, it)).collect())
    }
}
