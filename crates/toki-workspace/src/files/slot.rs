//! The layout of the folder that holds one workspace.
//!
//! ```text
//! 3fa9c2d1/label    the project and the key; a fresh workspace has none
//!          record   the workspace's record; absent while the workspace is being changed
//!          clock    written to read the file system's time, and so dated when last used
//!          attempt  the attempt whose files are there; absent once another is being prepared
//!          synced   present while all of the slot is known to be on the disk
//!          hooks/   the build hooks and their traces
//!          .cargo/  the configuration by which Cargo finds the hooks
//!          w/       the base: the folder that holds the source
//! ```

use std::{
    ffi::OsStr,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use toki_model::{IoContext, Result};

use super::clock::Clock;

/// The folder of one workspace and of Toki's files about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Slot(PathBuf);

impl Slot {
    /// Creates a slot with a random name.
    pub(crate) fn create(parent: &Path) -> Result<Self> {
        loop {
            let folder = parent.join(format!("{:08x}", fastrand::u32(..)));
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return created.at("create", &folder).map(|()| Self(folder)),
            }
        }
    }

    /// Returns the slot in this folder, if it is named like one.
    pub(crate) fn at(folder: PathBuf) -> Option<Self> {
        let name = folder.file_name().and_then(OsStr::to_str)?;
        (name.len() == 8 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some(Self(folder))
    }

    /// Returns a folder of any name that is laid out like a slot, as a downloaded seed is.
    pub(crate) fn unnamed(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    pub(crate) fn label(&self) -> PathBuf {
        self.0.join("label")
    }

    pub(crate) fn record(&self) -> PathBuf {
        self.0.join("record")
    }

    pub(crate) fn attempt(&self) -> PathBuf {
        self.0.join("attempt")
    }

    pub(crate) fn synced(&self) -> PathBuf {
        self.0.join("synced")
    }

    pub(crate) fn clock(&self) -> Clock {
        Clock(self.0.join("clock"))
    }

    pub(crate) fn hooks(&self) -> PathBuf {
        self.0.join("hooks")
    }

    pub(crate) fn cargo_config(&self) -> PathBuf {
        self.0.join(".cargo").join("config.toml")
    }

    pub(crate) fn base(&self) -> PathBuf {
        self.0.join("w")
    }

    /// Returns a path for Toki's temporary files.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }
}
