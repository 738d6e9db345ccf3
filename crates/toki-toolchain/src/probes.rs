//! Runs and caches probes, which hash a tool's file or capture what a tool prints about itself.
//!
//! A probe is hermetic: its result depends only on its inputs. So results are reused, across
//! restarts too, and a thread waits for a probe that another is running. Failures are not cached.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{Read, Seek},
    path::{Path, PathBuf},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toki_model::{Digest, Digester, IoContext, Problem, Result};

use crate::{
    environment::Environment,
    watch::{FileStamp, drift},
};

/// The cache file's name, which holds its format's version. The file is a digest, a newline, and
/// the JSON that the digest covers.
const CACHE: &str = "tool-probes-v1";

/// How long a probed program may run.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: u64 = 16 << 10;

/// The cache of probe results, in memory and in a file.
pub(crate) struct ProbeCache {
    cache: PathBuf,
    /// The latest result of each probe, by a digest of its file and arguments.
    results: Mutex<BTreeMap<Digest, ProbeResult>>,
    /// A lock for each probe, held while it runs.
    locks: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    unsaved: AtomicBool,
}

/// The cached result of one probe.
#[derive(Serialize, Deserialize)]
struct ProbeResult {
    /// The path of the file that was hashed or run.
    subject: String,
    /// A digest of everything that the result depends on.
    inputs: Digest,
    text: String,
}

impl ProbeCache {
    /// Loads the cache from the `state` folder. A damaged cache counts as empty.
    pub(crate) fn open(state: &Path) -> Self {
        let cache = state.join(CACHE);
        let results = fs::read_to_string(&cache).ok().and_then(|text| {
            let (digest, json) = text.split_once('\n')?;
            let whole = Digest::of(json.as_bytes()) == digest.parse().ok()?;
            whole.then(|| serde_json::from_str(json).ok())?
        });
        let results = Mutex::new(results.unwrap_or_default());
        Self { cache, results, locks: Mutex::default(), unsaved: AtomicBool::new(false) }
    }

    /// Returns the digest of a file's contents. It fails with drift if, when the file is read, it
    /// does not match `stamp`.
    pub(crate) fn hash(&self, path: &Path, stamp: FileStamp) -> Result<Digest> {
        // Toolchains that are links to one another are hashed once.
        let real = fs::canonicalize(path).at("read", path)?;
        let text = self.cached_or_run(&real, &["hash"], stamp.digest(), || {
            let file = File::open(&real).at("read", path)?;
            let digest = blake3::Hasher::new().update_reader(&file).at("read", path)?.finalize();
            if FileStamp::of(&file.metadata().at("read", path)?) != stamp {
                return Err(drift(path));
            }
            Ok(digest.to_string())
        })?;
        text.parse().map_err(Problem::internal)
    }

    /// Returns what a program prints. `inputs` is a digest of everything that the output depends
    /// on.
    pub(crate) fn output(
        &self,
        program: &Path,
        args: &[&str],
        inputs: Digest,
        environment: Environment,
    ) -> Option<String> {
        let probe = [&["run"], args].concat();
        self.cached_or_run(program, &probe, inputs, || run(program, args, environment).ok_or(()))
            .ok()
    }

    /// Writes new results to the cache file. An error is ignored, since it only costs probing
    /// again.
    pub(crate) fn save(&self) {
        if !self.unsaved.swap(false, Ordering::Relaxed) {
            return;
        }
        let mut results = self.results.lock();
        results.retain(|_, result| Path::new(&result.subject).exists());
        if let Ok(json) = serde_json::to_string(&*results) {
            let text = format!("{}\n{json}", Digest::of(json.as_bytes()));
            _ = toki_blob::replace(&self.cache, text.as_bytes());
        }
    }

    /// Returns the cached result of this probe if its `inputs` are unchanged, and otherwise runs
    /// `work`.
    fn cached_or_run<E>(
        &self,
        subject: &Path,
        probe: &[&str],
        inputs: Digest,
        work: impl FnOnce() -> Result<String, E>,
    ) -> Result<String, E> {
        let mut digester = Digester::new("toki.probe/v1");
        digester.field(subject.as_os_str().as_encoded_bytes());
        let key = probe.iter().fold(&mut digester, Digester::field).finish();
        let lock = Arc::clone(self.locks.lock().entry(key).or_default());
        let _guard = lock.lock();
        if let Some(known) = self.results.lock().get(&key).filter(|known| known.inputs == inputs) {
            return Ok(known.text.clone());
        }
        let text = work()?;
        let subject = subject.to_string_lossy().into_owned();
        self.results.lock().insert(key, ProbeResult { subject, inputs, text: text.clone() });
        self.unsaved.store(true, Ordering::Relaxed);
        Ok(text)
    }
}

/// Runs a program, and returns its stdout, or its stderr if stdout is empty. Returns `None` if it
/// fails or times out.
pub(crate) fn run(program: &Path, args: &[&str], environment: Environment) -> Option<String> {
    // Files, unlike pipes, neither fill up nor stay open in a child that the program leaves behind.
    let outputs = [tempfile::tempfile().ok()?, tempfile::tempfile().ok()?];
    let stream = |index: usize| outputs[index].try_clone().ok().map(Stdio::from);
    let mut command = environment.command(program);
    let mut child = command.args(args).stdout(stream(0)?).stderr(stream(1)?).spawn().ok()?;
    let started = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < TIMEOUT {
        thread::sleep(Duration::from_millis(1));
    }
    _ = child.kill();
    if !child.wait().ok()?.success() {
        return None;
    }
    let texts = outputs.map(|mut file| {
        let mut bytes = Vec::new();
        _ = file.rewind().and_then(|()| file.take(MAX_OUTPUT).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).trim().to_owned()
    });
    Some(texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default())
}
