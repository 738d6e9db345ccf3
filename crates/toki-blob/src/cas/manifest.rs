//! Manifests, which list the outputs of an action. They record where outputs came from, and are
//! never used to skip a run.

use serde::Serialize;
use toki_model::{Digest, Problem, Result};

use super::Cas;
use crate::replace;

const VERSION: u32 = 1;

/// The list of files that the latest run of an action produced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Manifest {
    /// One entry for each stored file.
    pub outputs: Vec<ManifestEntry>,
}

/// One output file in a [`Manifest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ManifestEntry {
    /// The name under which the file was published.
    pub name: String,
    /// The digest of its content, which is its key in the store.
    pub digest: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it had permission to be executed.
    pub executable: bool,
}

/// The JSON form of a manifest on disk: the fields of `body` beside a format version.
#[derive(Serialize)]
struct Versioned<'a> {
    version: u32,
    #[serde(flatten)]
    body: &'a Manifest,
}

impl Cas {
    /// Records the outputs of the latest run under this key.
    pub fn record(&self, action_key: &Digest, manifest: &Manifest) -> Result<()> {
        let stored = Versioned { version: VERSION, body: manifest };
        let bytes = serde_json::to_vec(&stored).map_err(Problem::internal)?;
        replace(&self.manifest_folder().join(action_key.to_string()), &bytes)
    }
}
