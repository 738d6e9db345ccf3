//! Detects drift: records the metadata of every path that a measurement depended on, absent paths
//! included, and compares it later.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use toki_model::{Code, Digest, Digester, IoContext, Problem, Result};

use crate::environment::executable;

/// A longer chain of symbolic links is treated as a loop.
const MAX_LINKS: usize = 40;

/// The file metadata that reveals a change. It differs after any write, and on Unix after a rename
/// too, even if the modification time is restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileStamp {
    pub(crate) size: u64,
    inode: u64,
    modified: Duration,
    /// The status change time (`ctime`) on Unix, and elsewhere the creation time.
    changed: Duration,
}

impl FileStamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map(since_epoch).unwrap_or_default();
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            let seconds = metadata.ctime().try_into().unwrap_or_default();
            (metadata.ino(), Duration::new(seconds, metadata.ctime_nsec() as u32))
        };
        #[cfg(not(unix))]
        let (inode, changed) = (0, metadata.created().map(since_epoch).unwrap_or_default());
        Self { size: metadata.len(), inode, modified, changed }
    }

    pub(crate) fn digest(&self) -> Digest {
        let mut digester = Digester::new("toki.stamp/v1");
        digester.field(self.size.to_le_bytes()).field(self.inode.to_le_bytes());
        digester.field(self.modified.as_nanos().to_le_bytes());
        digester.field(self.changed.as_nanos().to_le_bytes()).finish()
    }

    /// Returns how much longer a write could get the same timestamp from the file system's coarse
    /// clock.
    fn time_until_clock_tick(&self) -> Duration {
        let latest = if cfg!(unix) { self.changed } else { self.modified.max(self.changed) };
        let tick = Duration::from_millis(if latest.subsec_nanos() == 0 { 2000 } else { 20 });
        let age = since_epoch(SystemTime::now()).checked_sub(latest);
        age.map_or(Duration::ZERO, |age| tick.saturating_sub(age))
    }
}

/// A set of paths, each with the stamp that it had when first seen, or `None` if it was absent.
#[derive(Debug, Default)]
pub(crate) struct WatchedPaths(BTreeMap<PathBuf, Option<FileStamp>>);

impl WatchedPaths {
    /// Watches `path` and each symbolic link that it leads through. Returns the final target's
    /// metadata.
    pub(crate) fn follow(&mut self, path: &Path) -> Option<Metadata> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let metadata = fs::symlink_metadata(&path).ok();
            self.0.entry(path.clone()).or_insert(metadata.as_ref().map(FileStamp::of));
            if !metadata.as_ref()?.is_symlink() {
                return metadata;
            }
            path = path.parent()?.join(fs::read_link(&path).ok()?);
        }
        None
    }

    /// Finds a program in `folders`. Each candidate is watched before it is tested, so a program
    /// that later appears in an earlier folder counts as a change.
    pub(crate) fn find(&mut self, name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
        let candidates = match Path::new(name) {
            path if path.is_absolute() => vec![path.to_owned()],
            path if path.components().count() > 1 => Vec::new(),
            _ => folders.iter().map(|folder| executable(folder, name)).collect(),
        };
        candidates
            .into_iter()
            .find(|path| self.follow(path).is_some() && which::which(path).is_ok())
    }

    /// Returns a path that has changed, if any has, preferring a file to the folder that holds it.
    pub(crate) fn changed(&self) -> Option<&Path> {
        let now = |path| fs::symlink_metadata(path).ok().as_ref().map(FileStamp::of);
        self.0.iter().rfind(|&(path, stamp)| now(path) != *stamp).map(|(path, _)| path.as_path())
    }

    /// Sleeps until any later write would change a stamp. Only a file just written causes a wait.
    pub(crate) fn wait_for_clock_tick(&self) {
        thread::sleep(
            self.0
                .values()
                .flatten()
                .map(FileStamp::time_until_clock_tick)
                .max()
                .unwrap_or_default(),
        );
    }

    /// Returns a digest of the watched paths that exist, and their stamps.
    pub(crate) fn digest(&self) -> Digest {
        let mut digester = Digester::new("toki.watch/v1");
        for (path, stamp) in self.0.iter().filter_map(|(path, stamp)| Some((path, (*stamp)?))) {
            digester.field(path.as_os_str().as_encoded_bytes()).field(stamp.digest().as_bytes());
        }
        digester.finish()
    }

    /// Adds the paths that `other` watches, keeping the stamps already recorded here.
    pub(crate) fn merge(&mut self, other: Self) {
        for (path, stamp) in other.0 {
            self.0.entry(path).or_insert(stamp);
        }
    }
}

/// Lists the names in a folder, sorted. A missing folder has none.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).at("list", folder)? {
        names.push(entry.at("list", folder)?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

/// Returns the `toolchain_drift` problem for a path that changed.
pub(crate) fn drift(path: &Path) -> Problem {
    Problem::new(
        Code::ToolchainDrift,
        format!("{} changed on the worker while it was in use", path.display()),
        "wait until the worker's tools have been updated, then run `toki retry`",
    )
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
