//! Stores and deletes the blobs of seeds. They share the object store with other blobs, but not
//! their index, so [`BlobStore::open`] never finds one.

use std::io::Read;

use toki_blob::ObjectName;
use toki_model::{Code, Digest, Problem, Project, Result};
use toki_wire::{NewSeed, StorageUsage};

use super::{BlobStore, Upload};

impl BlobStore {
    /// Finishes the upload of a seed's blob.
    pub(crate) fn commit_seed_blob(&self, upload: Upload) -> Result<()> {
        let (name, size) = upload.finish()?;
        let recorded = self.ledger.record_seed_blob(&name, size);
        match &recorded {
            Ok(replaced) => self.remove_objects(replaced.as_slice()),
            Err(problem) if problem.code == Code::RequestTooLarge => self.remove_objects(&[name]),
            // The transaction may have committed, so the object must stay.
            Err(_) => {}
        }
        recorded.map(drop)
    }

    /// Opens a seed's blob for reading. The caller must check its digest.
    pub(crate) fn open_seed_blob(&self, digest: &Digest) -> Result<Box<dyn Read + Send>> {
        let mut missed = None;
        // Another upload may have just replaced the object, so a miss is looked up again.
        while let Some(name) =
            self.ledger.locate_seed_blob(digest)?.filter(|&it| Some(it) != missed)
        {
            match self.objects.open(&name)? {
                Some(reader) => return Ok(reader),
                None => missed = Some(name),
            }
        }
        let message = format!("the seed's blob {digest} is not in the coordinator's store");
        Err(Problem::new(Code::NotFound, message, "the worker compiles instead"))
    }

    /// Publishes a seed, and deletes those that it displaces.
    pub(crate) fn publish_seed(&self, seed: &NewSeed) -> Result<()> {
        self.remove_objects(&self.ledger.publish_seed(seed)?);
        Ok(())
    }

    /// Deletes the blobs of a seed that will not be published, unless another seed needs them.
    pub(crate) fn abandon_seed_blobs(&self, digests: &[Digest]) -> Result<()> {
        self.remove_objects(&self.ledger.abandon_seed_blobs(digests)?);
        Ok(())
    }

    /// Deletes a seed's blob, and every seed that needs it.
    pub(crate) fn discard_seed_blob(&self, digest: &Digest) -> Result<()> {
        self.remove_objects(&self.ledger.discard_seed_blob(digest)?);
        Ok(())
    }

    /// Deletes the seeds of one project or of all, and returns their number.
    pub(crate) fn drop_seeds(&self, project: Option<&Project>) -> Result<u64> {
        let (count, objects) = self.ledger.drop_seeds(project)?;
        self.remove_objects(&objects);
        Ok(count)
    }

    /// Deletes the seeds that are past their budget.
    pub(super) fn collect_seeds(&self, dry_run: bool) -> Result<StorageUsage> {
        let budget = self.ledger.policy().retention.seeds;
        let (usage, objects) = self.ledger.collect_seeds(budget, dry_run)?;
        objects.iter().try_for_each(|name| self.objects.remove(name))?;
        Ok(usage)
    }

    /// Deletes objects that the ledger does not list. After a failure the rest are orphans, which a
    /// collection deletes.
    fn remove_objects(&self, names: &[ObjectName]) {
        if let Err(problem) = names.iter().try_for_each(|name| self.objects.remove(name)) {
            tracing::warn!("{problem}");
        }
    }
}
