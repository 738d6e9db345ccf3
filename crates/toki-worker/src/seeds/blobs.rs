//! The blocking calls by which a worker finds a seed and reads its blobs.

use toki_client::Client;
use toki_model::{Code, Digest, Digester, Problem, Result};
use toki_seed::{FORMAT, Manifest};
use toki_wire::SeedQuery;
use toki_workspace::SeedLabel;
use tokio::runtime::Handle;

/// The most bytes of a manifest that are read, which is enough for over a million files.
const MANIFEST_LIMIT: usize = 256 << 20;

/// The coordinator's store of seeds, for use outside the async runtime.
#[derive(Clone)]
pub(crate) struct SeedStore {
    pub(crate) client: Client,
    pub(crate) runtime: Handle,
}

impl SeedStore {
    /// Downloads and verifies the manifest of the seed `id`, which must suit `query`.
    pub(super) async fn manifest(&self, id: &Digest, query: &SeedQuery) -> Result<Manifest> {
        let mut bytes = Vec::new();
        let read = self.read(id, MANIFEST_LIMIT, &mut bytes).await;
        let manifest = read.and_then(|()| Manifest::decode(&bytes, id, &scope(query)));
        self.discard_if_damaged(id, manifest).await
    }

    /// Reads a blob into `bytes`, unverified. It stops once it has more than `limit`.
    pub(super) async fn read(
        &self,
        blob: &Digest,
        limit: usize,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        bytes.clear();
        let receive = |piece: &[u8]| {
            bytes.extend_from_slice(piece);
            bytes.len() <= limit
        };
        self.client.download_seed_blob(blob, receive).await
    }

    /// Returns `result`. If that says that `blob` is damaged or missing, the coordinator first deletes
    /// the seeds that need it, so that no other worker tries them and a new one is published.
    pub(super) async fn discard_if_damaged<T>(
        &self,
        blob: &Digest,
        result: Result<T>,
    ) -> Result<T> {
        if let Err(Problem { code: Code::StateCorrupt | Code::NotFound, .. }) = &result {
            _ = self.client.discard_seed_blob(blob).await;
        }
        result
    }
}

/// Converts a label for the coordinator. Workers with different formats get different keys.
pub(super) fn query(label: &SeedLabel) -> SeedQuery {
    SeedQuery {
        project: label.project.clone(),
        key: Digester::new("toki.seed.key/v1").field(FORMAT).field(label.key.as_bytes()).finish(),
        command: label.command,
        source: label.source.digest,
        commit: label.commit.clone(),
    }
}

/// Returns a digest of all that must be equal for a seed to be usable. A manifest holds it too.
pub(super) fn scope(SeedQuery { project, key, .. }: &SeedQuery) -> Digest {
    Digester::new("toki.seed.scope/v1").field(project.as_str()).field(key.as_bytes()).finish()
}
