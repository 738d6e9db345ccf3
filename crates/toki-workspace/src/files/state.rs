//! Tells whether the thing at a path has changed.

use std::{
    fs::{self, File, Metadata},
    io::{BufRead, BufReader},
    path::Path,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, Digester};

use super::{clock::modified, os};

/// The metadata of a file that differs once the file is written or replaced, or its mode changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    inode: u64,
    mode: u32,
    pub(crate) modified: SystemTime,
    changed: SystemTime,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: os::inode(metadata),
            mode: os::mode(metadata),
            modified: modified(metadata).max(SystemTime::UNIX_EPOCH),
            changed: os::changed(metadata),
        }
    }
}

/// What is at a path. A link counts as a file, and is not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FileState {
    Absent,
    Folder,
    File(Stamp),
}

impl FileState {
    pub(crate) fn at(path: &Path) -> Self {
        match fs::symlink_metadata(path) {
            Err(_) => Self::Absent,
            Ok(metadata) if metadata.is_dir() => Self::Folder,
            Ok(metadata) => Self::File(Stamp::of(&metadata)),
        }
    }
}

/// Returns a digest of a file's bytes and whether it is executable, of a link's target, or of the
/// names in a folder. It is none for anything else, and for what cannot be read.
pub(crate) fn content_digest(path: &Path) -> Option<Digest> {
    let metadata = fs::symlink_metadata(path).ok()?;
    let mut digester = Digester::new("toki.workspace.contents/v1");
    if metadata.is_symlink() {
        digester.field("link").field(fs::read_link(path).ok()?.as_os_str().as_encoded_bytes());
    } else if metadata.is_dir() {
        let names = fs::read_dir(path).ok()?.map(|entry| entry.ok().map(|it| it.file_name()));
        let mut names = names.collect::<Option<Vec<_>>>()?;
        names.sort();
        digester.field("folder").field(names.join("/".as_ref()).as_encoded_bytes());
    } else if metadata.is_file() {
        digester.field(if os::is_executable(&metadata) { "executable" } else { "file" });
        let mut reader = BufReader::with_capacity(64 << 10, File::open(path).ok()?);
        while let chunk @ [_, ..] = reader.fill_buf().ok()? {
            let length = chunk.len();
            digester.field(chunk);
            reader.consume(length);
        }
    } else {
        return None;
    }
    Some(digester.finish())
}
