//! Finds the tests that are flaky or failing.

use std::cmp::Reverse;

use toki_model::{AggregateOutcome, RecordedRun, Result, TestKey, Timeline};
use toki_wire::{FailingTest, FlakyTest, TestQuery};

use super::{
    limits::{RECENT, limited},
    names,
    removed::RemovedTests,
    runs,
    timeline::{timeline, with_period},
};
use crate::Ledger;

impl Ledger {
    /// Returns the flaky tests, ordered by the lower bound of their failure rate, highest first.
    pub fn flaky_tests(&self, query: &TestQuery) -> Result<Vec<FlakyTest>> {
        self.read_history(|tx| {
            let query = with_period(query, tx.now()?);
            let timeline = timeline(tx, &query, None)?;
            let flakes = timeline.flakes();
            let mut names =
                names::look_up(tx, &query.project, flakes.keys().copied(), query.name.as_deref())?;
            let (mut flaky, mut removed) = (Vec::new(), RemovedTests::new(&timeline));
            for (key, flake) in flakes {
                let Some(test) = names.remove(&key) else { continue };
                let Some(passed_in) = runs::find(tx, flake.passed_in)? else { continue };
                let latest =
                    timeline.outcomes(key, |_| true).next().map_or(flake.failed_in, |it| it.0);
                if removed.since(tx, latest, key, &test)? {
                    continue;
                }
                flaky.push(FlakyTest {
                    test,
                    rate: flake.rate,
                    platforms: flake.platforms.iter().flatten().copied().collect(),
                    recent: recent_outcomes(&timeline, key, |run| {
                        flake.platforms.contains(&run.platform)
                    }),
                    failed_in: flake.failed_in.run.base.clone(),
                    passed_in,
                });
            }
            let lower_bound = |flaky: &FlakyTest| flaky.rate.interval().0;
            flaky.sort_by(|a, b| {
                lower_bound(b).total_cmp(&lower_bound(a)).then(a.test.cmp(&b.test))
            });
            Ok(limited(flaky, query.limit))
        })
    }

    /// Returns the failing tests, most recently broken first.
    pub fn failing_tests(&self, query: &TestQuery) -> Result<Vec<FailingTest>> {
        self.read_history(|tx| {
            let query = with_period(query, tx.now()?);
            let period = timeline(tx, &query, None)?;
            let mut breakages = period.breakages();
            // A test with no good source within the period may have broken before it.
            let untraced = breakages.iter().filter(|breakage| breakage.last_good.is_none());
            let untraced: Vec<_> = untraced.map(|breakage| breakage.test).collect();
            let all_time;
            if !untraced.is_empty() {
                all_time =
                    timeline(tx, &TestQuery { since: None, ..query.clone() }, Some(&untraced))?;
                for breakage in &mut breakages {
                    all_time.trace(breakage);
                }
            }
            let keys = breakages.iter().map(|breakage| breakage.test);
            let names = names::look_up(tx, &query.project, keys, query.name.as_deref())?;
            let (mut failing, mut removed) = (Vec::new(), RemovedTests::new(&period));
            for breakage in breakages {
                let Some(test) = names.get(&breakage.test) else { continue };
                if removed.since(tx, breakage.latest, breakage.test, test)? {
                    continue;
                }
                let latest = breakage.latest.run.base.clone();
                failing.push(FailingTest {
                    test: test.clone(),
                    failures: breakage.failures,
                    recent: recent_outcomes(&period, breakage.test, |run| {
                        run.lane() == latest.lane()
                    }),
                    last_good: breakage.last_good.map(|entry| entry.run.base.clone()),
                    first_bad: breakage.first_bad.run.base.clone(),
                    latest,
                });
            }
            failing.sort_by_cached_key(|it| (Reverse(it.first_bad.at), it.test.clone()));
            Ok(limited(failing, query.limit))
        })
    }
}

/// Returns the test's latest outcomes in the `wanted` runs, oldest first.
fn recent_outcomes(
    timeline: &Timeline,
    test: TestKey,
    wanted: impl Fn(&RecordedRun) -> bool,
) -> Vec<AggregateOutcome> {
    let mut recent: Vec<_> = timeline.outcomes(test, wanted).take(RECENT).map(|it| it.1).collect();
    recent.reverse();
    recent
}
