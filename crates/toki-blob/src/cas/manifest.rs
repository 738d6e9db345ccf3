//! What an action produced. A manifest is provenance, and never permission to skip a run.

use std::{fs, io};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Digest, IoContext, Problem, Result};

use super::Cas;
use crate::replace;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub digest: Digest,
    pub size: u64,
    pub executable: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl Cas {
    /// Records the outputs of the latest run under this key.
    pub fn record(&self, action_key: &Digest, manifest: &Manifest) -> Result<()> {
        let stored = Stored { version: VERSION, body: manifest };
        let bytes = serde_json::to_vec(&stored).map_err(Problem::internal)?;
        replace(&self.manifests().join(action_key.to_string()), &bytes)
    }

    pub fn manifest(&self, action_key: &Digest) -> Result<Option<Manifest>> {
        let path = self.manifests().join(action_key.to_string());
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.at("read", &path)?,
        };
        let damaged = |error| {
            let message = format!("{} is damaged: {error}", path.display());
            Problem::new(Code::StateCorrupt, message, "delete it")
        };
        if serde_json::from_slice::<Stored<()>>(&bytes).map_err(damaged)?.version > VERSION {
            let message = format!("{} was written by a newer Toki", path.display());
            return Err(Problem::new(Code::StateTooNew, message, "upgrade Toki"));
        }
        serde_json::from_slice(&bytes).map(Some).map_err(damaged)
    }
}
