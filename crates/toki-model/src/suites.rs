//! What earlier runs say of a project's suites, from which a worker orders them or leaves them out.

mod passed;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::passed::{EarlierRuns, PassedTests};
use crate::{Digest, Digester, Partition, ReceiptId, tolerant};

/// What the coordinator knows of the suites of one request, as far as its options need that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SuiteHistory {
    /// The suites, by name.
    pub suites: BTreeMap<String, PastSuite>,
    /// The read sets that their passes name, by digest.
    pub read_sets: BTreeMap<Digest, ReadSet>,
    /// For a member of a sharded run: which shard runs each test.
    pub partition: Option<Partition>,
}

tolerant!(SuiteHistory {});

/// What is known of one suite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PastSuite {
    /// How long it took when it last ran with no filter.
    pub duration_ms: Option<u64>,
    /// Whether it failed when it last ran.
    pub has_failed: bool,
    /// For `--failed`: its tests that passed in the checkout's last run of the command.
    pub passed: PassedTests,
    /// For `--changed`: its observed passes, newest first, each with its receipt.
    pub passes: Vec<(ReceiptId, SuitePass)>,
    /// For `--changed`: whether one of its tests is known to be flaky.
    pub is_flaky: bool,
}

/// A run of a whole suite that passed while all that it read was observed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SuitePass {
    /// How it was started.
    pub conditions: SuiteConditions,
    /// The digest of its [`ReadSet`]. Most suites of a project share theirs.
    pub reads: Digest,
    /// How many of its tests passed.
    pub tests: usize,
}

/// The digests of all that decides a suite's result, besides the files that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SuiteConditions {
    /// Its test binary, or for doctests the compiler's arguments.
    pub code: Digest,
    /// Its runner, its arguments and its folder.
    pub arguments: Digest,
    /// Its whole environment.
    pub variables: Digest,
    /// The platform, the toolchain and the request's limits.
    pub tools: Digest,
}

impl SuiteConditions {
    /// Returns the name of the first condition that `other` does not share.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let pairs = [
            ("platform, tools or limits", self.tools, other.tools),
            ("code", self.code, other.code),
            ("arguments", self.arguments, other.arguments),
            ("variables", self.variables, other.variables),
        ];
        pairs.into_iter().find(|(_, ours, theirs)| ours != theirs).map(|(name, ..)| name)
    }
}

/// The paths that a suite's processes used, each with what they found there first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReadSet {
    /// The version of this format, and of how a path's state is digested.
    pub version: u32,
    /// For each absolute path, the access and the digest of what that could learn.
    pub paths: BTreeMap<String, (PathAccess, Digest)>,
    /// The local UDP ports that they addressed, on which nothing listened.
    #[serde(default, rename = "unusedPorts", skip_serializing_if = "BTreeSet::is_empty")]
    pub unused_ports: BTreeSet<u16>,
}

impl ReadSet {
    /// The version that this release writes, and the only one that it compares.
    pub const VERSION: u32 = 2;

    /// Returns the digest by which passes name this set.
    pub fn digest(&self) -> Digest {
        let json = serde_json::to_vec(self).expect("a read set has only string keys");
        Digester::new("toki.read-set/v1").field(json).finish()
    }
}

/// How much a process learnt about a path. Each includes those before it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum PathAccess {
    /// What kind of thing is there, its permissions, and where it links to.
    Lookup,
    /// A file's contents.
    Read,
    /// A folder's entries.
    List,
}

/// The passes that one run observed, which its worker reports beside the evidence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObservedPasses {
    /// Each pass, with the name of its suite.
    pub suites: Vec<(String, SuitePass)>,
    /// The read sets that they name, by digest.
    pub read_sets: BTreeMap<Digest, ReadSet>,
}

impl ObservedPasses {
    /// Returns whether the run observed no pass.
    pub fn is_empty(&self) -> bool {
        self.suites.is_empty()
    }

    /// Adds a suite's pass of this many tests.
    pub fn add(&mut self, suite: &str, conditions: SuiteConditions, reads: ReadSet, tests: usize) {
        let digest = reads.digest();
        self.read_sets.insert(digest, reads);
        self.suites.push((suite.to_owned(), SuitePass { conditions, reads: digest, tests }));
    }
}
