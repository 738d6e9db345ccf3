//! Finds the running requests that a queued request waits behind.

use toki_model::{FullProfile, RequestId, Result, Selector, Timestamp, WorkerName, millis};
use toki_wire::Blocker;

use crate::{
    Ledger,
    requests::{self, StoredRequest},
    sql::Json,
};

/// The most running requests that are examined, the longest running first.
const MAX_EXAMINED: u32 = 64;
/// The most that are returned.
const MAX_RETURNED: usize = 8;

impl Ledger {
    /// Returns requests that occupy the workers that could run this one, the longest running first.
    pub fn blockers(&self, id: &RequestId) -> Result<Vec<Blocker>> {
        self.read(|tx| {
            let requirements = requests::requirements(tx, id)?;
            let machine = match &requirements.selector {
                Some(Selector::Subject(subject)) => Some(subject.clone()),
                _ => None,
            };
            let mut running: Vec<(RequestId, WorkerName, Json<FullProfile>, Timestamp)> = tx.all(
                "SELECT requests.id, lease_worker, profile, dispatched_at FROM requests
                 CROSS JOIN sessions CROSS JOIN attempts
                 WHERE lease_worker IS NOT NULL AND sessions.worker = lease_worker
                   AND attempts.id = requests.attempt AND requests.id <> $1
                   AND sessions.subject = coalesce($2, sessions.subject)
                 ORDER BY dispatched_at LIMIT $3",
                &[id, &machine, &MAX_EXAMINED],
            )?;
            running.retain(|(_, worker, profile, _)| requirements.fits(worker, &profile.0));
            running.truncate(MAX_RETURNED);
            let now = tx.now()?;
            let describe = |(id, worker, _, since)| {
                let request = StoredRequest::load(tx, &id)?.request;
                Ok(Blocker::new(id, &request, worker, millis(now.since(since))))
            };
            running.into_iter().map(describe).collect()
        })
    }
}
