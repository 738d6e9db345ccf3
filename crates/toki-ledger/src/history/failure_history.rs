//! Adds to a summary what history knew of its failed tests when the run ended.

use std::collections::HashMap;

use toki_model::{
    Failure, FailureContext, FailureHistory, RecordedSuites, RequestId, Result, Summary, TestKey,
    TimelineEntry,
};
use toki_wire::TestQuery;

use super::{
    indexing, runs,
    timeline::{have_same_command, timeline, with_period},
};
use crate::{Ledger, requests::StoredRequest, sql::Transaction};

impl Ledger {
    /// Adds to each failure in `summary` whether the test is flaky, or was already failing.
    pub fn add_failure_history(&self, summary: &mut Summary) -> Result<()> {
        let failures = &mut summary.result.findings.failures;
        if failures.is_empty() {
            return Ok(());
        }
        let histories = self.read_history(|tx| histories(tx, &summary.request, failures))?;
        for (failure, history) in failures.iter_mut().zip(histories) {
            failure.reputation = history;
        }
        Ok(())
    }
}

/// Returns the history of each of a request's failures; nothing if its run is not in history.
fn histories(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    failures: &[Failure],
) -> Result<Vec<FailureHistory>> {
    let Some((number, run)) = indexing::run_of(tx, id)? else { return Ok(Vec::new()) };
    let StoredRequest { request, options, .. } = StoredRequest::load(tx, id)?;
    let tests = Vec::from_iter(failures.iter().map(|it| TestKey::of(&it.suite, &it.name)));
    let query = TestQuery {
        platform: run.platform,
        until: Some(run.at),
        ..TestQuery::all_of(request.project)
    };
    let timeline = timeline(tx, &with_period(&query, run.at), Some(&tests))?;
    let context = FailureContext::new(&timeline, &run, &options.ancestors);

    let own = runs::suites(tx, number)?;
    let mut earlier = HashMap::new();
    for entry in context.runs_on_ancestors().filter(|entry| !entry.run.ingested) {
        // The first release stored no setups, but one command starts its suites in one way.
        let is_like_own =
            entry.run.was_compared_loosely() && have_same_command(tx, &entry.run, &run)?;
        earlier.insert(
            entry.number,
            if is_like_own { own.clone() } else { runs::suites(tx, entry.number)? },
        );
    }
    let history = |(failure, test): (&Failure, TestKey)| {
        // The suite may have gained or lost other tests since.
        let start =
            |suites: &RecordedSuites| Some(suites.setup(TestKey::of_suite(&failure.suite))?.start);
        let is_alike = |entry: &TimelineEntry| {
            earlier.get(&entry.number).is_none_or(|it| start(it) == start(&own))
        };
        context.of(test, is_alike)
    };
    Ok(failures.iter().zip(tests).map(history).collect())
}
