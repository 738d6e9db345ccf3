//! Delivers published payloads, byte for byte, until a consumer acknowledges them.

use serde_json::value::RawValue;
use toki_model::{Code, EntryId, Problem, RequestId, Result, Schema};
use toki_wire::OutboxEntry;

use crate::{Ledger, lifecycle, settings::Setting};

/// The size after which a page of entries ends, so that large payloads cannot exhaust memory.
const PAGE_BYTES: usize = 32 << 20;

impl Ledger {
    /// Returns the request's payload, exactly as it was published.
    pub fn payload(&self, id: &RequestId) -> Result<Vec<u8>> {
        self.read(|tx| match tx.first("SELECT bytes FROM payloads WHERE request = $1", &[id])? {
            Some(bytes) => Ok(bytes),
            None => Err(Problem::new(
                Code::NoReceipt,
                format!("{id} is {} and has no receipt", lifecycle::load(tx, id)?.state),
                format!("see `toki show {id}`"),
            )),
        })
    }

    /// Lets outbox entries expire with their requests until the outbox is first used. Call it only on
    /// a new ledger, which can have no consumer yet.
    pub fn expire_unread_outbox(&self) -> Result<()> {
        self.write(|tx| Setting::UnreadOutbox.offer(tx, &String::new()))
    }

    /// Keeps every entry until it is acknowledged, from now on.
    pub fn keep_outbox(&self) -> Result<()> {
        if self.read(|tx| Setting::UnreadOutbox.is_set(tx))? {
            self.write(|tx| Setting::UnreadOutbox.remove(tx))?;
        }
        Ok(())
    }

    /// Returns up to `limit` unacknowledged outbox entries, oldest first. It returns fewer if they
    /// are large.
    pub fn pending_outbox(&self, limit: u32) -> Result<Vec<OutboxEntry>> {
        self.keep_outbox()?;
        self.read(|tx| {
            let sql = "SELECT id, request FROM outbox WHERE acknowledged_at IS NULL ORDER BY seq LIMIT $1";
            let (mut entries, mut size) = (Vec::new(), 0);
            for (id, request) in tx.all::<(EntryId, RequestId)>(sql, &[&limit])? {
                let (kind, bytes): (Schema, Vec<u8>) =
                    tx.one("SELECT kind, bytes FROM payloads WHERE request = $1", &[&request])?;
                let payload: Box<RawValue> = serde_json::from_slice(&bytes).map_err(Problem::internal)?;
                entries.push(OutboxEntry { id, kind, payload });
                size += bytes.len();
                if size > PAGE_BYTES {
                    break;
                }
            }
            Ok(entries)
        })
    }

    /// Acknowledges all of these outbox entries or, if one is unknown, none. Acknowledging an entry
    /// again is harmless.
    pub fn acknowledge(&self, ids: &[EntryId]) -> Result<()> {
        self.keep_outbox()?;
        let mut ids = ids.to_vec();
        ids.sort();
        self.write(|tx| {
            let now = tx.now()?;
            let sql = "UPDATE outbox SET acknowledged_at = coalesce(acknowledged_at, $2) WHERE id = $1 RETURNING 1";
            ids.iter().try_for_each(|id| {
                tx.first(sql, &[id, &now])?.ok_or_else(|| {
                    let message = format!("there is no outbox entry {id}, so nothing was acknowledged");
                    Problem::new(Code::NotFound, message, "see `toki outbox pending`")
                })
            })
        })
    }
}
