//! A worker's state folder: its layout, its lock, and the files that the worker puts back in it.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use parking_lot::Mutex;
use toki_blob::{StateLock, create_private_folder};
use toki_client::Credential;
use toki_model::{Code, IoContext, Problem, Result};

/// Returns the folder of the content-addressed store (CAS) within a worker's `state` folder.
pub fn cas_folder(state: &Path) -> PathBuf {
    state.join("cas")
}

/// Returns the path of the credential in a worker's `state` folder.
pub fn credential_file(state: &Path) -> PathBuf {
    state.join("credential.json")
}

/// A state folder that this process has locked.
pub(crate) struct StateFolder {
    pub(crate) path: PathBuf,
    lock: Mutex<StateLock>,
    /// The credential that the worker runs with, once it has joined.
    pub(crate) credential: OnceLock<Credential>,
}

impl StateFolder {
    /// Creates the folder if necessary, and locks it.
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).at("open", path)?;
        let folder = Self { lock: take_lock(&path)?.into(), path, credential: OnceLock::new() };
        folder.repair().map(|()| folder)
    }

    /// Puts back the folder, its lock, its credential and its own subfolders, if they are missing.
    pub(crate) fn repair(&self) -> Result<()> {
        let mut lock = self.lock.lock();
        if !lock.is_at(&lock_file(&self.path)) {
            *lock = take_lock(&self.path)?;
            tracing::warn!("{} was deleted, and has been made again", self.path.display());
        }
        let file = credential_file(&self.path);
        if let Some(credential) = self.credential.get().filter(|_| !file.exists()) {
            credential.save(&file)?;
        }
        create_private_folder(&self.slots()).and_then(|()| create_private_folder(&self.probes()))
    }

    /// Returns the folder that holds a numbered folder for each slot.
    pub(crate) fn slots(&self) -> PathBuf {
        self.path.join("desks")
    }

    pub(crate) fn slot(&self, number: u16) -> PathBuf {
        self.slots().join(number.to_string())
    }

    /// Returns the folder in which `toki-evidence` caches its probes.
    pub(crate) fn probes(&self) -> PathBuf {
        self.path.join("probes")
    }

    pub(crate) fn sources(&self) -> PathBuf {
        self.path.join("sources")
    }

    pub(crate) fn workspaces(&self) -> PathBuf {
        self.path.join("workspaces")
    }
}

fn lock_file(state: &Path) -> PathBuf {
    state.join("lock")
}

fn take_lock(state: &Path) -> Result<StateLock> {
    create_private_folder(state)?;
    StateLock::take(&lock_file(state), "worker").map_err(|problem| match problem.code {
        Code::StateLocked => Problem { code: Code::WorkerAlreadyConnected, ..problem },
        _ => problem,
    })
}
