//! Decides which shard runs each test.

use std::{cmp::Reverse, collections::BTreeMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Digester, RunDetails, Suite, TestRun, evidence::group_of};

/// How far a shard may exceed an even share before a suite is divided, in percent.
const TOLERANCE: u64 = 2;
/// The microseconds that dividing a suite among more shards must save, since each starts it.
const MIN_SAVING: u64 = 200_000;

/// The assignment of a run's tests to its shards. It is fixed when the run is submitted, and covers
/// tests that nobody has seen yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    /// How many shards there are.
    shards: u32,
    /// Whether one suite's tests may go to several shards.
    divides_suites: bool,
    /// The suites that history knows. Any other is placed by hashes of names.
    suites: BTreeMap<String, SuiteShards>,
}

/// The shards of one suite.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct SuiteShards {
    /// The shard that has every test but those in `moved`, and so the new ones.
    home: u32,
    /// The units of tests that are in other shards.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    moved: BTreeMap<String, u32>,
}

/// What a partition may do with a suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SuiteKind {
    /// It goes whole to [`Partition::SERIAL_SHARD`].
    Serial,
    /// It goes whole to any shard.
    Whole,
    /// Its tests may go to several.
    Divisible,
}

/// Returns the name of the unit that a test is moved in: its file for a doctest, which rustdoc
/// cannot select alone, and otherwise its namesakes.
pub fn test_unit<'a>(suite: &str, test: &'a str) -> &'a str {
    let name = group_of(test);
    name.split_once(" - ").filter(|_| suite.contains("::doc/")).map_or(name, |(file, _)| file)
}

impl Partition {
    /// The shard that runs all serial suites.
    pub const SERIAL_SHARD: u32 = 1;

    /// Returns the partition for a command that has no history.
    pub fn new(shards: u32, divides_suites: bool) -> Self {
        Self { shards: shards.max(1), divides_suites, suites: BTreeMap::new() }
    }

    /// Places the suites of an earlier run, longest first, each in as few shards as keeps them even.
    pub fn balance(
        &mut self,
        run: &TestRun,
        details: &RunDetails,
        kind: impl Fn(&str) -> SuiteKind,
    ) {
        let mut suites: Vec<_> = run.suites.iter().map(|it| SuiteCost::of(it, details)).collect();
        suites.sort_by_cached_key(|it| (kind(it.name) != SuiteKind::Serial, Reverse(it.total)));
        let total = suites.iter().map(|suite| suite.total).fold(0, u64::saturating_add);
        let even = (total / u64::from(self.shards) / 100).saturating_mul(100 + TOLERANCE);

        let mut loads = Vec::from_iter((1..=self.shards).map(|shard| Load { time: 0, shard }));
        for suite in &suites {
            let kind = kind(suite.name);
            loads.sort_by_key(|load| match kind {
                SuiteKind::Serial => (load.shard != Self::SERIAL_SHARD).into(),
                SuiteKind::Whole | SuiteKind::Divisible => load.time,
            });
            let is_divisible = self.divides_suites && kind == SuiteKind::Divisible;
            let most = if is_divisible { loads.len().min(suite.units.len()) } else { 1 };
            let mut best = suite.divide(&loads[..1]);
            for count in 2..=most {
                if best.end() <= even {
                    break;
                }
                let wider = suite.divide(&loads[..count]);
                if wider.end().saturating_add(MIN_SAVING) <= best.end() {
                    best = wider;
                }
            }
            loads[..best.loads.len()].copy_from_slice(&best.loads);
            self.suites.insert(suite.name.to_owned(), best.shards);
        }
    }

    /// Returns the shard that runs the suite if it cannot be divided.
    pub fn home(&self, suite: &str) -> u32 {
        self.suites.get(suite).map_or_else(|| self.hashed(suite, ""), |shards| shards.home)
    }

    /// Returns whether the suite is to be divided, and this shard may have a part of it.
    pub fn gives_part(&self, suite: &str, shard: u32) -> bool {
        self.suites.get(suite).map_or(self.divides_suites, |SuiteShards { home, moved }| {
            !moved.is_empty() && (*home == shard || moved.values().any(|other| *other == shard))
        })
    }

