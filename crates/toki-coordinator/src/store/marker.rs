//! Checks that the coordinators of one ledger use one blob store.
//!
//! The first writes a *marker* object with a random name, and records that name in the ledger. The
//! others must find it. Locations are not compared, since one store can have several, and one path
//! names a different folder on each machine.

use toki_blob::{ObjectName, Objects};
use toki_ledger::Ledger;
use toki_model::{Code, Digest, Problem, Result};

use super::{Upload, location::BlobLocation};

/// The content of a marker, which is the version of its format.
const CONTENT: &[u8] = b"toki.blob-store/v1\n";
/// The ledger id in a marker's name. No ledger has it, so no collection deletes a marker.
const NO_LEDGER: u64 = u64::MAX;
/// How many of a ledger's objects are looked for in a store that has no marker yet.
const SAMPLE: u32 = 32;

/// Fails if `objects`, which is at `location`, is not the store that the ledger was marked with. A
/// ledger that has no marker yet gets one.
pub(crate) fn check(ledger: &Ledger, objects: &dyn Objects, location: &BlobLocation) -> Result<()> {
    let marker = match ledger.blob_store_marker()? {
        Some(marker) => marker,
        None if has_blobs_of(ledger, objects)? => mark(ledger, objects)?,
        // To mark this store would lock out the coordinators that have the right one.
        None => {
            tracing::warn!(
                "{location} has none of this ledger's latest blobs; check that --blobs is the same \
                 on every coordinator"
            );
            return Ok(());
        }
    };
    if objects.open(&marker)?.is_some() {
        return Ok(());
    }
    Err(Problem::new(
        Code::InvalidConfiguration,
        format!("{location} is not the blob store that this ledger's coordinators use"),
        "give every coordinator the same --blobs; if that store is lost, stop them all and run \
         `toki backup restore --in-place` with the new one",
    ))
}

/// Returns whether the store has one of the ledger's latest objects, or the ledger has none.
fn has_blobs_of(ledger: &Ledger, objects: &dyn Objects) -> Result<bool> {
    let latest = ledger.latest_objects(SAMPLE)?;
    for name in &latest {
        if objects.open(name)?.is_some() {
            return Ok(true);
        }
    }
    Ok(latest.is_empty())
}

/// Writes a marker and offers it to the ledger. Returns the one that was offered first.
fn mark(ledger: &Ledger, objects: &dyn Objects) -> Result<ObjectName> {
    let mut upload = Upload::start(objects, Digest::of(CONTENT), NO_LEDGER)?;
    upload.write(CONTENT)?;
    let (own, _) = upload.finish()?;
    let first = ledger.offer_blob_store_marker(&own)?;
    if first != own {
        objects.remove(&own)?;
    }
    Ok(first)
}
