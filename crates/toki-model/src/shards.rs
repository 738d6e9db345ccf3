//! Sharded runs: one command whose tests are spread over several workers.
//!
//! The submitted request is a *group*, which no worker takes. Its *members* are ordinary requests:
//! the shards, and before them a build if some worker will need its seed.

mod merge;
mod partition;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    merge::GroupReceipts,
    partition::{Partition, SuiteKind, test_unit},
};
use crate::{Digest, Digester};

/// The most shards of one run.
pub const MAX_SHARDS: u32 = 64;

/// A request's job in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Member {
    /// It builds the tests, runs none, and publishes a seed.
    Build,
    /// It runs the tests that the partition gives to this number, which counts from 1.
    Shard(u32),
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Build => f.write_str("the shards' build"),
            Self::Shard(number) => write!(f, "shard {number}"),
        }
    }
}

/// One shard's account of every suite that it came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ShardDetails {
    /// The shard's number, from 1.
    pub number: u32,
    /// The digest of the partition that it followed.
    pub partition: Digest,
    /// The suites that were its alone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub whole: BTreeSet<String>,
    /// The suites that it divided with other shards.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<String, SuitePart>,
    /// The suites that it left to other shards.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub elsewhere: BTreeSet<String>,
}

/// One shard's part of a suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SuitePart {
    /// The digest of the names of all the suite's tests.
    pub listing: Digest,
    /// How many those are.
    pub listed: usize,
    /// How many of them were this shard's.
    pub taken: usize,
}

/// How much of a suite is one shard's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Portion {
    /// All of it.
    Whole,
    /// Some of its tests, or by chance none.
    Part(SuitePart),
    /// Nothing.
    Elsewhere,
}

impl Portion {
    /// Returns the portion that is `taken` of the tests with these names.
    pub fn part(names: &[&str], taken: usize) -> Self {
        let mut sorted = names.to_vec();
        sorted.sort_unstable();
        let mut digester = Digester::new("toki.listing/v1");
        for name in sorted {
            digester.field(name);
        }
        Self::Part(SuitePart { listing: digester.finish(), listed: names.len(), taken })
    }

    /// Returns whether the shard has nothing of the suite to run.
    pub fn is_empty(self) -> bool {
        matches!(self, Self::Elsewhere | Self::Part(SuitePart { taken: 0, .. }))
    }
}

impl ShardDetails {
    /// Returns the account of a shard that has come to no suite yet.
    #[doc(hidden)]
    pub fn new(number: u32, partition: &Partition) -> Self {
        let (whole, parts, elsewhere) = Default::default();
        Self { number, partition: partition.digest(), whole, parts, elsewhere }
    }

    /// Adds the shard's portion of a suite.
    #[doc(hidden)]
    pub fn add(&mut self, suite: String, portion: Portion) {
        match portion {
            Portion::Whole => _ = self.whole.insert(suite),
            Portion::Part(part) => _ = self.parts.insert(suite, part),
            Portion::Elsewhere => _ = self.elsewhere.insert(suite),
        }
    }

    /// Returns the shard's portion of a suite, if it came to that.
    fn portion(&self, suite: &str) -> Option<Portion> {
        (self.whole.contains(suite).then_some(Portion::Whole))
            .or_else(|| self.parts.get(suite).copied().map(Portion::Part))
            .or_else(|| self.elsewhere.contains(suite).then_some(Portion::Elsewhere))
    }

    fn suites(&self) -> impl Iterator<Item = &String> {
        self.whole.iter().chain(self.parts.keys()).chain(&self.elsewhere)
    }
}
