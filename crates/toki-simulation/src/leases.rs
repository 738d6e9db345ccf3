//! An independent check of who may write, built from the messages alone.
//!
//! It shares no code with the ledger. Where a commit's outcome is unknown it assumes the later
//! deadline, so a lease that it calls void certainly is.

use std::collections::BTreeMap;

use toki_model::{AttemptId, Fence, RequestId, Timestamp};

use crate::{Scenario, event_queue::Incarnation, simulation::LEASE};

/// The newest lease of each request, as the messages show it.
#[derive(Default)]
pub(crate) struct LeaseChecker {
    requests: BTreeMap<AttemptId, RequestId>,
    newest: BTreeMap<RequestId, KnownLease>,
}

/// A lease, its holder, and the latest time at which it can expire.
struct KnownLease {
    fence: Fence,
    holder: Incarnation,
    until: Timestamp,
}

impl LeaseChecker {
    pub(crate) fn request_of(&self, attempt: &AttemptId) -> &RequestId {
        &self.requests[attempt]
    }

    /// Records an assignment, which may be a repeat of an earlier one.
    pub(crate) fn granted(
        &mut self,
        id: &RequestId,
        grant: &Fence,
        to: Incarnation,
        at: Timestamp,
    ) {
        if self.requests.insert(grant.attempt.clone(), id.clone()).is_none() {
            self.issue(grant, to, at);
        }
    }

    /// Records a confirmed lease, and returns whether it is a new one.
    pub(crate) fn held(&mut self, fence: &Fence, by: Incarnation, now: Timestamp) -> bool {
        let is_new = self.newest[self.request_of(&fence.attempt)].fence != *fence;
        if is_new {
            self.issue(fence, by, now);
        } else {
            self.accepted(fence, by, now);
            self.maybe_renewed(&fence.attempt, now);
        }
        is_new
    }

    /// Extends the lease for a renewal that may have committed.
    pub(crate) fn maybe_renewed(&mut self, attempt: &AttemptId, now: Timestamp) {
        let held = self.newest.get_mut(&self.requests[attempt]).expect("it was granted");
        if now < held.until {
            held.until = held.until.max(now + LEASE);
        }
    }

    /// Records that this process has replaced any other of its worker, whose leases are void.
    pub(crate) fn session_opened(&mut self, incarnation: Incarnation) {
        for held in self.newest.values_mut() {
            if held.holder.worker == incarnation.worker && held.holder != incarnation {
                held.until = Timestamp(0);
            }
        }
    }

    /// Returns the reason why a write under this fence must be rejected, if it must.
    pub(crate) fn rejection_reason(
        &self,
        fence: &Fence,
        by: Incarnation,
        now: Timestamp,
    ) -> Option<Scenario> {
        let held = &self.newest[self.request_of(&fence.attempt)];
        if held.fence != *fence || held.holder != by {
            return Some(Scenario::StaleEpochRejected);
        }
        (now >= held.until).then_some(Scenario::ExpiredLeaseRejected)
    }

    /// Panics if the coordinator should not have accepted a write under this fence.
    pub(crate) fn accepted(&self, fence: &Fence, by: Incarnation, now: Timestamp) {
        let rejection_reason = self.rejection_reason(fence, by, now);
        assert!(rejection_reason.is_none(), "a stale or expired fence was accepted: {fence:?}");
    }

    fn issue(&mut self, fence: &Fence, holder: Incarnation, at: Timestamp) {
        let held = KnownLease { fence: fence.clone(), holder, until: at + LEASE };
        if let Some(last) = self.newest.insert(self.request_of(&fence.attempt).clone(), held) {
            assert!(last.fence.epoch < fence.epoch, "{fence:?} was issued after {:?}", last.fence);
        }
    }
}
