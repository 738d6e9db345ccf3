//! Finds the runs whose passes `--failed` leaves out.

use std::collections::{BTreeMap, BTreeSet};

use toki_model::{EarlierRuns, FullReceipt, RequestId, RequestState, Result};

use crate::{
    publication,
    requests::{self, StoredRequest},
    sql::Transaction,
};

/// How many of a checkout's requests are searched. A test whose pass is older runs again.
const SEARCHED: u32 = 1000;

/// Returns the results of the checkout's last run of the request's command before it, and of those
/// that this run built on with `--failed` or `--changed`.
pub(super) fn read(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    own: &StoredRequest,
) -> Result<EarlierRuns> {
    let id = &requests::whole_run(tx, id)?;
    let earlier: Vec<(RequestId, RequestState)> = tx.all(
        "SELECT id, state FROM requests
         WHERE checkout = $1 AND parent IS NULL AND seq < (SELECT seq FROM requests WHERE id = $2)
         ORDER BY seq DESC LIMIT $3",
        &[&own.origin.checkout, id, &SEARCHED],
    )?;
    let mut runs = EarlierRuns::default();
    for (id, _) in earlier.iter().filter(|(_, state)| !state.is_active()) {
        let stored = StoredRequest::load(tx, id)?;
        if !is_same_command(own, &stored)
            || requests::attempts(tx, id)?.iter().all(|attempt| attempt.began_at.is_none())
        {
            continue;
        }
        // The first release does not say which failures are no one test's.
        if let Some(receipt) = publication::receipt(tx, id)?.filter(|it| it.version != "1.0") {
            add_receipt(tx, &receipt, &mut runs)?;
        }
        // Whatever a whole run did not report is owed, even if it was cancelled.
        if !stored.options.failed {
            break;
        }
    }
    Ok(runs)
}

fn is_same_command(one: &StoredRequest, other: &StoredRequest) -> bool {
    one.has_same_command(other)
        && (&one.subject, one.request.required_platform)
            == (&other.subject, other.request.required_platform)
}

/// Adds a receipt's results, and for each suite that it left out as unchanged, that suite's pass.
fn add_receipt(
    tx: &mut Transaction<'_>,
    receipt: &FullReceipt,
    runs: &mut EarlierRuns,
) -> Result<()> {
    runs.add(&receipt.evidence, &receipt.details, |_| true);
    let mut unchanged = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in &receipt.details.not_run {
        if let Some(passed_in) = &entry.receipt {
            unchanged.entry(passed_in).or_default().insert(entry.suite.as_str());
        }
    }
    for (passed_in, suites) in unchanged {
        let sql = "SELECT bytes FROM payloads WHERE receipt = $1";
        if let Some(bytes) = tx.first::<Vec<u8>>(sql, &[passed_in])? {
            let earlier = FullReceipt::read(&bytes)?;
            runs.add(&earlier.evidence, &earlier.details, |suite| suites.contains(suite));
        }
    }
    Ok(())
}
