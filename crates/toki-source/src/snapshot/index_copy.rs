//! A copy of the user's index, through which Git reads only the files that may have changed.

use std::{
    fs::{File, Metadata},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use toki_model::{IoContext, Result};

use super::verbatim::changed;
use crate::{git::Git, repository::Repository};

pub(super) struct IndexCopy {
    path: PathBuf,
    /// When the original was written; none if there is none. Git reads any file that is no older.
    written: Option<SystemTime>,
}

impl IndexCopy {
    pub(super) fn new(repository: &Repository, folder: &Path) -> Result<Self> {
        let (source, path) = (repository.git_dir.join("index"), folder.join("index"));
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

    /// Points Git at the copy, without the shortcuts by which it may overlook an edit.
    pub(super) fn used_by(&self, git: Git) -> Git {
        (git.index(&self.path))
            .set("core.ignoreStat", "false")
            .set("core.checkStat", "default")
            .set("core.trustctime", "true")
            .set("core.untrackedCache", "false")
            .set("core.splitIndex", "false")
            .set("core.safecrlf", "false")
            .set("add.ignoreErrors", "false")
    }

    /// Makes Git read this file if its status could hide an edit. Git compares whole seconds, so
    /// it misses an edit in the second of the index that restored an older modification time.
    pub(super) fn doubt(&self, status: &Metadata) -> Result<()> {
        let times = (self.written, changed(status), status.modified());
        let (Some(written), Some(changed), Ok(modified)) = times else { return Ok(()) };
        let second = |time: SystemTime| time.duration_since(UNIX_EPOCH).map(|it| it.as_secs()).ok();
        if changed < written || second(changed) != second(written) {
            return Ok(());
        }
        let backdate = || {
            let file = File::options().write(true).open(&self.path)?;
            // To Git a time of zero means that nothing is in doubt.
            let modified = modified.max(UNIX_EPOCH + Duration::from_secs(1));
            file.set_modified(file.metadata()?.modified()?.min(modified))
        };
        backdate().at("write", &self.path)
    }
}
