//! Applies a request's quarantine to its summary, and finds a project's current one.

use std::collections::HashSet;

use toki_model::{FullReceipt, QuarantineEntry, RequestOptions, Result, RunDetails};
use toki_wire::TestQuery;

use crate::{
    Ledger,
    history::{self, RunCursor},
    requests::StoredRequest,
    sql::Transaction,
};

/// How many of a project's runs are searched for one of Toki's own.
const SEARCHED: usize = 1000;

/// Adds what the quarantine in `options` says of a receipt to the `details` of its summary.
pub(crate) fn apply(
    tx: &mut Transaction<'_>,
    receipt: &FullReceipt,
    options: &RequestOptions,
    details: &mut RunDetails,
) -> Result<()> {
    let mut known = HashSet::new();
    for QuarantineEntry { test, .. } in &options.quarantine {
        if history::is_known(tx, &receipt.asked.project, test)? {
            known.insert(test);
        }
    }
    details.apply_quarantine(receipt, options, |test| known.contains(test));
    Ok(())
}

impl Ledger {
    /// Returns the quarantine of the latest of Toki's own test runs that the query selects.
    pub fn quarantined_tests(&self, query: &TestQuery) -> Result<Vec<QuarantineEntry>> {
        self.index_receipts()?;
        self.read(|tx| {
            let mut runs = RunCursor::new(query);
            for _ in 0..SEARCHED {
                let Some(stored) = runs.next(tx)? else { break };
                if let Some(id) = &stored.run.request {
                    let stored = StoredRequest::find(tx, id)?;
                    return Ok(stored.map(|it| it.options.quarantine).unwrap_or_default());
                }
            }
            Ok(Vec::new())
        })
    }
}
