//! What is known of a run's tests, and the verdict that follows from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::words;

words! {
    Verdict {
        Passed = "passed",
        Failed = "failed",
        Incomplete = "incomplete",
        NoTests = "no-tests",
    }
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct TestId {
    pub suite: String,
    pub name: String,
}

/// A selection manifest: the tests that must run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub tests: Vec<TestId>,
}

/// All that a receipt says of a run's tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// None unless the command runs tests.
    pub verdict: Option<Verdict>,
}

/// The part of the evidence that a summary holds, bounded so that an agent reads it whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub verdict: Option<Verdict>,
}

impl Evidence {
    pub fn findings(&self) -> Findings {
        Findings { verdict: self.verdict }
    }
}

impl Evidence {
    /// The verdict that this evidence supports, for a command that ended so.
    pub fn judge(&self, _exit: crate::Exit) -> Option<Verdict> {
        self.verdict
    }
}
