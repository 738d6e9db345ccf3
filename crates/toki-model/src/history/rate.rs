//! A failure rate, with its uncertainty.

use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct};

/// In JSON it also has `estimate`, `low` and `high`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = with_shares)]
pub struct Rate {
    pub failures: u32,
    pub tries: u32,
}

impl Rate {
    pub fn estimate(self) -> f64 {
        f64::from(self.failures) / f64::from(self.tries.max(1))
    }

    /// Wilson's 95% interval, which stays honest for few tries and for rates near 0 or 1.
    pub fn interval(self) -> (f64, f64) {
        const Z: f64 = 1.96;
        let (failures, tries) = (f64::from(self.failures), f64::from(self.tries));
        let centre = failures + Z * Z / 2.0;
        let spread = Z * (failures * (1.0 - self.estimate()) + Z * Z / 4.0).sqrt();
        let share = |count: f64| (count / (tries + Z * Z)).clamp(0.0, 1.0);
        (share(centre - spread), share(centre + spread))
    }

    /// Whether a test that flakes at this rate could well fail so often in a row. It takes the
    /// lowest likely rate, or one flake in two tries would excuse nine failures.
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
