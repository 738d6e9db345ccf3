//! The folder that one workspace lives in.
//!
//! ```text
//! 3fa9c2d1/label    whose it is; a fresh workspace has none
//!          record   what it holds; absent while that is being changed
//!          clock    written to read the file system's time, and so dated when last used
//!          longest  how long its longest run took
//!          tripwire read by whoever opens the source's repository
//!          w/       the base, below which the source lies
//! ```

use std::{
    ffi::OsStr,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_model::{IoContext, Project, Result, SourceId};

use crate::{clock::Clock, key::Key};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Slot(PathBuf);

/// Enough to choose between workspaces without reading their records.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) project: Project,
    pub(crate) source: SourceId,
    pub(crate) key: Key,
    /// Nothing is synced, so only the boot that wrote a workspace can vouch for it.
    pub(crate) boot: String,
}

impl Slot {
    pub(crate) fn create(parent: &Path) -> Result<Self> {
        loop {
            let folder = parent.join(format!("{:08x}", fastrand::u32(..)));
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return created.at("create", &folder).map(|()| Self(folder)),
            }
        }
    }

    /// The slot in this folder, if it is named like one.
    pub(crate) fn at(folder: PathBuf) -> Option<Self> {
        let name = folder.file_name().and_then(OsStr::to_str)?;
        (name.len() == 8 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some(Self(folder))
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

    pub(crate) fn longest(&self) -> PathBuf {
        self.0.join("longest")
    }

    pub(crate) fn clock(&self) -> Clock {
        Clock(self.0.join("clock"))
    }

    pub(crate) fn base(&self) -> PathBuf {
        self.0.join("w")
    }

    /// For Toki's own passing needs.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }
}
