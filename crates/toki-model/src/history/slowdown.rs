//! Detects that a test has become slower.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many of the latest durations are compared with the earlier ones, and the fewest earlier ones.
const SAMPLE: usize = 5;
/// Differences below this many microseconds are scheduling noise.
const NOISE_US: u64 = 50_000;

/// A lasting increase in a test's duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Slowdown {
    /// The median of its earlier durations, in microseconds.
    pub before_us: u64,
    /// The median of its latest five durations, in microseconds.
    pub after_us: u64,
}

impl Slowdown {
    /// Looks for a slowdown in the `durations` of passes on comparable machines, oldest first.
    ///
    /// The median of the latest five must have grown by half, and each of the five must be slow, so
    /// that one or two runs on a busy machine do not count.
    pub fn find(durations: &[u64]) -> Option<Self> {
        let (before, after) = durations.split_last_chunk::<SAMPLE>()?;
        let (before_us, after_us) = (median(before)?, median(after)?);
        let is_larger = after_us.saturating_sub(before_us) >= NOISE_US.max(before_us / 2);
        let is_steady = after.iter().all(|&us| us > before_us.saturating_add(before_us / 4));
        (before.len() >= SAMPLE && is_larger && is_steady).then_some(Self { before_us, after_us })
    }
}

/// Returns the median, which is the lower middle value of an even count, or `None` if there are none.
pub fn median(durations: &[u64]) -> Option<u64> {
    let middle = durations.len().checked_sub(1)? / 2;
    Some(*durations.to_vec().select_nth_unstable(middle).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(before_ms: &[u64], after_ms: [u64; 5]) -> Option<(u64, u64)> {
        let durations: Vec<_> = before_ms.iter().chain(&after_ms).map(|ms| ms * 1000).collect();
        Slowdown::find(&durations).map(|found| (found.before_us / 1000, found.after_us / 1000))
    }

    #[test]
    fn only_a_large_and_steady_change_is_a_slowdown() {
        let usual = [100, 90, 400, 110, 100];
        assert_eq!(find(&usual, [200, 210, 190, 205, 200]), Some((100, 200)));
        assert_eq!(find(&usual, [900, 900, 100, 900, 900]), None, "not steady");
        assert_eq!(find(&usual, [140; 5]), None, "not large");
        assert_eq!(find(&[1; 5], [30; 5]), None, "within the noise");
        assert_eq!(find(&usual[1..], [900; 5]), None, "too little to compare with");
    }
}
