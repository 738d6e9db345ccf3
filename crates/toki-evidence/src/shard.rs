//! Decides which tests a member of a sharded run takes. Every shard decides alike, from the
//! partition and its own listing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use toki_model::{Member, Partition, Portion, ShardDetails};

/// A command's part in a sharded run.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShardPlan {
    /// Its job in the run.
    pub member: Member,
    /// Which shard runs each test.
    pub partition: Partition,
    /// The globs of the suites that all go to one shard.
    pub serial: BTreeSet<String>,
}

impl ShardPlan {
    /// Returns the account that the member starts with; none for the build.
    pub(crate) fn account(&self) -> Option<ShardDetails> {
        let Member::Shard(number) = self.member else { return None };
        Some(ShardDetails::new(number, &self.partition))
    }

    /// Returns whether this is the shard with that number.
    pub(crate) fn is(&self, shard: u32) -> bool {
        self.member == Member::Shard(shard)
    }

    /// Returns the member's portion of a suite that is not divided.
    pub(crate) fn undivided(&self, suite: &str, is_serial: bool) -> Portion {
        let home = if is_serial { Partition::SERIAL_SHARD } else { self.partition.home(suite) };
        if self.is(home) { Portion::Whole } else { Portion::Elsewhere }
    }

    /// Returns whether the suite is to be divided, and the member may have a part of it.
    pub(crate) fn has_part(&self, suite: &str) -> bool {
        matches!(self.member, Member::Shard(number) if self.partition.gives_part(suite, number))
    }

    /// Returns the shard of each of a suite's tests, and takes the bytes of the longest part's names
    /// from `room`. Returns none if there is no such room, or nothing to divide.
    pub(crate) fn divide(&self, suite: &str, names: &[&str], room: &mut usize) -> Option<Vec<u32>> {
        let partition = &self.partition;
        if names.len() < 2 || !partition.gives_part(suite, partition.home(suite)) {
            return None;
        }
        let shards = Vec::from_iter(names.iter().map(|name| partition.shard_of(suite, name)));
        let mut bytes = BTreeMap::<_, usize>::new();
        for (name, shard) in names.iter().zip(&shards) {
            *bytes.entry(shard).or_default() += name.len() + 1;
        }
        *room = room.checked_sub(bytes.into_values().max()?)?;
        Some(shards)
    }
}
