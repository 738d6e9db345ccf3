//! What was provisioned, which a worker's tools must go on matching.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Problem, Result, Toolchain};

use crate::{document::read_if_present, installed::Installed, manifest::Extras};

const FILE: &str = "provisioned.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    /// By the name of the offer.
    pub(crate) toolchains: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) extras: Extras,
    pub(crate) toolchain: Toolchain,
}

/// The one key that every version of a format has.
#[derive(Deserialize)]
pub(crate) struct Versioned {
    pub(crate) version: u32,
}

impl Record {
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

    pub(crate) fn extras(&self, installed: &Installed) -> &Extras {
        static NONE: Extras = Extras::new();
        self.toolchains.get(&installed.offer.name).map_or(&NONE, |entry| &entry.extras)
    }

    pub(crate) fn toolchain(&self, installed: &Installed) -> Option<&Toolchain> {
        self.toolchains.get(&installed.offer.name).map(|entry| &entry.toolchain)
    }
}
