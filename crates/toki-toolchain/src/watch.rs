//! Remembers what `stat` said of every path that a measurement depended on, absent ones included.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use toki_model::{Code, Digest, Digester, IoContext, Problem, Result};

use crate::variables::executable;

/// More links than this in a row are a loop.
const MAX_LINKS: usize = 40;

/// Differs after any write, and on Unix after a rename too, whatever is done to the file's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    inode: u64,
    modified: Duration,
    changed: Duration,
}

impl Stamp {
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

    /// How much longer a write could still get the same time from the file system's coarse clock.
    fn unsettled(&self) -> Duration {
        let latest = if cfg!(unix) { self.changed } else { self.modified.max(self.changed) };
        let tick = Duration::from_millis(if latest.subsec_nanos() == 0 { 2000 } else { 20 });
        let age = since_epoch(SystemTime::now()).checked_sub(latest);
        age.map_or(Duration::ZERO, |age| tick.saturating_sub(age))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Watch(BTreeMap<PathBuf, Option<Stamp>>);

impl Watch {
    /// Watches `path` and each link that it leads through. Gives what is at the end.
    pub(crate) fn follow(&mut self, path: &Path) -> Option<Metadata> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let metadata = fs::symlink_metadata(&path).ok();
            self.0.entry(path.clone()).or_insert(metadata.as_ref().map(Stamp::of));
            if !metadata.as_ref()?.is_symlink() {
                return metadata;
            }
            path = path.parent()?.join(fs::read_link(&path).ok()?);
        }
        None
    }

    /// Finds a program as a command would. A new file earlier on the path is then a change too.
    pub(crate) fn find(&mut self, name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
        let candidates = match Path::new(name) {
            path if path.is_absolute() => vec![path.to_owned()],
            path if path.components().count() > 1 => Vec::new(),
            _ => folders.iter().map(|folder| executable(folder, name)).collect(),
        };
        candidates.into_iter().find(|path| self.follow(path).is_some_and(|it| is_program(&it)))
    }

    /// The path that changed, if any did: a file in preference to the folder that holds it.
    pub(crate) fn changed(&self) -> Option<&Path> {
        let now = |path| fs::symlink_metadata(path).ok().as_ref().map(Stamp::of);
        self.0.iter().rfind(|&(path, stamp)| now(path) != *stamp).map(|(path, _)| path.as_path())
    }

    /// Waits until any later write must show. Only a file written a moment ago makes it wait.
    pub(crate) fn settle(&self) {
        thread::sleep(self.0.values().flatten().map(Stamp::unsettled).max().unwrap_or_default());
    }

    /// Stands for the state of everything watched.
    pub(crate) fn digest(&self) -> Digest {
        let mut digester = Digester::new("toki.watch/v1");
        for (path, stamp) in self.0.iter().filter_map(|(path, stamp)| Some((path, (*stamp)?))) {
            digester.field(path.as_os_str().as_encoded_bytes()).field(stamp.digest().as_bytes());
        }
        digester.finish()
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        for (path, stamp) in other.0 {
            self.0.entry(path).or_insert(stamp);
        }
    }
}

/// The names in a folder, in order. One that is not there has none.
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

pub(crate) fn drift(path: &Path) -> Problem {
    Problem::new(
        Code::ToolchainDrift,
        format!("{} changed on the worker while it was in use", path.display()),
        "let the update of the worker's tools finish, then `toki retry`",
    )
}

fn is_program(metadata: &Metadata) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(metadata) & 0o111 == 0 {
        return false;
    }
    metadata.is_file()
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