    /// Returns the shard that runs a test of a suite that is divided.
    pub fn shard_of(&self, suite: &str, test: &str) -> u32 {
        let unit = test_unit(suite, test);
        match self.suites.get(suite) {
            Some(SuiteShards { home, moved }) => *moved.get(unit).unwrap_or(home),
            None => self.hashed(suite, unit),
        }
    }

    /// Returns how many shards there are.
    pub fn shards(&self) -> u32 {
        self.shards
    }

    /// Returns the digest by which a shard says that it followed this partition.
    pub fn digest(&self) -> Digest {
        let json = serde_json::to_vec(self).expect("a partition has only string keys");
        Digester::new("toki.partition/v1").field(json).finish()
    }

    fn hashed(&self, suite: &str, unit: &str) -> u32 {
        let [a, b, c, d, ..] =
            *Digester::new("toki.shard/v1").field(suite).field(unit).finish().as_bytes();
        u32::from_le_bytes([a, b, c, d]) % self.shards + 1
    }
}

/// The microseconds that a shard is expected to take.
#[derive(Clone, Copy)]
struct Load {
    time: u64,
    shard: u32,
}

/// What one suite took, in microseconds.
struct SuiteCost<'a> {
    name: &'a str,
    /// From its start to its end. Its tests run at once, so their times add up to more.
    total: u64,
    /// The sum of its tests' times.
    sum: u64,
    /// Its units of tests, the longest first.
    units: Vec<(&'a str, TestTimes)>,
}

/// The times of some tests, in microseconds.
#[derive(Clone, Copy, Default)]
struct TestTimes {
    sum: u64,
    longest: u64,
}

impl TestTimes {
    fn and(self, other: Self) -> Self {
        Self { sum: self.sum.saturating_add(other.sum), longest: self.longest.max(other.longest) }
    }
}

/// One way to place a suite, with the loads that it leads to.
struct Division {
    shards: SuiteShards,
    loads: Vec<Load>,
}

impl Division {
    fn end(&self) -> u64 {
        self.loads.iter().map(|load| load.time).max().unwrap_or(0)
    }
}

impl<'a> SuiteCost<'a> {
    fn of(Suite { name, tests, .. }: &'a Suite, details: &RunDetails) -> Self {
        let mut units = BTreeMap::<_, TestTimes>::new();
        for test in tests {
            let time = test.duration_us.unwrap_or(0).max(1);
            let unit = units.entry(test_unit(name, &test.name)).or_default();
            *unit = unit.and(TestTimes { sum: time, longest: time });
        }
        let mut units = Vec::from_iter(units);
        units.sort_by_key(|(_, times)| Reverse(times.sum));
        let sum = units.iter().map(|(_, times)| times.sum).fold(0, u64::saturating_add);
        let measured = details.suites.get(name).and_then(|suite| suite.duration_ms);
        Self { name, total: measured.map_or(sum, |ms| ms.saturating_mul(1000)), sum, units }
    }

    /// Returns how long the suite would take with only these of its tests.
    fn time_with(&self, tests: TestTimes) -> u64 {
        let share = u128::from(self.total) * u128::from(tests.sum) / u128::from(self.sum.max(1));
        u64::try_from(share).unwrap_or(u64::MAX).max(tests.longest)
    }

