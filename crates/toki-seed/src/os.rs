//! The file attributes that differ between systems.

pub(crate) use self::system::*;

#[cfg(unix)]
mod system {
    use std::{
        fs::{self, Metadata, Permissions},
        io,
        os::unix::fs::{MetadataExt, PermissionsExt},
        path::Path,
        time::SystemTime,
    };

    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

    /// The permission bits that a seed keeps. They leave out set-user-id and its like.
    const PERMISSIONS: u32 = 0o777;

    pub(crate) fn mode(metadata: &Metadata) -> u32 {
        metadata.mode() & PERMISSIONS
    }

    pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode & PERMISSIONS))
    }

    /// Returns what all the names of one file have in common.
    pub(crate) fn file_id(metadata: &Metadata) -> Option<(u64, u64)> {
        Some((metadata.dev(), metadata.ino()))
    }

    pub(crate) fn symlink(target: &str, path: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, path)
    }

    /// Sets the modification time of a file, of a folder, or of a symbolic link itself.
    pub(crate) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).map_err(io::Error::other)?;
        let time = Timespec::try_from(since_epoch).map_err(io::Error::other)?;
        let times = Timestamps { last_access: time, last_modification: time };
        Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

#[cfg(windows)]
mod system {
    use std::{
        fs::{File, Metadata},
        io,
        os::windows::fs::OpenOptionsExt,
        path::Path,
        time::SystemTime,
    };

    const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;

    pub(crate) fn mode(_: &Metadata) -> u32 {
        0
    }

    pub(crate) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn file_id(_: &Metadata) -> Option<(u64, u64)> {
        None
    }

    pub(crate) fn symlink(target: &str, path: &Path) -> io::Result<()> {
        match path.with_file_name("").join(target).is_dir() {
            true => std::os::windows::fs::symlink_dir(target, path),
            false => std::os::windows::fs::symlink_file(target, path),
        }
    }

    /// Sets the modification time of a file, of a folder, or of a symbolic link itself.
    pub(crate) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
        File::options()
            .access_mode(FILE_WRITE_ATTRIBUTES)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
            .open(path)?
            .set_modified(time)
    }
}
