//! Tests of the content-addressed store on a real folder.

use std::thread;

use tempfile::TempDir;

use super::{maintenance::MIN_EVICTION_AGE, *};

/// A store in a temporary folder.
struct TestStore {
    folder: TempDir,
}

impl TestStore {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    /// Opens a handle that shares only the disk with the others, as another process's would.
    fn cas(&self) -> Cas {
        Cas::open(&self.path("cas")).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn put(&self, bytes: &[u8]) -> Digest {
        fs::write(self.path("output"), bytes).unwrap();
        let stored = self.cas().put_file(&self.path("output")).unwrap();
        assert_eq!(stored, (Digest::of(bytes), bytes.len() as u64));
        stored.0
    }

    fn checkout(&self, digest: &Digest) -> Result<Vec<u8>, Code> {
        let copy = self.path(&digest.short());
        let result = self.cas().checkout(digest, &copy);
        assert_eq!(copy.exists(), result.is_ok());
        result.map_err(|problem| problem.code)?;
        let bytes = fs::read(&copy).unwrap();
        fs::remove_file(copy).unwrap();
        Ok(bytes)
    }

    fn flip_a_byte(&self, digest: &Digest) {
        let path = self.cas().blobs.path(digest);
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_blob_is_a_copy_that_neither_its_source_nor_a_checkout_can_change() {
    let store = TestStore::new();
    let bytes = vec![7; 600_000];
    let digest = store.put(&bytes);
    store.cas().checkout(&digest, &store.path("copy")).unwrap();
    fs::write(store.path("output"), "changed").unwrap();
    fs::write(store.path("copy"), "changed").unwrap();
    assert_eq!(store.checkout(&digest), Ok(bytes));
    assert_eq!(store.cas().put_file(store.folder.path()).unwrap_err().code, Code::Io);
}

#[test]
fn one_flipped_byte_drains_the_store_until_it_is_released() {
    let store = TestStore::new();
    let (good, bad) = (store.put(b"good"), store.put(b"bad"));
    store.flip_a_byte(&bad);
    assert_eq!(store.cas().drained(), Ok(None));
    assert_eq!(store.checkout(&bad), Err(Code::CasCorrupt));
    assert!(store.cas().drained().unwrap().unwrap().message.contains(&bad.to_string()));

    let released = store.cas().release().unwrap();
    assert_eq!(released, VerifyReport { blobs: 2, bytes: 7, corrupt: vec![bad], drained: false });
    assert_eq!(store.cas().drained(), Ok(None));
    assert_eq!(store.checkout(&bad), Err(Code::NotFound));
    assert_eq!(store.checkout(&good), Ok(b"good".to_vec()));
}

#[test]
fn a_drain_outlasts_a_repaired_blob_and_a_damaged_marker() {
    let store = TestStore::new();
    let digest = store.put(b"blob");
    assert!(!store.cas().verify().unwrap().drained);
    store.flip_a_byte(&digest);
    assert_eq!(store.cas().verify().unwrap().corrupt, [digest]);
    store.put(b"blob");
    fs::write(store.cas().drain_marker(), [0xff]).unwrap();
    let report = store.cas().verify().unwrap();
    assert!(report.drained && report.corrupt.is_empty());
}

#[test]
fn maintenance_beside_a_busy_worker_loses_nothing_and_finds_no_corruption() {
    let store = TestStore::new();
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            for round in 0..30 {
                let bytes = vec![round % 3; 10_000];
                assert_eq!(store.checkout(&store.put(&bytes)), Ok(bytes));
            }
        });
        while !worker.is_finished() {
            assert!(!store.cas().verify().unwrap().drained);
            assert_eq!(store.cas().release().unwrap().corrupt, []);
            assert_eq!(store.cas().prune(0), Ok(0));
        }
    });
}

#[test]
fn pruning_evicts_the_least_recently_used() {
    let store = TestStore::new();
    let digests = [4, 3, 2].map(|age| {
        let digest = store.put(&[age; 5000]);
        let blob = File::options().write(true).open(store.cas().blobs.path(&digest)).unwrap();
        blob.set_modified(SystemTime::now() - MIN_EVICTION_AGE * age.into()).unwrap();
        digest
    });
    store.checkout(&digests[0]).unwrap();
    assert_eq!(store.cas().prune(10_000), Ok(5000));
    assert_eq!(
        digests.map(|digest| store.cas().blobs.path(&digest).is_file()),
        [true, false, true]
    );
}

#[test]
fn a_manifest_is_stored_as_versioned_json_under_its_action_key() {
    let store = TestStore::new();
    let (key, digest) = (Digest::of(b"key"), store.put(b"x"));
    let output = ManifestEntry { name: "app".into(), digest, size: 1, executable: true };
    store.cas().record(&key, &Manifest { outputs: vec![output] }).unwrap();
    let stored = fs::read_to_string(store.path(&format!("cas/manifests/{key}"))).unwrap();
    let output = format!(r#"{{"name":"app","digest":"{digest}","size":1,"executable":true}}"#);
    assert_eq!(stored, format!(r#"{{"version":1,"outputs":[{output}]}}"#));
}
