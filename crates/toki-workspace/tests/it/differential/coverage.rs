//! Counts how much a history exercised, so that a weak one cannot pass unnoticed.

use std::collections::{BTreeMap, BTreeSet};

/// How much the successful builds of a history exercised.
#[derive(Default)]
pub(super) struct Coverage {
    pub(super) passes: u64,
    /// How often each reader came to a new value.
    pub(super) changes: BTreeMap<String, u64>,
    last: BTreeSet<String>,
}

impl Coverage {
    pub(super) fn add(&mut self, values: BTreeSet<String>) {
        for value in values.difference(&self.last) {
            let (reader, _) = value.split_once('=').unwrap();
            // This one is right only if it never changes.
            if !reader.ends_with("left in OUT_DIR") {
                *self.changes.entry(reader.to_owned()).or_default() += u64::from(self.passes > 0);
            }
        }
        self.passes += 1;
        self.last = values;
    }
}
