//! Backs up and restores a ledger together with its blobs.

use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use toki_blob::{ObjectName, Objects};
use toki_ledger::{
    ArchiveReader, ArchiveWriter, BlobPart, Contents, Ledger, Location, Policy, RealWorld,
    Restored, Stock,
};
use toki_model::{Code, Digest, Problem, Result};
use toki_wire::BackupQuery;

use super::{BlobLocation, Store, Upload, unavailable};

const PIECE: u64 = 256 << 10;

/// A coordinator's state, reached without the coordinator. Its methods block, and with a bucket
/// they need a Tokio runtime that another thread drives.
#[derive(Clone, Debug)]
pub struct Storage {
    pub database: Location,
    pub blobs: BlobLocation,
    /// Where an older ledger is backed up before it is migrated.
    pub backups: PathBuf,
}

impl Storage {
    pub fn back_up(
        &self,
        order: BackupQuery,
        archive: &mut ArchiveWriter<impl Write>,
    ) -> Result<()> {
        let ledger = self.ledger()?;
        if order.without_blobs {
            return ledger.back_up(false, archive).map(drop);
        }
        Store::new(&ledger, self.blobs.open()?).back_up(order, false, archive)
    }

    /// The blobs go first, so that a restore which fails can simply be repeated. `contents` is the
    /// proof that the file has been verified.
    pub fn restore(&self, backup: &Path, contents: &Contents) -> Result<Restored> {
        self.database.restore(ArchiveReader::open(backup)?, || {
            let objects = self.blobs.open()?;
            let Some(owner) = contents.about.owner else { return Ok(Stock::new()) };
            let (mut stock, mut upload) = (stock(&*objects, owner)?, None);
            ArchiveReader::open(backup)?.each_blob_part(|part| {
                match (part, upload.take()) {
                    (BlobPart::Start(digest), _) => {
                        upload = Some(Upload::start(&*objects, digest, owner)?);
                    }
                    (BlobPart::Piece(bytes), Some(open)) => upload.insert(open).write(bytes)?,
                    (BlobPart::Whole, Some(open)) => {
                        let (name, _) = open.finish()?;
                        // A copy that was there may be what was damaged.
                        stock.insert(name.digest, vec![name]);
                    }
                    (_, None) => return Err(Problem::internal("a backup's blob has no start")),
                }
                Ok(())
            })?;
            Ok(stock)
        })
    }

    /// For a database that was restored by other means, or that is a replica which lagged.
    pub fn restore_in_place(&self) -> Result<Restored> {
        let ledger = self.ledger()?;
        ledger.restore_in_place(&stock(&*self.blobs.open()?, ledger.object_owner()?)?)
    }

    fn ledger(&self) -> Result<Ledger> {
        if self.database.is_empty()? {
            let message = format!("there is no ledger at {}", self.database);
            let hint = "pass the --database and --blobs that the coordinator is started with";
            return Err(Problem::new(Code::NotFound, message, hint));
        }
        let policy = Policy { backups: Some(self.backups.clone()), ..Policy::default() };
        Ledger::open(&self.database, policy, Arc::new(RealWorld))
    }
}

fn stock(objects: &dyn Objects, owner: u64) -> Result<Stock> {
    let mut stock = Stock::new();
    objects.list(&mut |object| {
        let name @ ObjectName { digest, .. } = object.name;
        if name.owner == owner {
            stock.entry(digest).or_default().push(name);
        }
        Ok(())
    })?;
    Ok(stock)
}

impl Store {
    pub(crate) fn back_up(
        &self,
        order: BackupQuery,
        background: bool,
        archive: &mut ArchiveWriter<impl Write>,
    ) -> Result<()> {
        let blobs = self.ledger.back_up(background, archive)?;
        blobs.iter().filter(|_| !order.without_blobs).try_for_each(|blob| self.copy(blob, archive))
    }

    /// One that has expired since, or is lost or damaged, is no reason to have no backup.
    fn copy(&self, digest: &Digest, archive: &mut ArchiveWriter<impl Write>) -> Result<()> {
        archive.blob(BlobPart::Start(*digest))?;
        let mut blob = match self.open(digest) {
            Err(gone) if matches!(gone.code, Code::NotFound | Code::ArtifactExpired) => {
                return Ok(());
            }
            opened => opened?,
        };
        let (mut hasher, mut piece) = (blake3::Hasher::new(), Vec::new());
        while blob.by_ref().take(PIECE).read_to_end(&mut piece).map_err(unavailable)? > 0 {
            hasher.update(&piece);
            archive.blob(BlobPart::Piece(&piece))?;
            piece.clear();
        }
        if Digest::from(hasher.finalize()) == *digest {
            archive.blob(BlobPart::Whole)?;
        }
        Ok(())
    }
}
