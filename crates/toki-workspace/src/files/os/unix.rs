//! Files on Linux and macOS.

use std::{
    fs::{self, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// Returns the path as a process that starts there would see it.
pub(crate) fn physical(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// Returns when anything about the file last changed. No program can set this time.
pub(crate) fn changed(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32)
}

pub(crate) fn inode(metadata: &Metadata) -> u64 {
    metadata.ino()
}

pub(crate) fn mode(metadata: &Metadata) -> u32 {
    metadata.mode()
}

pub(crate) fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Returns the file's share of the disk. Cargo gives much of its output two or three names.
pub(crate) fn footprint(metadata: &Metadata) -> u64 {
    let names = if metadata.is_dir() { 1 } else { metadata.nlink().max(1) };
    metadata.blocks() * 512 / names
}

/// Lets those who may read a file execute it, or lets nobody.
pub(crate) fn set_executable(path: &Path, is_executable: bool) -> io::Result<()> {
    let mode = fs::metadata(path)?.mode() & 0o666;
    let execute = if is_executable { (mode & 0o444) >> 2 } else { 0 };
    fs::set_permissions(path, Permissions::from_mode(mode | execute))
}

/// Makes `name` another name of the program `target`.
pub(crate) fn link_program(target: &Path, name: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, name)
}

/// Lets the owner list the folder and remove what it holds.
pub(crate) fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}