    /// Gives each unit to the one of these shards that would then end first.
    fn divide(&self, loads: &[Load]) -> Division {
        let mut parts = vec![TestTimes::default(); loads.len()];
        let end = |at: usize, tests| loads[at].time.saturating_add(self.time_with(tests));
        let mut shards = SuiteShards { home: loads[0].shard, moved: BTreeMap::new() };
        for &(unit, times) in &self.units {
            let at = (0..loads.len()).min_by_key(|&at| end(at, parts[at].and(times))).unwrap_or(0);
            parts[at] = parts[at].and(times);
            if at > 0 {
                shards.moved.insert(unit.to_owned(), loads[at].shard);
            }
        }
        let loads = (0..loads.len()).map(|at| Load { time: end(at, parts[at]), ..loads[at] });
        Division { shards, loads: loads.collect() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Durations, TestOutcome, TestRecord};

    /// Returns a run of the suites `s0`, `s1` and so on, whose tests `t0`, `t1`… took these seconds.
    fn run_of(suites: &[Vec<u64>]) -> TestRun {
        let test = |(number, seconds): (usize, &u64)| TestRecord {
            duration_us: Some(seconds * 1_000_000),
            ..TestRecord::new(format!("t{number}"), TestOutcome::Passed)
        };
        let suite = |(number, tests): (usize, &Vec<u64>)| Suite {
            name: format!("s{number}"),
            durations: Durations::Measured,
            tests: tests.iter().enumerate().map(test).collect(),
        };
        TestRun { suites: suites.iter().enumerate().map(suite).collect(), ..TestRun::default() }
    }

    fn balanced(shards: u32, run: &TestRun, kind: impl Fn(&str) -> SuiteKind) -> Partition {
        let mut partition = Partition::new(shards, true);
        partition.balance(run, &RunDetails::default(), kind);
        partition
    }

    /// Returns the seconds of each shard's tests.
    fn seconds(partition: &Partition, run: &TestRun) -> Vec<u64> {
        let mut seconds = vec![0; partition.shards as usize];
        for (suite, test) in run.records() {
            let shard = partition.shard_of(suite, &test.name);
            assert!(partition.gives_part(suite, shard) || partition.home(suite) == shard);
            seconds[shard as usize - 1] += test.duration_us.unwrap() / 1_000_000;
        }
        seconds
    }

    #[test]
    fn only_a_suite_that_would_make_the_shards_uneven_is_divided() {
        let run = run_of(&[vec![10; 4], vec![10; 4], vec![10; 4]]);
        let partition = balanced(2, &run, |_| SuiteKind::Divisible);
        assert_eq!(seconds(&partition, &run), [60, 60]);
        let is_divided = |suite| partition.gives_part(suite, partition.home(suite));
        assert_eq!(["s0", "s1", "s2"].map(is_divided), [false, false, true]);
    }

    #[test]
    fn serial_suites_share_one_shard_and_the_others_make_up_for_it() {
        let run = run_of(&[vec![10; 4], vec![10], vec![10; 2], vec![5; 4]]);
        let kind = |suite: &str| match suite {
            "s1" | "s2" => SuiteKind::Serial,
            "s3" => SuiteKind::Whole,
            _ => SuiteKind::Divisible,
        };
        let partition = balanced(3, &run, kind);
        assert_eq!([partition.home("s1"), partition.home("s2")], [Partition::SERIAL_SHARD; 2]);
        assert_eq!(seconds(&partition, &run)[0], 30);
        assert!(!partition.gives_part("s3", partition.home("s3")));
    }

    #[test]
    fn unknown_tests_are_spread_and_doctests_move_by_file() {
        let partition = Partition::new(4, true);
        let mut counts = [0; 4];
        for number in 0..400 {
            counts[partition.shard_of("shop", &format!("case_{number}")) as usize - 1] += 1;
        }
        assert!(counts.iter().all(|count| (80..120).contains(count)), "{counts:?}");
        for name in ["src/a.rs", "src/a.rs #2", "src/a.rs - f", "src/a.rs - (line 1)"] {
            assert_eq!(test_unit("shop::doc/shop", name), "src/a.rs");
        }
        assert_eq!(test_unit("shop", "a - b #2"), "a - b");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_shard_exceeds_an_even_share_by_more_than_one_test(
            suites in prop::collection::vec(prop::collection::vec(1..20_u64, 1..30), 1..8),
            shards in 2..9_u32,
        ) {
            let run = run_of(&suites);
            let seconds = seconds(&balanced(shards, &run, |_| SuiteKind::Divisible), &run);
            let even = seconds.iter().sum::<u64>().div_ceil(shards.into());
            let longest = suites.iter().flatten().max().unwrap();
            let allowed = even + longest.max(&(even * TOLERANCE / 100));
            prop_assert!(seconds.iter().all(|time| *time <= allowed), "{seconds:?}");
        }
    }
}
