//! Lists, measures and removes files and folders.

use std::{
    fs::{self, DirEntry, Metadata},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use toki_model::{Code, IoContext, Result};
use walkdir::WalkDir;

use super::os;

const MIB: u64 = 1 << 20;

/// Whether the disk has too little room to start a command.
pub(crate) fn is_short(folder: &Path) -> Result<bool> {
    has_less_than(folder, 1024 * MIB, 8)
}

/// Whether a command that failed probably ran out of room. Compilers remove what they could not
/// finish, so the disk is seldom left with none at all, and a linker may give back gigabytes.
pub(crate) fn is_full(folder: &Path, is_suspect: bool) -> bool {
    let (bytes, share) = if is_suspect { (2048 * MIB, 1) } else { (128 * MIB, 10) };
    has_less_than(folder, bytes, share).unwrap_or_else(|problem| problem.code == Code::DiskFull)
}

/// Whether less is free than both `bytes` and one `share`th of the disk.
fn has_less_than(folder: &Path, bytes: u64, share: u64) -> Result<bool> {
    let space = fs4::statvfs(folder).at("measure the disk of", folder)?;
    if space.available_space() < bytes.min(space.total_space() / share) {
        return Ok(true);
    }
    // Only writing reveals a quota, or that no inode is left.
    let probe = folder.join(format!("room-{:x}", fastrand::u64(..)));
    let written = fs::write(&probe, [0; 4096]).at("write", &probe);
    remove(&probe)?;
    match written {
        Err(problem) if problem.code == Code::DiskFull => Ok(true),
        other => other.map(|()| false),
    }
}

/// Returns the bytes that a file or folder takes on the disk.
pub(crate) fn size_of(folder: &Path) -> u64 {
    all_below(folder).map(|metadata| os::footprint(&metadata)).sum()
}

/// Returns the metadata of `path` and of everything readable below it. No link is followed.
pub(crate) fn all_below(path: &Path) -> impl Iterator<Item = Metadata> + use<> {
    let entries = WalkDir::new(path).follow_root_links(false).into_iter();
    entries.filter_map(|entry| entry.ok()?.metadata().ok())
}

/// Lists a folder; nothing if it does not exist.
pub(crate) fn children(folder: &Path) -> Result<Vec<DirEntry>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listing => listing.and_then(Iterator::collect).at("list", folder),
    }
}

pub(crate) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// Removes whatever lies at `path`, folders that a test has locked included.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let removed = fs::symlink_metadata(path).and_then(|metadata| {
        if !metadata.is_dir() {
            // On Windows, a link to a folder is removed as a folder.
            return fs::remove_file(path).or_else(|error| fs::remove_dir(path).map_err(|_| error));
        }
        fs::remove_dir_all(path).or_else(|_| unlock_all(path).and(fs::remove_dir_all(path)))
    });
    match removed {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        other => other.at("remove", path),
    }
}

fn unlock_all(folder: &Path) -> io::Result<()> {
    os::unlock(folder)?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unlock_all(&entry.path())?;
        }
    }
    Ok(())
}

/// A folder to which others are moved, and in which a thread then deletes them.
pub(crate) struct Trash {
    folder: PathBuf,
    /// The latest deleting thread, which waits for the one before it.
    deleting: Mutex<Option<JoinHandle<()>>>,
}

impl Trash {
    /// Opens or creates the folder, and starts to delete what an earlier worker left in it.
    pub(crate) fn open(folder: PathBuf) -> Result<Self> {
        let trash = Self { folder, deleting: Mutex::default() };
        trash.create_folder()?;
        for entry in children(&trash.folder)? {
            trash.delete(entry.path());
        }
        Ok(trash)
    }

    /// Creates the folder and those above it, unless they exist.
    pub(crate) fn create_folder(&self) -> Result<()> {
        fs::create_dir_all(&self.folder).at("create", &self.folder)
    }

    /// Moves a file or folder here, to be deleted in the background.
    pub(crate) fn put(&self, path: &Path) -> Result<()> {
        let discarded = self.folder.join(format!("{:x}", fastrand::u64(..)));
        // On a full disk even a new name may not fit.
        if fs::rename(path, &discarded).is_err() {
            return remove(path);
        }
        self.delete(discarded);
        Ok(())
    }

    /// Returns once all that was put here is gone.
    pub(crate) fn wait(&self) {
        let latest = self.deleting.lock().take();
        if let Some(thread) = latest {
            _ = thread.join();
        }
    }

    fn delete(&self, path: PathBuf) {
        let mut deleting = self.deleting.lock();
        let earlier = deleting.take();
        *deleting = Some(thread::spawn(move || {
            if let Some(thread) = earlier {
                _ = thread.join();
            }
            if let Err(problem) = remove(&path) {
                tracing::warn!("a discarded workspace still takes up room: {problem}");
            }
        }));
    }
}

impl Drop for Trash {
    fn drop(&mut self) {
        self.wait();
    }
}
