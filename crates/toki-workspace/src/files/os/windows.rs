//! Files on Windows.

use std::{
    fs::{self, Metadata},
    io,
    os::windows::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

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
