//! Where each role keeps its state.

use std::{env, path::PathBuf};

use toki_blob::{StateLock, create_private_folder};
use toki_model::{Code, IoContext, Problem, Result};

use crate::variables;

#[derive(Clone, Debug)]
pub(crate) struct Home(pub(crate) PathBuf);

impl Home {
    pub(crate) fn find() -> Result<Self> {
        let chosen =
            env::var_os(variables::HOME).filter(|home| !home.is_empty()).map(PathBuf::from);
        let path =
            chosen.or_else(|| Some(dirs::data_local_dir()?.join("toki"))).ok_or_else(|| {
                let message = "this account has no folder for programs' data";
                Problem::new(
                    Code::InvalidConfiguration,
                    message,
                    "set TOKI_HOME to a folder for Toki's state",
                )
            })?;
        std::path::absolute(&path).at("find", &path).map(Self)
    }

    pub(crate) fn login(&self) -> PathBuf {
        self.0.join("login.json")
    }

    pub(crate) fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub(crate) fn coordinator(&self) -> CoordinatorFolder {
        CoordinatorFolder(self.0.join("coordinator"))
    }

    pub(crate) fn worker(&self) -> PathBuf {
        self.0.join("worker")
    }

    /// Both workers of a home hold to what was provisioned there.
    pub(crate) fn toolchains(&self) -> PathBuf {
        self.0.join("toolchains")
    }

    /// The background coordinator's, which its worker's lies inside.
    pub(crate) fn background(&self) -> CoordinatorFolder {
        CoordinatorFolder(self.0.join("local"))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct CoordinatorFolder(pub(crate) PathBuf);

impl CoordinatorFolder {
    /// Held for as long as the coordinator lives.
    pub(crate) fn lock(&self) -> Result<StateLock> {
        create_private_folder(&self.0)?;
        StateLock::take(&self.0.join("lock"), "coordinator")
    }

    pub(crate) fn is_running(&self) -> bool {
        StateLock::is_held(&self.0.join("lock"))
    }

    /// The administrator's credential, with the address on this machine.
    pub(crate) fn credential(&self) -> PathBuf {
        self.0.join("admin.json")
    }

    /// The state of a worker in the same process.
    pub(crate) fn worker(&self) -> PathBuf {
        self.0.join("worker")
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.0.join("ledger.sqlite")
    }

    /// Says which database and blobs it last started with.
    pub(crate) fn storage_record(&self) -> PathBuf {
        self.0.join("storage.json")
    }

    /// Of the ledger as it was before each migration.
    pub(crate) fn backups(&self) -> PathBuf {
        self.0.join("backups")
    }

    pub(crate) fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }
}
