//! Files on Windows.

use std::{
    fs::{self, File, Metadata},
    io,
    os::windows::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Whether files can be shared by hard links. No name of a running program can be removed.
pub(crate) const CAN_SHARE_FILES: bool = false;

const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

/// Returns the absolute path. Many tools cannot use a canonical one.
pub(crate) fn physical(path: &Path) -> io::Result<PathBuf> {
    std::path::absolute(path)
}

/// Returns when the file was last written or created.
pub(crate) fn changed(metadata: &Metadata) -> SystemTime {
    metadata.modified().ok().max(metadata.created().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Returns the time of creation, since a folder's listing gives no file id.
pub(crate) fn inode(metadata: &Metadata) -> u64 {
    metadata.creation_time()
}

pub(crate) fn mode(metadata: &Metadata) -> u32 {
    metadata.permissions().readonly().into()
}

pub(crate) fn is_executable(_: &Metadata) -> bool {
    false
}

pub(crate) fn footprint(metadata: &Metadata) -> u64 {
    metadata.len()
}

/// Lets the owner list the folder and remove what it holds.
#[expect(clippy::permissions_set_readonly_false, reason = "it warns of an effect on Unix")]
pub(crate) fn unlock(folder: &Path) -> io::Result<()> {
    let mut permissions = fs::metadata(folder)?.permissions();
    permissions.set_readonly(false);
    fs::set_permissions(folder, permissions)
}

/// Does nothing: Windows has no such permission.
pub(crate) fn set_executable(_: &Path, _: bool) -> io::Result<()> {
    Ok(())
}

/// Copies the program `target` to `name`. A symbolic link would need a privilege, and a hard link
/// could not be removed while the worker runs.
pub(crate) fn link_program(target: &Path, name: &Path) -> io::Result<()> {
    fs::copy(target, name).map(drop)
}

/// Sets the modification time of a file, a folder or a link itself.
pub(crate) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    let file = File::options().access_mode(FILE_WRITE_ATTRIBUTES).custom_flags(flags).open(path);
    file?.set_modified(time)
}

/// Fails, since a symbolic link needs a privilege.
pub(crate) fn copy_link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Flushes a file to the disk. NTFS journals a folder's entries by itself.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    if path.is_dir() { Ok(()) } else { File::options().write(true).open(path)?.sync_all() }
}

/// Returns false, since clones share no files here.
pub(crate) fn has_other_names(_: &Metadata) -> bool {
    false
}
