//! A machine's cache of the digests of large files, which every hook uses at once, with no lock.
//!
//! It is one file of fixed slots, so it never grows. A slot holds a digest, and a check that covers
//! both that digest and the file's identity and times. So a slot that is empty, torn or another
//! file's fails its check.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use toki_model::{Digest, Digester};

const SLOTS: u64 = 1 << 16;
const SLOT_BYTES: u64 = 64;
/// A smaller file is read as quickly as its slot.
const LEAST_BYTES: u64 = 16 << 10;
/// A file that changed more recently could change again with no effect on its times.
const LEAST_AGE: Duration = Duration::from_secs(1);

/// The cache. If its file cannot be opened, it holds nothing.
pub(super) struct DigestCache(Option<File>);

impl DigestCache {
    pub(super) fn open(path: &Path) -> Self {
        _ = path.parent().map(fs::create_dir_all);
        Self(File::options().read(true).write(true).create(true).truncate(false).open(path).ok())
    }

    /// Returns the digest of the contents of the file that has this metadata.
    pub(super) fn contents(&self, path: &Path, metadata: &Metadata) -> io::Result<Digest> {
        let read = || Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().into());
        let key = identity(metadata).filter(|_| metadata.len() >= LEAST_BYTES);
        let (Some(mut cache), Some((key, changed))) = (self.0.as_ref(), key) else { return read() };
        let check = |digest: Digest| {
            Digester::new("toki.digest-cache/v1")
                .field(key.as_bytes())
                .field(digest.as_bytes())
                .finish()
        };
        let number = u64::from_le_bytes(*key.as_bytes().first_chunk().expect("a digest is longer"));
        let slot = SeekFrom::Start(number % SLOTS * SLOT_BYTES);

        let mut found = [[0; 32]; 2];
        _ = cache.seek(slot).and_then(|_| cache.read_exact(found.as_flattened_mut()));
        let [digest, stored_check] = found.map(|bytes| Digest::from(blake3::Hash::from(bytes)));
        if stored_check == check(digest) {
            return Ok(digest);
        }
        let is_settled = changed.elapsed().is_ok_and(|age| age >= LEAST_AGE);
        let digest = read()?;
        if is_settled {
            let entry = [*digest.as_bytes(), *check(digest).as_bytes()];
            _ = cache.seek(slot).and_then(|_| cache.write_all(entry.as_flattened()));
        }
        Ok(digest)
    }
}

/// Returns a digest that any write to the file changes, and the time of the last such change.
#[cfg(unix)]
fn identity(metadata: &Metadata) -> Option<(Digest, SystemTime)> {
    use std::os::unix::fs::MetadataExt;

    let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    let fields =
        (metadata.dev(), metadata.ino(), metadata.len(), metadata.modified().ok()?, changed);
    Some((Digest::of(format!("{fields:?}").as_bytes()), SystemTime::UNIX_EPOCH + changed))
}

/// Returns none, since Windows keeps no time that a program cannot set.
#[cfg(windows)]
fn identity(_: &Metadata) -> Option<(Digest, SystemTime)> {
    None
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_slot_serves_only_the_file_and_the_digest_that_it_was_written_for() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("cache");
        // Any large file that has not changed lately will do.
        let old = which::which("sh").unwrap().canonicalize().unwrap();
        let (metadata, expected) = (old.metadata().unwrap(), Digest::of(&fs::read(&old).unwrap()));
        let contents = |path: &Path| DigestCache::open(&file).contents(path, &metadata).ok();

        assert_eq!(contents(&old), Some(expected));
        assert_eq!(contents("absent".as_ref()), Some(expected), "it is not read again");
        let mut bytes = fs::read(&file).unwrap();
        let slot = bytes.len() - SLOT_BYTES as usize;
        bytes[slot] ^= 1;
        fs::write(&file, bytes).unwrap();
        assert_eq!(contents("absent".as_ref()), None);
    }
}
