//! The digests of the machine's tools and system files, by which output is matched to a machine.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use toki_model::{Digest, Digester};

use crate::files::{Stamp, content_digest};

/// The files that change with the system's libraries and headers.
const SYSTEM_FILES: [&str; 5] = [
    "/etc/os-release",
    "/etc/ld.so.cache",
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/lib/apk/db/installed",
];

/// The lines of `/proc/cpuinfo` that `target-cpu=native` and its like depend on.
static PROCESSOR: LazyLock<String> = LazyLock::new(|| {
    const FIELDS: [&str; 6] = ["vendor_id", "cpu family", "model", "flags", "Features", "CPU part"];
    let all = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first = all.lines().take_while(|line| !line.is_empty());
    first.filter(|line| FIELDS.iter().any(|field| line.starts_with(field))).collect()
});

/// A cache that reads a file again only when its metadata has changed.
#[derive(Default)]
pub(crate) struct FileDigests(Mutex<HashMap<PathBuf, (Stamp, Digest)>>);

impl FileDigests {
    /// Returns the digest of the file that a path leads to, if it can be read.
    pub(super) fn of(&self, path: &Path) -> Option<Digest> {
        let stamp = Stamp::of(&fs::metadata(path).ok()?);
        let known = self.0.lock().get(path).filter(|(then, _)| *then == stamp).copied();
        if let Some((_, digest)) = known {
            return Some(digest);
        }
        let digest = content_digest(&path.canonicalize().ok()?)?;
        self.0.lock().insert(path.into(), (stamp, digest));
        Some(digest)
    }

    /// Returns the digest of the system's installed packages and of the processor.
    pub(crate) fn system(&self) -> Digest {
        let mut digester = Digester::new("toki.workspace.system/v1");
        for path in SYSTEM_FILES {
            digester.field(self.of(path.as_ref()).map(|it| *it.as_bytes()).unwrap_or_default());
        }
        digester.field(&*PROCESSOR).finish()
    }
}
