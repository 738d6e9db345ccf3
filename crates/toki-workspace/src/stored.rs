//! The form of Toki's own files in a workspace: a version, a checksum and the value.
//!
//! They are never synced. They describe a cache, so one that is damaged, cut short or of another
//! version reads as absent, and the workspace starts empty.

use std::{
    borrow::Borrow,
    ffi::OsString,
    fs,
    ops::Deref,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use toki_model::{Digest, IoContext, Problem, Result};

use crate::disk;

const VERSION: &[u8] = b"toki.workspace/v1\n";

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (checksum, body) = bytes.strip_prefix(VERSION)?.split_first_chunk()?;
    (Digest::of(body).as_bytes() == checksum).then(|| postcard::from_bytes(body).ok())?
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let body = postcard::to_stdvec(value).map_err(Problem::internal)?;
    // Replacing a file, by truncating or renaming, would make ext4 flush it.
    disk::remove(path)?;
    fs::write(path, [VERSION, Digest::of(&body).as_bytes(), &body].concat()).at("write", path)
}

/// A path below a workspace's base that can be stored even if it is not Unicode.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place(PathBuf);

impl<P: Into<PathBuf>> From<P> for Place {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

impl Deref for Place {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for Place {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_os_str().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        OsString::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_or_altered_anywhere_reads_as_absent() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("value");
        save(&path, &Place::from("a/b")).unwrap();
        assert_eq!(load(&path), Some(Place::from("a/b")));

        let whole = fs::read(&path).unwrap();
        for index in 0..whole.len() {
            let mut altered = whole.clone();
            altered[index] ^= 3;
            for bytes in [&whole[..index], &altered] {
                fs::write(&path, bytes).unwrap();
                assert_eq!(load::<Place>(&path), None);
            }
        }
    }
}
