use std::thread;

use tempfile::TempDir;

use super::{upkeep::IN_USE_FOR, *};

struct Store {
    folder: TempDir,
}

impl Store {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    /// A handle that shares nothing with the others but the disk, like another process's.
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
    let store = Store::new();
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
    let store = Store::new();
    let (good, bad) = (store.put(b"good"), store.put(b"bad"));
    store.flip_a_byte(&bad);
    assert_eq!(store.cas().drained(), None);
    assert_eq!(store.checkout(&bad), Err(Code::CasCorrupt));
    assert!(store.cas().drained().unwrap().message.contains(&bad.to_string()));

    let released = store.cas().release().unwrap();
    assert_eq!(released, Report { blobs: 2, bytes: 7, corrupt: vec![bad], drained: false });
    assert_eq!(store.cas().drained(), None);
    assert_eq!(store.checkout(&bad), Err(Code::NotFound));
    assert_eq!(store.checkout(&good), Ok(b"good".to_vec()));
}

#[test]
fn verifying_drains_and_neither_healing_nor_damage_to_the_marker_lifts_it() {
    let store = Store::new();
    let digest = store.put(b"blob");
    assert!(!store.cas().verify().unwrap().drained);
    store.flip_a_byte(&digest);
    assert_eq!(store.cas().verify().unwrap().corrupt, [digest]);
    store.put(b"blob");
    fs::write(store.cas().marker(), [0xff]).unwrap();
    let report = store.cas().verify().unwrap();
    assert!(report.drained && report.corrupt.is_empty());
}

#[test]
fn upkeep_beside_a_busy_worker_loses_nothing_and_raises_no_alarm() {
    let store = Store::new();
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
    let store = Store::new();
    let digests = [4, 3, 2].map(|age| {
        let digest = store.put(&[age; 5000]);
        let blob = File::options().write(true).open(store.cas().blobs.path(&digest)).unwrap();
        blob.set_modified(SystemTime::now() - IN_USE_FOR * age.into()).unwrap();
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
fn a_manifest_reads_back_unless_it_is_newer_or_damaged() {
    let store = Store::new();
    let (cas, key) = (store.cas(), Digest::of(b"key"));
    assert_eq!(cas.manifest(&key), Ok(None));
    let output = Output { name: "app".into(), digest: store.put(b"x"), size: 1, executable: true };
    let manifest = Manifest { outputs: vec![output] };
    cas.record(&key, &manifest).unwrap();
    assert_eq!(cas.manifest(&key), Ok(Some(manifest)));
    for (text, code) in [(r#"{"version":2,"x":1}"#, Code::StateTooNew), ("{", Code::StateCorrupt)] {
        fs::write(cas.manifests().join(key.to_string()), text).unwrap();
        assert_eq!(cas.manifest(&key).unwrap_err().code, code);
    }
}
