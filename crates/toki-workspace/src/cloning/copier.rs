//! Copies files from one base to another as they were at one moment, or reports that it cannot.

use std::{
    fs::{self, Metadata},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_cargo::{Tool, Unit};
use toki_model::{Code, IoContext, Result};
use walkdir::WalkDir;

use crate::{
    files::{disk, last_written, modified, os},
    output::incremental,
};

/// A copy in progress. Its methods take absolute paths in the origin.
pub(super) struct Copier {
    origin: PathBuf,
    clone: PathBuf,
    /// When the copy began, by the file system's clock. Whatever was written since is not taken.
    began: SystemTime,
}

impl Copier {
    pub(super) fn new(origin: PathBuf, clone: PathBuf, began: SystemTime) -> Result<Self> {
        fs::create_dir_all(&clone).at("create", &clone)?;
        Ok(Self { origin, clone, began })
    }

    /// Returns the origin's base.
    pub(super) fn origin(&self) -> &Path {
        &self.origin
    }

    /// Whether the unit was complete when the copy began, and Cargo has not started it again.
    pub(super) fn had_finished(&self, unit: &Unit) -> bool {
        // rustdoc's pages are not kept, so Cargo repeats its work anyway.
        let work = unit.work_after(SystemTime::UNIX_EPOCH).filter(|it| it.tool != Tool::Rustdoc);
        work.and_then(|work| work.finished).is_some_and(|finished| finished < self.began)
    }

    /// Copies a file or a whole folder, with hard links for the files that `may_share` accepts.
    /// Returns false, and may leave a part, if any of it has changed or cannot be read.
    pub(super) fn copy_all(&self, path: &Path, may_share: impl Fn(&Path) -> bool) -> Result<bool> {
        let mut folders = Vec::new();
        for entry in WalkDir::new(path).follow_root_links(false) {
            let Ok(entry) = entry else { return Ok(false) };
            if !self.copy_entry(entry.path(), &may_share)? {
                return Ok(false);
            }
            folders.extend(entry.file_type().is_dir().then(|| entry.into_path()));
        }
        // A folder's time shows whether anything was removed from it.
        for folder in folders {
            let found = fs::symlink_metadata(&folder).ok().filter(|it| self.is_settled(it, false));
            let Some(metadata) = found else { return Ok(false) };
            let copy = self.in_clone(&folder);
            os::set_modified(&copy, modified(&metadata)).at("set the time of", &copy)?;
        }
        Ok(true)
    }

    /// Copies a file or a link, or makes an empty folder. Returns false, and leaves nothing, if the
    /// file has changed or cannot be read.
    pub(super) fn copy_entry(
        &self,
        path: &Path,
        may_share: impl Fn(&Path) -> bool,
    ) -> Result<bool> {
        let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(false) };
        let copy = self.in_clone(path);
        if metadata.is_dir() {
            return fs::create_dir_all(&copy).at("create", &copy).map(|()| true);
        }
        // To copy onto a hard link would be to write to the origin.
        if fs::symlink_metadata(&copy).is_ok() {
            return Ok(true);
        }
        let is_shared = os::CAN_SHARE_FILES && metadata.is_file() && may_share(path);
        let mut written = write(path, &copy, &metadata, is_shared);
        if let Some(folder) = copy.parent().filter(|it| written.is_err() && !it.exists()) {
            fs::create_dir_all(folder).at("create", folder)?;
            written = write(path, &copy, &metadata, is_shared);
        }
        let is_settled =
            || fs::symlink_metadata(path).is_ok_and(|it| self.is_settled(&it, is_shared));
        match written.at("write", &copy) {
            Ok(()) if is_settled() => Ok(true),
            Err(problem) if problem.code == Code::DiskFull => Err(problem),
            _ => disk::remove(&copy).map(|()| false),
        }
    }

    /// Copies the finished sessions in one crate's incremental folder. rustc itself checks them against
    /// the source.
    pub(super) fn copy_sessions(&self, folder: &Path) -> Result<()> {
        for (session, lock) in incremental::finished_sessions(folder) {
            if self.copy_all(&session, incremental::is_never_rewritten)? {
                self.copy_entry(&lock, |_| false)?;
            } else {
                self.remove(&session)?;
            }
        }
        Ok(())
    }

    /// Removes whatever was copied from this path.
    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        disk::remove(&self.in_clone(path))
    }

    fn in_clone(&self, path: &Path) -> PathBuf {
        let relative =
            path.strip_prefix(&self.origin).expect("a clone takes only what is in the base");
        self.clone.join(relative)
    }

    /// Whether a file has not been written since the copy began.
    fn is_settled(&self, metadata: &Metadata, is_shared: bool) -> bool {
        // Each new name of a file changes its ctime.
        let changed = match is_shared || os::has_other_names(metadata) {
            true => last_written(metadata),
            false => os::changed(metadata),
        };
        changed < self.began
    }
}

/// Makes `to` a copy of a file or link, or another name of a file. Where the file system can, a copy
/// shares its blocks.
fn write(from: &Path, to: &Path, metadata: &Metadata, is_shared: bool) -> io::Result<()> {
    if is_shared && fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    match metadata.file_type() {
        kind if kind.is_symlink() => os::copy_link(from, to)?,
        kind if kind.is_file() => _ = fs::copy(from, to)?,
        _ => return Err(ErrorKind::Unsupported.into()),
    }
    os::set_modified(to, modified(metadata))
}
