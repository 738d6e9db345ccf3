//! The entries of a quarantine: tests that are known to fail.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{TestId, Timestamp, text::checked_string};

checked_string!(
    /// A day in UTC, written `YYYY-MM-DD`.
    Date, "a date such as 2026-03-01", |text| start_of(text).is_some()
);

fn start_of(date: &str) -> Option<Timestamp> {
    humantime::parse_rfc3339(&format!("{date}T00:00:00Z")).ok().map(Timestamp::from)
}

/// One quarantined test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct QuarantineEntry {
    /// The test.
    #[serde(flatten)]
    pub test: TestId,
    /// Why it is quarantined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The last day on which the entry counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Date>,
}

crate::tolerant!(QuarantineEntry {});

impl QuarantineEntry {
    /// Returns an entry with no reason and no end.
    pub fn new(test: TestId) -> Self {
        Self { test, reason: None, until: None }
    }

    /// Returns the entry's last day, if that is over at the time `now`.
    pub fn expired(&self, now: Timestamp) -> Option<&Date> {
        let is_over = |day: &&Date| {
            start_of(day.as_str()).is_none_or(|start| start + Duration::from_hours(24) <= now)
        };
        self.until.as_ref().filter(is_over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_counts_until_the_end_of_its_last_day() {
        let mut entry = QuarantineEntry::new(TestId::new("s", "t"));
        assert_eq!(entry.expired(Timestamp(i64::MAX)), None);
        entry.until = "1970-01-02".parse().ok();
        let end = 2 * 24 * 60 * 60 * 1000;
        assert_eq!(entry.expired(Timestamp(end - 1)), None);
        assert_eq!(entry.expired(Timestamp(end)), entry.until.as_ref());
        for text in ["2026-02-30", "01/02/2026", "2026-3-1", "2026-03-01T00:00:00Z", ""] {
            assert!(text.parse::<Date>().is_err(), "{text}");
        }
    }
}
