//! The stored record of provisioned toolchains, which a worker's tools must continue to match.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Problem, Result, Toolchain};

use crate::{
    document::{Versioned, read_if_present},
    installed::InstalledToolchain,
    manifest::ManifestTools,
};

const FILE: &str = "provisioned.json";
const VERSION: u32 = 1;

/// The contents of `provisioned.json`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ProvisionRecord {
    version: u32,
    /// The provisioned toolchains, by their full names.
    pub(crate) toolchains: BTreeMap<String, ProvisionedToolchain>,
}

/// One toolchain as it was provisioned.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProvisionedToolchain {
    /// The manifest's tools that were measured with it.
    #[serde(rename = "extras")]
    pub(crate) manifest_tools: ManifestTools,
    pub(crate) toolchain: Toolchain,
}

impl ProvisionRecord {
    /// Reads the record from the `state` folder. It is empty if nothing was provisioned.
    pub(crate) fn read(state: &Path) -> Result<Self> {
        let path = state.join(FILE);
        let Some(bytes) = read_if_present(&path)? else {
            return Ok(Self::default());
        };
        let damaged = |error| {
            let message = format!("{} is damaged: {error}", path.display());
            Problem::new(Code::StateCorrupt, message, "run `toki toolchain provision` again")
        };
        if serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.version > VERSION {
            let message = format!("a newer Toki provisioned this worker ({})", path.display());
            return Err(Problem::new(Code::StateTooNew, message, "upgrade Toki"));
        }
        serde_json::from_slice(&bytes).map_err(damaged)
    }

    pub(crate) fn write(self, state: &Path) -> Result<()> {
        let bytes = serde_json::to_vec_pretty(&Self { version: VERSION, ..self });
        toki_blob::replace(&state.join(FILE), &bytes.map_err(Problem::internal)?)
    }

    /// Returns the manifest's tools that were provisioned with this toolchain.
    pub(crate) fn manifest_tools(&self, installed: &InstalledToolchain) -> &ManifestTools {
        static NONE: ManifestTools = ManifestTools::new();
        self.toolchains.get(&installed.offer.name).map_or(&NONE, |entry| &entry.manifest_tools)
    }

    /// Returns the fingerprint that this toolchain was provisioned with, if it was.
    pub(crate) fn toolchain(&self, installed: &InstalledToolchain) -> Option<&Toolchain> {
        self.toolchains.get(&installed.offer.name).map(|entry| &entry.toolchain)
    }
}
