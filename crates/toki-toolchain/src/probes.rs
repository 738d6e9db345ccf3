//! Toki's hermetic actions: hashing a tool's file, and asking a tool about itself.
//!
//! An answer depends only on the inputs in its key, so it is reused, across restarts too, and a
//! thread that wants one already in flight waits for it. A failure is never kept.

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
    variables::Variables,
    watch::{Stamp, drift},
};

/// The name is the format's version. The file is a digest, a newline, and the JSON that it covers.
const CACHE: &str = "tool-probes-v1";

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_OUTPUT: u64 = 16 << 10;

pub(crate) struct Probes {
    cache: PathBuf,
    /// The latest answer to each question.
    answers: Mutex<BTreeMap<Digest, Answer>>,
    flights: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    unsaved: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    subject: String,
    inputs: Digest,
    text: String,
}

impl Probes {
    /// A damaged cache is an empty one.
    pub(crate) fn open(state: &Path) -> Self {
        let cache = state.join(CACHE);
        let answers = fs::read_to_string(&cache).ok().and_then(|text| {
            let (digest, json) = text.split_once('\n')?;
            let whole = Digest::of(json.as_bytes()) == digest.parse().ok()?;
            whole.then(|| serde_json::from_str(json).ok())?
        });
        let answers = Mutex::new(answers.unwrap_or_default());
        Self { cache, answers, flights: Mutex::default(), unsaved: AtomicBool::new(false) }
    }

    /// The digest of the file that had this stamp.
    pub(crate) fn hash(&self, path: &Path, stamp: Stamp) -> Result<Digest> {
        // Toolchains that are links to one another are hashed once.
        let real = fs::canonicalize(path).at("read", path)?;
        let text = self.answer(&real, &["hash"], stamp.digest(), || {
            let file = File::open(&real).at("read", path)?;
            let digest = blake3::Hasher::new().update_reader(&file).at("read", path)?.finalize();
            if Stamp::of(&file.metadata().at("read", path)?) != stamp {
                return Err(drift(path));
            }
            Ok(digest.to_string())
        })?;
        text.parse().map_err(Problem::internal)
    }

    /// What a program prints, given `inputs` that stand for all that this depends on.
    pub(crate) fn output(
        &self,
        program: &Path,
        args: &[&str],
        inputs: Digest,
        variables: Variables,
    ) -> Option<String> {
        let question = [&["run"], args].concat();
        self.answer(program, &question, inputs, || run(program, args, variables).ok_or(())).ok()
    }

    /// Failing to save costs only the time to probe again.
    pub(crate) fn save(&self) {
        if !self.unsaved.swap(false, Ordering::Relaxed) {
            return;
        }
        let mut answers = self.answers.lock();
        answers.retain(|_, answer| Path::new(&answer.subject).exists());
        if let Ok(json) = serde_json::to_string(&*answers) {
            let text = format!("{}\n{json}", Digest::of(json.as_bytes()));
            _ = toki_blob::replace(&self.cache, text.as_bytes());
        }
    }

    fn answer<E>(
        &self,
        subject: &Path,
        question: &[&str],
        inputs: Digest,
        work: impl FnOnce() -> Result<String, E>,
    ) -> Result<String, E> {
        let mut digester = Digester::new("toki.probe/v1");
        digester.field(subject.as_os_str().as_encoded_bytes());
        let key = question.iter().fold(&mut digester, Digester::field).finish();
        let flight = Arc::clone(self.flights.lock().entry(key).or_default());
        let _flying = flight.lock();
        if let Some(known) = self.answers.lock().get(&key).filter(|known| known.inputs == inputs) {
            return Ok(known.text.clone());
        }
        let text = work()?;
        let subject = subject.to_string_lossy().into_owned();
        self.answers.lock().insert(key, Answer { subject, inputs, text: text.clone() });
        self.unsaved.store(true, Ordering::Relaxed);
        Ok(text)
    }
}

/// What a program that succeeds in time prints: on stdout, or failing that on stderr.
pub(crate) fn run(program: &Path, args: &[&str], variables: Variables) -> Option<String> {
    // Files, unlike pipes, neither fill up nor stay open in a child that the program leaves behind.
    let outputs = [tempfile::tempfile().ok()?, tempfile::tempfile().ok()?];
    let stream = |index: usize| outputs[index].try_clone().ok().map(Stdio::from);
    let mut command = variables.command(program);
    let mut child = command.args(args).stdout(stream(0)?).stderr(stream(1)?).spawn().ok()?;
    let started = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < PATIENCE {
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
