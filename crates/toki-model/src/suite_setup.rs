//! How a suite was built and started, as a receipt records it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Digester, TestOutcome, TestRecord};

/// How one suite was built and started, as far as that can change a test's outcome.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SuiteSetup {
    /// The digest of its runner, the features and profiles that Cargo resolved for it and its
    /// dependencies, and the arguments that neither select tests nor only change what is printed.
    pub start: Digest,
    /// The digest of the tests that ran in one process. Absent if each had a process of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Digest>,
    /// Whether the command's filters may have left out some of its tests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered: bool,
}

impl SuiteSetup {
    /// Returns the setup of a suite whose tests each had a process of their own.
    #[doc(hidden)]
    pub fn isolated(start: Digest, filtered: bool) -> Self {
        Self { start, process: None, filtered }
    }

    /// Returns the setup of a suite whose `tests` shared a process, where one can affect another.
    #[doc(hidden)]
    pub fn in_one_process(start: Digest, filtered: bool, tests: &[TestRecord]) -> Self {
        let started = tests.iter().filter(|test| {
            test.outcome != TestOutcome::Skipped && !TestRecord::stands_for_suite(&test.name)
        });
        let mut names = Vec::from_iter(started.map(|test| &test.name));
        names.sort_unstable();
        let process = Digester::new("toki.process/v1").fields(names).finish();
        Self { start, process: Some(process), filtered }
    }

    /// Adds the setup of another part of the suite: that of another shard, or for another target.
    #[doc(hidden)]
    pub fn add_part(&mut self, part: &Self) {
        let join = |one: Digest, other: Digest| match one == other {
            true => one,
            false => {
                Digester::new("toki.parts/v1").fields([one.as_bytes(), other.as_bytes()]).finish()
            }
        };
        self.start = join(self.start, part.start);
        self.process = self.process.zip(part.process).map(|(one, other)| join(one, other));
        self.filtered |= part.filtered;
    }
}
