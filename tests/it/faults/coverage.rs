//! Counts the runs of a long fault test that used shards and seeds, since a test in which none did
//! would prove nothing about them.

use std::fmt;

use serde_json::Value;

/// How many requests a test may add to the number that it was asked for, to use both.
const MAX_EXTRA_REQUESTS: usize = 200;

/// The numbers of completed requests that used each feature.
#[derive(Default)]
pub(super) struct Coverage {
    sharded: usize,
    from_seeds: usize,
    /// Whether a run had no fixed path, without which there are no seeds.
    lacks_fixed_path: bool,
}

impl Coverage {
    /// Counts a request that has ended.
    pub(super) fn add(&mut self, summary: &Value) {
        if summary["state"] == "completed" {
            self.sharded += usize::from(summary["shards"].is_array());
            self.from_seeds += usize::from(summary["start"] == "downloaded");
            self.lacks_fixed_path |= summary["fixedPath"]["enabled"] != true;
        }
    }

    /// Returns whether to submit another request: there are fewer than `wanted`, or a feature has not
    /// been used yet. Panics if that goes on for too long.
    pub(super) fn needs_more(&self, submitted: usize, wanted: usize) -> bool {
        let is_covered = self.sharded > 0 && (self.from_seeds > 0 || self.lacks_fixed_path);
        assert!(is_covered || submitted < wanted + MAX_EXTRA_REQUESTS, "only {self}");
        submitted < wanted || !is_covered
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} completed in shards and {} from seeds", self.sharded, self.from_seeds)
    }
}
