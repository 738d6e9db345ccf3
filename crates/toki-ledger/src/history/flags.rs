//! Answers which tests are flaky or failing. It reads a period's runs and their failures, and the
//! results of only one run among those that ran the same tests.

use std::{
    cmp::Reverse,
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use toki_model::{
    AggregateOutcome, Breakage, FLAGS_LAPSE, RecordedRun, Result, Summary, TestKey, Timeline,
    TimelineEntry, Timestamp, Try, millis,
};
use toki_wire::{FailingTest, FlakyTest, TestQuery};

use super::{
    RECENT, backlog, names,
    overview::limited,
    pages,
    runs::{self, Kept, Runs},
};
use crate::{Ledger, sql::Transaction};

impl Ledger {
    /// The flakiest first.
    pub fn flaky_tests(&self, query: &TestQuery) -> Result<Vec<FlakyTest>> {
        self.consult(|tx| {
            let query = with_period(query, tx.now()?);
            let timeline = timeline(tx, &query, None)?;
            let flakes = timeline.flakes();
            let mut names =
                names::of(tx, &query.project, flakes.keys().copied(), query.name.as_deref())?;
            let mut flaky = Vec::new();
            for (key, flake) in flakes {
                let Some(test) = names.remove(&key) else { continue };
                let Some(passed_in) = runs::find(tx, flake.passed_in)? else { continue };
                flaky.push(FlakyTest {
                    test,
                    rate: flake.rate,
                    platforms: flake.platforms.iter().flatten().copied().collect(),
                    recent: recent(&timeline, key, |run| flake.platforms.contains(&run.platform)),
                    failed_in: flake.failed_in.run.clone(),
                    passed_in,
                });
            }
            let surely = |flaky: &FlakyTest| flaky.rate.interval().0;
            flaky.sort_by(|a, b| surely(b).total_cmp(&surely(a)).then(a.test.cmp(&b.test)));
            Ok(limited(flaky, query.limit))
        })
    }

    /// What broke last comes first.
    pub fn failing_tests(&self, query: &TestQuery) -> Result<Vec<FailingTest>> {
        self.consult(|tx| {
            let query = with_period(query, tx.now()?);
            let period = timeline(tx, &query, None)?;
            let mut breakages = period.breakages();
            // What has no good source within the period may have broken before it.
            let untraced = breakages.iter().filter(|breakage| breakage.last_good.is_none());
            let untraced: Vec<_> = untraced.map(|breakage| breakage.test).collect();
            let ever;
            if !untraced.is_empty() {
                ever = timeline(tx, &TestQuery { since: None, ..query.clone() }, Some(&untraced))?;
                breakages.iter_mut().for_each(|breakage| ever.trace(breakage));
            }
            let keys = breakages.iter().map(|breakage| breakage.test);
            let names = names::of(tx, &query.project, keys, query.name.as_deref())?;
            let describe = |breakage: Breakage<'_>| {
                let latest = breakage.latest.run.clone();
                Some(FailingTest {
                    test: names.get(&breakage.test)?.clone(),
                    failures: breakage.failures,
                    recent: recent(&period, breakage.test, |run| run.lane() == latest.lane()),
                    last_good: breakage.last_good.map(|sheet| sheet.run.clone()),
                    first_bad: breakage.first_bad.run.clone(),
                    latest,
                })
            };
            let mut failing: Vec<_> = breakages.into_iter().filter_map(describe).collect();
            failing.sort_by_cached_key(|it| (Reverse(it.first_bad.at), it.test.clone()));
            Ok(limited(failing, query.limit))
        })
    }

    /// Adds to each failure what history knew of its test when the run ended.
    pub fn remark_on(&self, summary: &mut Summary) -> Result<()> {
        let failures = &mut summary.result.findings.failures;
        if failures.is_empty() {
            return Ok(());
        }
        let tests: Vec<_> = failures.iter().map(|it| TestKey::of(&it.suite, &it.name)).collect();
        let reputations = self.consult(|tx| {
            let Some(run) = backlog::run_of(tx, &summary.request)? else { return Ok(Vec::new()) };
            let all = TestQuery::all_of(summary.project.clone());
            let query = TestQuery { platform: run.platform, until: Some(run.at), ..all };
            Ok(timeline(tx, &with_period(&query, run.at), Some(&tests))?.reputations(&run, &tests))
        })?;
        for (failure, reputation) in failures.iter_mut().zip(reputations) {
            failure.reputation = reputation;
        }
        Ok(())
    }
}

/// Flags lapse, unless the query says how far to look back.
fn with_period(query: &TestQuery, now: Timestamp) -> TestQuery {
    let end = query.until.map_or(now, |until| until.min(now));
    let lapsed = Timestamp(end.0.saturating_sub_unsigned(millis(FLAGS_LAPSE)));
    TestQuery { since: query.since.or(Some(lapsed)), ..query.clone() }
}

/// The query's runs, ready for questions about `tests`, or else about all that have failed.
fn timeline(
    tx: &mut Transaction<'_>,
    query: &TestQuery,
    tests: Option<&[TestKey]>,
) -> Result<Timeline> {
    let (mut runs, mut kept) = (Runs::of(query), Vec::new());
    while let Some(next) = runs.next(tx)? {
        kept.extend(Some(next).filter(|next| !next.run.cut_short));
    }
    let failed = kept.iter().flat_map(|kept| &kept.setbacks).map(|setback| setback.test);
    let mut tests = tests.map_or_else(|| failed.collect(), <[_]>::to_vec);
    tests.sort_unstable();
    tests.dedup();

    let mut rosters = HashMap::<String, Arc<[TestKey]>>::new();
    let sheet = |Kept { number, run, ran, roster, setbacks, .. }| {
        let roster = match rosters.entry(roster) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let tries = pages::of(tx, number, &tests)?;
                let ran =
                    Try::by_test(&tries).filter(|(_, tries)| AggregateOutcome::of(tries).has_run());
                Arc::clone(new.insert(ran.map(|(test, _)| test).collect()))
            }
        };
        Ok(TimelineEntry { number, run, ran, roster, setbacks })
    };
    kept.into_iter().map(sheet).collect::<Result<_>>().map(Timeline)
}

fn recent(
    timeline: &Timeline,
    test: TestKey,
    wanted: impl Fn(&RecordedRun) -> bool,
) -> Vec<AggregateOutcome> {
    let mut recent: Vec<_> = timeline.showings(test, wanted).take(RECENT).map(|it| it.1).collect();
    recent.reverse();
    recent
}
