//! Digests what a process can learn about a path. Times and owners are left out, so that copies of a
//! file in two workspaces have one state.

use std::{
    fs::{self, Metadata},
    io,
    path::Path,
};

use toki_model::{Digest, Digester, PathAccess};

use super::digest_cache::DigestCache;

/// A reader of paths' states.
pub(super) struct States(DigestCache);

impl States {
    pub(super) fn new(digest_cache: &Path) -> Self {
        Self(DigestCache::open(digest_cache))
    }

    /// Returns the state of a path, without following it if it is a link. An error is a state too.
    pub(super) fn at(&self, path: &Path, access: PathAccess) -> Digest {
        let mut digester = Digester::new("toki.path-state/v1");
        if let Err(error) = self.describe(path, access, &mut digester) {
            digester.field(error.kind().to_string());
        }
        digester.finish()
    }

    fn describe(&self, path: &Path, access: PathAccess, digester: &mut Digester) -> io::Result<()> {
        let metadata = fs::symlink_metadata(path)?;
        if metadata.is_symlink() {
            digester.field("link").field(fs::read_link(path)?.as_os_str().as_encoded_bytes());
        } else if metadata.is_file() {
            digester.field("file").field(permissions(&metadata).to_le_bytes());
            if access >= PathAccess::Read {
                digester.field(self.0.contents(path, &metadata)?.as_bytes());
            }
        } else if metadata.is_dir() {
            digester.field("folder").field(permissions(&metadata).to_le_bytes());
            if access == PathAccess::List {
                for (name, kind) in entries(path)? {
                    digester.field(name).field(kind);
                }
            }
        } else {
            digester.field("special");
        }
        Ok(())
    }
}

/// Returns the names in a folder, sorted, each with whether it is a folder and whether it is a link.
fn entries(folder: &Path) -> io::Result<Vec<(Vec<u8>, [u8; 2])>> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let (name, kind) = entry.and_then(|it| Ok((it.file_name(), it.file_type()?)))?;
        Ok((name.into_encoded_bytes(), [kind.is_dir().into(), kind.is_symlink().into()]))
    };
    let mut entries = fs::read_dir(folder)?.map(describe).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries)
}

#[cfg(unix)]
fn permissions(metadata: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata)
}

#[cfg(windows)]
fn permissions(metadata: &Metadata) -> u32 {
    metadata.permissions().readonly().into()
}
