//! The layout of Toki's home folder, which holds the state of every role.

use std::{env, path::PathBuf};

use toki_blob::{StateLock, create_private_folder};
use toki_model::{Code, IoContext, Problem, Result};

use crate::variables;

/// The absolute path of Toki's home folder.
#[derive(Clone, Debug)]
pub(crate) struct Home(pub(crate) PathBuf);

impl Home {
    /// Returns `TOKI_HOME`, or else `toki` in the account's data folder. It need not exist.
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

    /// Returns the file in which `toki login` saves its credential.
    pub(crate) fn login(&self) -> PathBuf {
        self.0.join("login.json")
    }

    /// Returns the folder for the client's stat caches and temporary Git objects.
    pub(crate) fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    /// Returns the folder that has a file for each hint that is given only once, and has been.
    pub(crate) fn hints(&self) -> PathBuf {
        self.0.join("hints")
    }

    /// Returns the state folder of `toki coordinator`.
    pub(crate) fn coordinator(&self) -> CoordinatorFolder {
        CoordinatorFolder(self.0.join("coordinator"))
    }

    /// Returns the state folder of `toki worker`.
    pub(crate) fn worker(&self) -> PathBuf {
        self.0.join("worker")
    }

    /// Returns the folder of provisioned toolchains, which `toki worker` and the background worker
    /// share.
    pub(crate) fn toolchains(&self) -> PathBuf {
        self.0.join("toolchains")
    }

    /// Returns the state folder of the background process, which also holds its worker's.
    pub(crate) fn background(&self) -> CoordinatorFolder {
        CoordinatorFolder(self.0.join("local"))
    }

    /// Returns the state folder of the tunnel that a login over SSH uses.
    pub(crate) fn tunnel(&self) -> TunnelFolder {
        TunnelFolder(self.0.join("ssh"))
    }
}

/// The path of an SSH tunnel's state folder.
pub(crate) struct TunnelFolder(pub(crate) PathBuf);

impl TunnelFolder {
    /// Returns the file that the tunnel locks for as long as it runs.
    pub(crate) fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// Whether some process holds the lock.
    pub(crate) fn is_running(&self) -> bool {
        StateLock::is_held(&self.lock())
    }

    /// Returns the file that says whether the tunnel opened, and has the credential to use it with.
    pub(crate) fn status(&self) -> PathBuf {
        self.0.join("tunnel.json")
    }

    /// Returns the file that a tunnel leaves if its link fell silent.
    pub(crate) fn silence_note(&self) -> PathBuf {
        self.0.join("silent")
    }

    /// Returns the file with the stderr of the latest tunnel and its `ssh`.
    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("log")
    }
}

/// The path of a coordinator's state folder.
#[derive(Clone, Debug)]
pub(crate) struct CoordinatorFolder(pub(crate) PathBuf);

impl CoordinatorFolder {
    /// Creates the folder and takes its lock, which a coordinator holds for as long as it runs.
    pub(crate) fn lock(&self) -> Result<StateLock> {
        create_private_folder(&self.0)?;
        StateLock::take(&self.0.join("lock"), "coordinator")
    }

    /// Whether some process holds the folder's lock.
    pub(crate) fn is_running(&self) -> bool {
        StateLock::is_held(&self.0.join("lock"))
    }

    /// Returns the file with the administrator's credential and the coordinator's local address.
    pub(crate) fn credential(&self) -> PathBuf {
        self.0.join("admin.json")
    }

    /// Returns the state folder of a worker that runs in the coordinator's process.
    pub(crate) fn worker(&self) -> PathBuf {
        self.0.join("worker")
    }

    /// Returns the file in which the background process notes its `PATH`, for clients to compare.
    pub(crate) fn search_path(&self) -> PathBuf {
        self.0.join("path")
    }

    /// Returns the SQLite ledger's file.
    pub(crate) fn database(&self) -> PathBuf {
        self.0.join("ledger.sqlite")
    }

    /// Returns the file that records which database and blob store the coordinator last started
    /// with.
    pub(crate) fn storage_record(&self) -> PathBuf {
        self.0.join("storage.json")
    }

    /// Returns the folder for the copies of the ledger that are made before each migration.
    pub(crate) fn backups(&self) -> PathBuf {
        self.0.join("backups")
    }

    /// Returns the default folder of the blob store.
    pub(crate) fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }
}
