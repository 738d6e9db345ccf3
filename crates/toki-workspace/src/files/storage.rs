//! The format of Toki's own files in a workspace: a version, a checksum and the value.
//!
//! They describe a cache, so one that is damaged, cut short or of another version reads as absent,
//! and the workspace starts empty.

use std::{fs, path::Path};

use serde::{Serialize, de::DeserializeOwned};
use toki_model::{Digest, IoContext, Problem, Result};

use super::disk;

/// The version of all these files, and so of a seed.
pub(crate) const VERSION: &[u8] = b"toki.workspace/v3\n";

/// Reads a value; none if the file is absent, damaged or of another version.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (checksum, body) = bytes.strip_prefix(VERSION)?.split_first_chunk()?;
    (Digest::of(body).as_bytes() == checksum).then(|| postcard::from_bytes(body).ok())?
}

/// Writes a value, replacing the file.
pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let body = postcard::to_stdvec(value).map_err(Problem::internal)?;
    // Replacing a file, by truncating or renaming, would make ext4 flush it.
    disk::remove(path)?;
    fs::write(path, [VERSION, Digest::of(&body).as_bytes(), &body].concat()).at("write", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_or_altered_anywhere_reads_as_absent() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("value");
        save(&path, &"a/b".to_owned()).unwrap();
        assert_eq!(load(&path), Some("a/b".to_owned()));

        let whole = fs::read(&path).unwrap();
        for index in 0..whole.len() {
            let mut altered = whole.clone();
            altered[index] ^= 3;
            for bytes in [&whole[..index], &altered] {
                fs::write(&path, bytes).unwrap();
                assert_eq!(load::<String>(&path), None);
            }
        }
    }
}
