//! A second opinion on who may write, formed from the messages alone.
//!
//! It shares no rule with the ledger. Where a commit's fate is unknown it assumes the later deadline,
//! so whatever it calls void is void.

use std::collections::BTreeMap;

use toki_model::{AttemptId, Fence, RequestId, Timestamp};

use crate::{Path, agenda::Life, simulation::LEASE};

#[derive(Default)]
pub(crate) struct Leases {
    requests: BTreeMap<AttemptId, RequestId>,
    newest: BTreeMap<RequestId, Held>,
}

struct Held {
    fence: Fence,
    holder: Life,
    until: Timestamp,
}

impl Leases {
    pub(crate) fn request_of(&self, attempt: &AttemptId) -> &RequestId {
        &self.requests[attempt]
    }

    /// An assignment, which may be one that was sent before.
    pub(crate) fn granted(&mut self, id: &RequestId, grant: &Fence, to: Life, at: Timestamp) {
        if self.requests.insert(grant.attempt.clone(), id.clone()).is_none() {
            self.issue(grant, to, at);
        }
    }

    /// Says whether the lease is a new one.
    pub(crate) fn held(&mut self, fence: &Fence, by: Life, now: Timestamp) -> bool {
        let is_new = self.newest[self.request_of(&fence.attempt)].fence != *fence;
        if is_new {
            self.issue(fence, by, now);
        } else {
            self.accepted(fence, by, now);
            self.maybe_renewed(&fence.attempt, now);
        }
        is_new
    }

    pub(crate) fn maybe_renewed(&mut self, attempt: &AttemptId, now: Timestamp) {
        let held = self.newest.get_mut(&self.requests[attempt]).expect("it was granted");
        if now < held.until {
            held.until = held.until.max(now + LEASE);
        }
    }

    /// This process now speaks for its worker, in place of any other.
    pub(crate) fn welcomed(&mut self, life: Life) {
        for held in self.newest.values_mut() {
            if held.holder.worker == life.worker && held.holder != life {
                held.until = Timestamp(0);
            }
        }
    }

    /// Why a write under this fence must be rejected, if it must.
    pub(crate) fn objection(&self, fence: &Fence, by: Life, now: Timestamp) -> Option<Path> {
        let held = &self.newest[self.request_of(&fence.attempt)];
        if held.fence != *fence || held.holder != by {
            return Some(Path::StaleEpochRejected);
        }
        (now >= held.until).then_some(Path::ExpiredLeaseRejected)
    }

    pub(crate) fn accepted(&self, fence: &Fence, by: Life, now: Timestamp) {
        let objection = self.objection(fence, by, now);
        assert!(objection.is_none(), "a stale or expired fence was accepted: {fence:?}");
    }

    fn issue(&mut self, fence: &Fence, holder: Life, at: Timestamp) {
        let held = Held { fence: fence.clone(), holder, until: at + LEASE };
        if let Some(last) = self.newest.insert(self.request_of(&fence.attempt).clone(), held) {
            assert!(last.fence.epoch < fence.epoch, "{fence:?} was issued after {:?}", last.fence);
        }
    }
}
