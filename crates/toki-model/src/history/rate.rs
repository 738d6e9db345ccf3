//! A test's failure rate, with its confidence interval.

use std::ops::AddAssign;

use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct};

use crate::{TestOutcome, TestRecord};

/// How often a test fails. In JSON it also has `estimate`, the share of tries that failed, and `low`
/// and `high`, the bounds of its 95% confidence interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = with_shares)]
pub struct Rate {
    /// How many tries failed.
    pub failures: u32,
    /// How many tries were counted.
    pub tries: u32,
}

impl AddAssign for Rate {
    fn add_assign(&mut self, other: Self) {
        self.failures += other.failures;
        self.tries += other.tries;
    }
}

impl Rate {
    /// Returns the tries of a test that passed or failed. Each retry follows a failure.
    #[doc(hidden)]
    pub fn of(record: &TestRecord) -> Self {
        let retries = record.retried.len() as u32;
        Self {
            failures: retries + u32::from(record.last_try_outcome() == TestOutcome::Failed),
            tries: retries + 1,
        }
    }

    /// Returns the share of tries that failed, from 0 to 1.
    pub fn estimate(self) -> f64 {
        f64::from(self.failures) / f64::from(self.tries.max(1))
    }

    /// Returns Wilson's 95% interval, which stays accurate for few tries and for rates near 0 or 1.
    pub fn interval(self) -> (f64, f64) {
        const Z: f64 = 1.96;
        let (failures, tries) = (f64::from(self.failures), f64::from(self.tries));
        let centre = failures + Z * Z / 2.0;
        let spread = Z * (failures * (1.0 - self.estimate()) + Z * Z / 4.0).sqrt();
        let share = |count: f64| (count / (tries + Z * Z)).clamp(0.0, 1.0);
        (share(centre - spread), share(centre + spread))
    }

    /// Returns whether a test that flakes at this rate could plausibly fail so often in a row. It uses
    /// the interval's lower bound; otherwise one flake in two tries would explain nine failures.
    pub(super) fn explains(self, failures_in_a_row: u32) -> bool {
        self.interval().0.powf(failures_in_a_row.into()) >= 0.001
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (low, high) = self.interval();
        let mut rate = serializer.serialize_struct("Rate", 5)?;
        rate.serialize_field("failures", &self.failures)?;
        rate.serialize_field("tries", &self.tries)?;
        for (name, share) in [("estimate", self.estimate()), ("low", low), ("high", high)] {
            rate.serialize_field(name, &((share * 1e6).round() / 1e6))?;
        }
        rate.end()
    }
}

/// Adds the computed fields, which `Serialize` writes, to the schema.
fn with_shares(rate: &mut Schema) {
    for name in ["estimate", "low", "high"] {
        let share = json_schema!({ "type": "number", "minimum": 0, "maximum": 1 });
        rate.ensure_object()["properties"][name] = share.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilsons() {
        for (failures, tries, expected) in [
            (1, 20, "0.009 0.236"),
            (0, 10, "0.000 0.278"),
            (10, 10, "0.722 1.000"),
            (0, 0, "0.000 1.000"),
        ] {
            let (low, high) = Rate { failures, tries }.interval();
            assert_eq!(format!("{low:.3} {high:.3}"), expected);
        }
    }
}
