//! Backs up and restores a ledger together with its blobs.

use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use toki_blob::{ObjectName, Objects};
use toki_ledger::{
    BackupContents, BackupReader, BackupWriter, BlobPart, Ledger, Location, ObjectInventory,
    Policy, RestoreReport, SystemEnvironment,
};
use toki_model::{Code, Digest, Problem, Result};
use toki_wire::BackupQuery;

use super::{BlobStore, Upload, location::BlobLocation, marker, unavailable};

/// The number of a blob's bytes in one frame of a backup.
const CHUNK_BYTES: u64 = 256 << 10;

/// The locations of a coordinator's state, for backups and restores without a running coordinator.
///
/// Its methods block. With a bucket, they need a Tokio runtime that another thread drives.
#[derive(Clone, Debug)]
pub struct Storage {
    /// The ledger's database.
    pub database: Location,
    /// The object store for large blobs.
    pub blobs: BlobLocation,
    /// The folder where an older ledger is backed up before it is migrated.
    pub backups: PathBuf,
}

impl Storage {
    /// Writes the ledger and, unless the query leaves them out, its blobs to `archive`.
    pub fn back_up(
        &self,
        query: BackupQuery,
        archive: &mut BackupWriter<impl Write>,
    ) -> Result<()> {
        let ledger = self.ledger()?;
        if query.without_blobs {
            return ledger.back_up(false, archive).map(drop);
        }
        BlobStore::new(&ledger, self.blobs.open()?).back_up(query, false, archive)
    }

    /// Restores a backup. `contents` comes from verifying the file, and so proves that this was
    /// done.
    ///
    /// The blobs are stored first, so that a restore which fails can simply be repeated.
    pub fn restore(&self, backup: &Path, contents: &BackupContents) -> Result<RestoreReport> {
        let report = self.database.restore(BackupReader::open(backup)?, || {
            let objects = self.blobs.open()?;
            let Some(ledger_id) = contents.header.ledger_id else {
                return Ok(ObjectInventory::new());
            };
            let (mut inventory, mut upload) = (list_objects(&*objects, ledger_id)?, None);
            BackupReader::open(backup)?.each_blob_part(|part| {
                match (part, upload.take()) {
                    (BlobPart::Start(digest), _) => {
                        upload = Some(Upload::start(&*objects, digest, ledger_id)?);
                    }
                    (BlobPart::Chunk(bytes), Some(open)) => upload.insert(open).write(bytes)?,
                    (BlobPart::Complete, Some(open)) => {
                        let (name, _) = open.finish()?;
                        // Use only the new copy: an existing one may be damaged.
                        inventory.insert(name.digest, vec![name]);
                    }
                    (_, None) => return Err(Problem::internal("a backup's blob has no start")),
                }
                Ok(())
            })?;
            Ok(inventory)
        })?;
        // Otherwise the first coordinator to start would mark its own store, even a wrong one.
        if let Location::Postgres(_) = self.database {
            marker::check(&self.ledger()?, &*self.blobs.open()?, &self.blobs)?;
        }
        Ok(report)
    }

    /// Makes the ledger safe to serve after its database was restored by other means, or after a
    /// failover to a replica that lagged.
    pub fn restore_in_place(&self) -> Result<RestoreReport> {
        let (ledger, objects) = (self.ledger()?, self.blobs.open()?);
        let report = ledger.restore_in_place(&list_objects(&*objects, ledger.ledger_id()?)?)?;
        if ledger.is_shared() {
            marker::check(&ledger, &*objects, &self.blobs)?;
        }
        Ok(report)
    }

    /// Opens the ledger, and fails rather than create one.
    fn ledger(&self) -> Result<Ledger> {
        if self.database.is_empty()? {
            let message = format!("there is no ledger at {}", self.database);
            let hint = "pass the --database and --blobs that the coordinator is started with";
            return Err(Problem::new(Code::NotFound, message, hint));
        }
        let policy = Policy { backups: Some(self.backups.clone()), ..Policy::default() };
        Ledger::open(&self.database, policy, Arc::new(SystemEnvironment))
    }
}

/// Lists the objects in the store that belong to the ledger with this id.
fn list_objects(objects: &dyn Objects, ledger_id: u64) -> Result<ObjectInventory> {
    let mut inventory = ObjectInventory::new();
    objects.list(&mut |object| {
        let name @ ObjectName { digest, .. } = object.name;
        if name.ledger_id == ledger_id {
            inventory.entry(digest).or_default().push(name);
        }
        Ok(())
    })?;
    Ok(inventory)
}

impl BlobStore {
    /// Writes the ledger and, unless the query leaves them out, its blobs to `archive`.
    pub(crate) fn back_up(
        &self,
        query: BackupQuery,
        background: bool,
        archive: &mut BackupWriter<impl Write>,
    ) -> Result<()> {
        let blobs = self.ledger.back_up(background, archive)?;
        blobs.iter().filter(|_| !query.without_blobs).try_for_each(|blob| self.copy(blob, archive))
    }

    /// Copies one blob into the backup. A blob that has expired, or is lost or damaged, is left
    /// incomplete and does not fail the backup.
    fn copy(&self, digest: &Digest, archive: &mut BackupWriter<impl Write>) -> Result<()> {
        archive.blob(BlobPart::Start(*digest))?;
        let mut blob = match self.open(digest) {
            Err(gone) if matches!(gone.code, Code::NotFound | Code::ArtifactExpired) => {
                return Ok(());
            }
            opened => opened?,
        };
        let (mut hasher, mut chunk) = (blake3::Hasher::new(), Vec::new());
        while blob.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(unavailable)? > 0 {
            hasher.update(&chunk);
            archive.blob(BlobPart::Chunk(&chunk))?;
            chunk.clear();
        }
        if Digest::from(hasher.finalize()) == *digest {
            archive.blob(BlobPart::Complete)?;
        }
        Ok(())
    }
}
