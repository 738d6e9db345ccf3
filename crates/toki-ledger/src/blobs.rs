//! Which blobs there are, and where their bytes lie. A blob exists exactly while it has a row.
//!
//! Whatever starts to refer to a blob *claims* it in the same transaction. That changes the row's
//! stamp, and retention deletes only a row whose stamp it saw before it looked for references.

use toki_blob::ObjectName;
use toki_model::{Digest, Execution, Result, Timestamp};

use crate::{Ledger, sql::Transaction};

const OWNER: &str = "SELECT CAST(value AS BIGINT) FROM settings WHERE name = 'owner'";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlobAddress {
    Inline(Vec<u8>),
    Object(ObjectName),
    /// It was an artefact, and retention has dropped it.
    Expired,
    Unknown,
}

impl Ledger {
    /// What tells this ledger's objects from any other's in the same place.
    pub fn object_owner(&self) -> Result<u64> {
        self.write(|tx| {
            let insert =
                "INSERT INTO settings (name, value) VALUES ('owner', $1) ON CONFLICT DO NOTHING";
            tx.run(insert, &[&random(tx).to_string()])?;
            tx.one(OWNER, &[])
        })
    }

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

    /// Notes an object that is durable. It takes the place of an earlier upload, which may have
    /// been damaged, and which is given back to be deleted.
    pub fn record_object(&self, name: &ObjectName, size: u64) -> Result<Option<ObjectName>> {
        self.write(|tx| {
            let sql = "SELECT object FROM blobs WHERE digest = $1 FOR UPDATE";
            let earlier = tx.first::<Option<ObjectName>>(sql, &[&name.digest])?.flatten();
            record(tx, &name.digest, size, Some(name), None)?;
            Ok(earlier.filter(|earlier| earlier != name))
        })
    }
}

pub(crate) fn stored_owner(tx: &mut Transaction<'_>) -> Result<Option<u64>> {
    tx.first(OWNER, &[])
}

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
        &[digest, &size, &object, &bytes, &now, &random(tx)],
    )
}

/// Takes up one upload of the blob. False if there is no such blob, or none any more.
pub(crate) fn claim(tx: &mut Transaction<'_>, digest: &Digest) -> Result<bool> {
    let sql = "UPDATE blobs SET stamp = $2, unclaimed = CASE WHEN unclaimed > 0 THEN unclaimed - 1 ELSE 0 END
               WHERE digest = $1 RETURNING 1";
    Ok(tx.first::<()>(sql, &[digest, &random(tx)])?.is_some())
}

/// Claims the files that a receipt names. The result stands without one that could never be sent.
pub(crate) fn claim_files(
    tx: &mut Transaction<'_>,
    execution: &Execution,
    now: Timestamp,
) -> Result<()> {
    let artifacts = execution.artifacts.iter().map(|artifact| artifact.digest);
    let mut files: Vec<_> =
        artifacts.chain(execution.changed_files.iter().filter_map(|file| file.after)).collect();
    // The order in which everybody locks blobs.
    files.sort();
    for digest in &files {
        if claim(tx, digest)? {
            tx.run("UPDATE blobs SET artifact_at = $2 WHERE digest = $1", &[digest, &now])?;
        }
    }
    Ok(())
}

/// One that fits a column.
fn random(tx: &Transaction<'_>) -> u64 {
    tx.random() as u64 >> 1
}
