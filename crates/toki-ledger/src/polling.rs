//! Finds the changes that other coordinators make to requests, with one query for any number of
//! them.

use std::collections::HashMap;

use toki_model::{AttemptId, RequestId, RequestState, Result};

use crate::Ledger;

/// What a follower can see of a request: its state, its attempt, its lease's epoch and the length of
/// its log.
type Version = (RequestState, Option<AttemptId>, Option<u64>, Option<u64>);

/// The versions of the requests that the last poll read.
#[derive(Default)]
pub struct PolledRequests(HashMap<RequestId, Version>);

impl Ledger {
    /// Returns each of `followed` that has changed since the `last` poll, or was not in it. A group
    /// changes with its members, which are returned too.
    ///
    /// The ledger must [be shared](Self::is_shared). Otherwise [`on_change`](Self::on_change)
    /// reports every change.
    pub fn poll_requests(
        &self,
        followed: &[RequestId],
        last: &mut PolledRequests,
    ) -> Result<Vec<RequestId>> {
        if followed.is_empty() {
            return Ok(Vec::new());
        }
        let ids = Vec::from_iter(followed.iter().map(RequestId::to_string)).join(" ");
        let rows: Vec<(RequestId, Option<RequestId>, Version)> = self.read(|tx| {
            tx.all(
                "SELECT requests.id, parent, requests.state, attempt, lease_epoch, log_length
                 FROM requests LEFT JOIN attempts ON attempts.id = attempt
                 WHERE requests.id = ANY(string_to_array($1, ' '))
                    OR parent = ANY(string_to_array($1, ' '))",
                &[&ids],
            )
        })?;
        let changed = rows.iter().filter(|(id, _, version)| last.0.get(id) != Some(version));
        let changed =
            changed.flat_map(|(id, group, _)| group.iter().chain([id])).cloned().collect();
        last.0 = rows.into_iter().map(|(id, _, version)| (id, version)).collect();
        Ok(changed)
    }
}
