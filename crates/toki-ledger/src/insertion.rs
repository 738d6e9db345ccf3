//! Inserts the row of a new request.
//!
//! In SQL, `needs` is a request's requirements, `share` is the id of its fair queue, `lap` is its
//! round there, and `attended_until` is the deadline for its client's next heartbeat.

use toki_model::{
    FullRequirements, IdempotencyKey, Lifecycle, RequestId, Result, Timestamp, WithOptions,
};

use crate::{
    queue::{self, QueueTotals},
    requests::StoredRequest,
    sql::{Json, Transaction},
};

/// A request that is to be stored as queued.
pub(crate) struct NewRequest<'a> {
    pub(crate) key: &'a IdempotencyKey,
    pub(crate) stored: &'a StoredRequest,
    pub(crate) requirements: &'a FullRequirements,
    /// When it is cancelled unless its client sends a heartbeat; none if no client is attached.
    pub(crate) client_deadline: Option<Timestamp>,
    /// The group that it is a member of, if any.
    pub(crate) group: Option<&'a RequestId>,
}

impl NewRequest<'_> {
    /// Stores the request, and puts it in its fair queue unless it is a group. Returns `None` if its
    /// key is taken.
    pub(crate) fn insert(
        &self,
        tx: &mut Transaction<'_>,
        totals: &QueueTotals,
    ) -> Result<Option<RequestId>> {
        let StoredRequest { subject, origin, chain, submitted_at, request, options } = self.stored;
        let (slot, deadline) = if options.is_group() {
            (None, Lifecycle::NEVER)
        } else {
            let slot = totals.enter(tx, subject, self.requirements, origin.checkout)?;
            (Some(slot), *submitted_at + request.queue_timeout())
        };
        let id = RequestId::from_bits(tx.random());
        let inserted = tx.first::<()>(
            "INSERT INTO requests (id, subject, idempotency, digest, checkout, origin, chain, submitted_at,
                                   needs, queued_at, state, queue_deadline, body, share, lap, attended_until, parent)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $8, 'queued', $10, $11, $12, $13, $14, $15)
             ON CONFLICT (subject, idempotency) DO NOTHING RETURNING 1",
            &[
                &id,
                subject,
                self.key,
                &request.digest_with(options),
                &origin.checkout,
                &Json(WithOptions { base: origin, options: options.clone() }),
                &Json(chain),
                submitted_at,
                &Json(self.requirements),
                &deadline,
                &Json(WithOptions { base: request, options: options.essential() }),
                &slot.map(|slot| slot.queue_id),
                &slot.map_or(0, |slot| slot.round),
                &self.client_deadline,
                &self.group,
            ],
        )?;
        if let (None, Some(slot)) = (inserted, slot) {
            queue::leave(tx, &slot.queue_id)?;
        }
        Ok(inserted.map(|()| id))
    }
}
