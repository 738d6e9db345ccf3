//! What earlier runs say of a project's suites, for `--parallel`, `--failed`, `--changed` and
//! `--shards`.

mod last_runs;
pub(crate) mod passes;

use toki_model::{RequestId, Result, SuiteHistory};
use toki_wire::TestQuery;

use crate::{
    Ledger,
    history::timings,
    requests::{self, StoredRequest},
};

impl Ledger {
    /// Returns what the request's options need to know of its project's suites.
    pub fn suite_history(&self, id: &RequestId) -> Result<SuiteHistory> {
        let stored = self.read(|tx| StoredRequest::load(tx, id))?;
        let (project, options) = (&stored.request.project, &stored.options);
        let mut history = SuiteHistory::default();
        if options.member.is_some() {
            let partition = self.read(|tx| {
                let group = requests::whole_run(tx, id)?;
                requests::partition(tx, &group)
            });
            history.partition = Some(partition?);
        }
        if options.parallel {
            self.index_receipts()?;
            self.read(|tx| timings::read(tx, project, &mut history))?;
        }
        if options.failed {
            for (suite, passed) in self.read(|tx| last_runs::read(tx, id, &stored))?.into_passed() {
                history.suites.entry(suite).or_default().passed = passed;
            }
        }
        if options.changed {
            self.read(|tx| passes::read(tx, project, &mut history))?;
            for flaky in self.flaky_tests(&TestQuery::all_of(project.clone()))? {
                history.suites.entry(flaky.test.suite).or_default().is_flaky = true;
            }
        }
        Ok(history)
    }
}
