//! The index of blobs: which exist, and where their bytes are. A blob exists exactly while it has a
//! row.
//!
//! A transaction that adds a reference to a blob also *claims* the blob. Two columns let retention
//! delete blobs safely:
//!
//! - `unclaimed` counts the uploads that no claim has followed yet. While it is above zero a
//!   reference may be on its way, so retention spares the blob unless the last upload is old.
//! - `stamp` is the row's version: a random number that every upload and claim replaces. Retention
//!   deletes a row only if its version has not changed since before it looked for references.

use toki_blob::ObjectName;
use toki_model::{Digest, Execution, Result, Timestamp};

use crate::{
    Ledger,
    settings::{self, Setting},
    sql::Transaction,
};

/// Where a blob's bytes are stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlobAddress {
    /// In the ledger itself. These are the bytes.
    Inline(Vec<u8>),
    /// In the object store, under this name.
    Object(ObjectName),
    /// Nowhere: the blob was an artefact, and retention has deleted it.
    Expired,
    /// Nowhere: the ledger has no record of the blob.
    Unknown,
}

impl Ledger {
    /// Returns the random id that distinguishes this ledger's objects from another ledger's in the
    /// same store. The first call chooses it.
    pub fn ledger_id(&self) -> Result<u64> {
        self.write(|tx| {
            let insert =
                "INSERT INTO settings (name, value) VALUES ('owner', $1) ON CONFLICT DO NOTHING";
            tx.run(insert, &[&random_63_bits(tx).to_string()])?;
            tx.one(settings::LEDGER_ID, &[])
        })
    }

    /// Returns the name of the object by which coordinators recognise this ledger's blob store, if one
    /// has been recorded since the ledger was created or restored.
    pub fn blob_store_marker(&self) -> Result<Option<ObjectName>> {
        self.read(|tx| Setting::BlobStoreMarker.read(tx))
    }

    /// Records `marker` unless there is one already, and returns the one that is recorded.
    pub fn offer_blob_store_marker(&self, marker: &ObjectName) -> Result<ObjectName> {
        self.write(|tx| {
            Setting::BlobStoreMarker.offer(tx, marker)?;
            Ok(Setting::BlobStoreMarker.read(tx)?.unwrap_or(*marker))
        })
    }

    /// Returns the names of up to `limit` objects, the most recently uploaded first. It leaves out
    /// those from before the last restore, which may be known to be lost.
    pub fn latest_objects(&self, limit: u32) -> Result<Vec<ObjectName>> {
        let sql = "SELECT object FROM blobs WHERE object IS NOT NULL AND uploaded_at > $1
                   ORDER BY uploaded_at DESC LIMIT $2";
        self.read(|tx| {
            let restored = settings::last_restore(tx)?.unwrap_or_default();
            tx.all(sql, &[&restored, &limit])
        })
    }

    /// Returns where the blob with this digest is stored.
    pub fn locate_blob(&self, digest: &Digest) -> Result<BlobAddress> {
        self.read(|tx| {
            let expired = "SELECT 1 FROM expired_artifacts WHERE digest = $1";
            Ok(match tx.first("SELECT object, bytes FROM blobs WHERE digest = $1", &[digest])? {
                Some((Some(name), _)) => BlobAddress::Object(name),
                Some((None, Some(bytes))) => BlobAddress::Inline(bytes),
                _ if tx.first::<()>(expired, &[digest])?.is_some() => BlobAddress::Expired,
                _ => BlobAddress::Unknown,
            })
        })
    }

    /// Records an object that has been stored durably. It replaces any earlier upload of the same
    /// blob, which may have been damaged; the earlier name is returned for the caller to delete.
    pub fn record_object(&self, name: &ObjectName, size: u64) -> Result<Option<ObjectName>> {
        self.write(|tx| {
            let sql = "SELECT object FROM blobs WHERE digest = $1 FOR UPDATE";
            let earlier = tx.first::<Option<ObjectName>>(sql, &[&name.digest])?.flatten();
            record(tx, &name.digest, size, Some(name), None)?;
            Ok(earlier.filter(|earlier| earlier != name))
        })
    }
}

/// Stores a small blob in the ledger itself, as one unclaimed upload.
pub(crate) fn record_inline(
    tx: &mut Transaction<'_>,
    digest: &Digest,
    bytes: &Vec<u8>,
) -> Result<()> {
    record(tx, digest, bytes.len() as u64, None, Some(bytes))
}

fn record(
    tx: &mut Transaction<'_>,
    digest: &Digest,
    size: u64,
    object: Option<&ObjectName>,
    bytes: Option<&Vec<u8>>,
) -> Result<()> {
    let now = tx.now()?;
    tx.run(
        "INSERT INTO blobs (digest, size, object, bytes, uploaded_at, unclaimed, stamp)
         VALUES ($1, $2, $3, $4, $5, 1, $6)
         ON CONFLICT (digest) DO UPDATE
         SET object = $3, bytes = $4, uploaded_at = $5, unclaimed = blobs.unclaimed + 1, stamp = $6",
        &[digest, &size, &object, &bytes, &now, &random_63_bits(tx)],
    )
}

/// Claims one upload of the blob, and gives its row a new version. Returns `false` if the blob does
/// not exist.
pub(crate) fn claim(tx: &mut Transaction<'_>, digest: &Digest) -> Result<bool> {
    let sql = "UPDATE blobs SET stamp = $2, unclaimed = CASE WHEN unclaimed > 0 THEN unclaimed - 1 ELSE 0 END
               WHERE digest = $1 RETURNING 1";
    Ok(tx.first::<()>(sql, &[digest, &random_63_bits(tx)])?.is_some())
}

/// Claims the artefacts and changed files that a receipt names. A file that was never uploaded is
/// skipped, and the result is still published.
pub(crate) fn claim_files(
    tx: &mut Transaction<'_>,
    execution: &Execution,
    now: Timestamp,
) -> Result<()> {
    let artifacts = execution.artifacts.iter().map(|artifact| artifact.digest);
    let mut files: Vec<_> =
        artifacts.chain(execution.changed_files.iter().filter_map(|file| file.after)).collect();
    // Every transaction locks blobs in digest order, which prevents deadlocks.
    files.sort();
    for digest in &files {
        if claim(tx, digest)? {
            tx.run("UPDATE blobs SET artifact_at = $2 WHERE digest = $1", &[digest, &now])?;
        }
    }
    Ok(())
}

/// Returns a random number that fits a signed 64-bit column.
fn random_63_bits(tx: &Transaction<'_>) -> u64 {
    tx.random() as u64 >> 1
}
