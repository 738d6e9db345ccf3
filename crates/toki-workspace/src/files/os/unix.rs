//! Files on Linux and macOS.

use std::{
    fs::{self, File, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};

/// Whether files can be shared by hard links, with no effect on who may remove them.
pub(crate) const CAN_SHARE_FILES: bool = true;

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

/// Sets the modification time of a file, a folder or a link itself.
pub(crate) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: since.try_into().map_err(io::Error::other)?,
    };
    Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes `to` a symbolic link with the same target as `from`.
pub(crate) fn copy_link(from: &Path, to: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(fs::read_link(from)?, to)
}

/// Flushes a file, or a folder's entries, to the disk.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub(crate) fn has_other_names(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.nlink() > 1
}
