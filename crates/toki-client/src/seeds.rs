//! A worker's calls for seeds. They are internal to Toki.

use reqwest::Method;
use toki_model::{Digest, Result};
use toki_wire::{AbandonedSeed, NearestSeed, NewSeed, SeedQuery};

use crate::Client;

#[doc(hidden)]
impl Client {
    /// Returns the seed that is nearest to `wanted`, if the coordinator has a suitable one.
    pub async fn nearest_seed(&self, wanted: &SeedQuery) -> Result<Option<NearestSeed>> {
        self.json(self.call(Method::POST, &["seeds", "nearest"])?.json(wanted)).await
    }

    /// Offers a seed, whose blobs have been uploaded, to other workers.
    pub async fn publish_seed(&self, seed: &NewSeed) -> Result<()> {
        self.json(self.call(Method::POST, &["seeds"])?.json(seed)).await
    }

    /// Frees the blobs of a seed that will not be published, unless another seed needs them.
    pub async fn abandon_seed(&self, seed: &AbandonedSeed) -> Result<()> {
        self.json(self.call(Method::POST, &["seeds", "abandon"])?.json(seed)).await
    }

    /// Uploads one blob of a seed.
    pub async fn upload_seed_blob(&self, digest: &Digest, bytes: Vec<u8>) -> Result<()> {
        let call = self.call(Method::PUT, &["seeds", "blobs", &digest.to_string()])?;
        let length = bytes.len() as u64;
        self.send_stream(call, std::io::Cursor::new(bytes), Some(length), |_| ()).await.map(drop)
    }

    /// Downloads one blob of a seed, and passes its pieces to `receive` until that returns false.
    /// The caller must check the digest.
    pub async fn download_seed_blob(
        &self,
        digest: &Digest,
        mut receive: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let call = self.call(Method::GET, &["seeds", "blobs", &digest.to_string()])?;
        let mut response = self.send(call).await.map_err(|document| document.error)?;
        while self.with_timeout(response.chunk()).await?.is_some_and(|piece| receive(&piece)) {}
        Ok(())
    }

    /// Deletes a blob that is damaged or unreadable, and every seed that needs it.
    pub async fn discard_seed_blob(&self, digest: &Digest) -> Result<()> {
        self.json(self.call(Method::DELETE, &["seeds", "blobs", &digest.to_string()])?).await
    }
}
