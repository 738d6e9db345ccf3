//! A copy of the user's index, through which Git reads only the files that may have changed.

use std::{
    fs::{File, Metadata},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use toki_model::{IoContext, Result};

use crate::{file_metadata::changed, git::Git, repository::Repository};

/// A temporary copy of a repository's index, which Git may modify.
pub(super) struct IndexCopy {
    path: PathBuf,
    /// The original's modification time, if it exists. Git rereads any file that is not older.
    written: Option<SystemTime>,
}

impl IndexCopy {
    /// Copies the repository's index into `folder`, keeping its modification time.
    pub(super) fn new(repository: &Repository, folder: &Path) -> Result<Self> {
        let path = folder.join("index");
        let Some(source) = repository.index() else { return Ok(Self { path, written: None }) };
        let mut original = match File::open(&source) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { path, written: None });
            }
            opened => opened.at("read", &source)?,
        };
        let written = original.metadata().and_then(|it| it.modified()).at("read", &source)?;
        let mut file = File::create(&path).at("create", &path)?;
        let copied = io::copy(&mut original, &mut file).and_then(|_| file.set_modified(written));
        copied.at("write", &path)?;
        Ok(Self { path, written: Some(written) })
    }

    /// Points a Git command at the copy, and disables the optimisations that could hide an edit.
    pub(super) fn apply_to(&self, git: Git) -> Git {
        (git.index(&self.path))
            .set("core.ignoreStat", "false")
            .set("core.checkStat", "default")
            .set("core.trustctime", "true")
            .set("core.untrackedCache", "false")
            .set("core.splitIndex", "false")
            .set("core.safecrlf", "false")
            .set("add.ignoreErrors", "false")
    }

    /// Makes Git reread a file whose metadata could hide an edit, by backdating the copy. Git
    /// compares whole seconds, so it misses an edit that was made in the same second as the index
    /// and that restored an older modification time.
    pub(super) fn recheck_if_racy(&self, status: &Metadata) -> Result<()> {
        let times = (self.written, changed(status), status.modified());
        let (Some(written), Some(changed), Ok(modified)) = times else { return Ok(()) };
        let second = |time: SystemTime| time.duration_since(UNIX_EPOCH).map(|it| it.as_secs()).ok();
        if changed < written || second(changed) != second(written) {
            return Ok(());
        }
        let backdate = || {
            let file = File::options().write(true).open(&self.path)?;
            // Git treats an index time of zero as "no file needs rereading".
            let modified = modified.max(UNIX_EPOCH + Duration::from_secs(1));
            file.set_modified(file.metadata()?.modified()?.min(modified))
        };
        backdate().at("write", &self.path)
    }
}
