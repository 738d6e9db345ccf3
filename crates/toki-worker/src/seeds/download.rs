//! Downloads the nearest seed into a folder, unless compiling would be quicker.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use toki_model::{Code, Digest, IoContext, Problem, Result, millis};
use toki_seed::{Manifest, Unpacker};
use toki_wire::NearestSeed;
use toki_workspace::{SeedLabel, SeedSource};
use tokio::time::sleep;

use super::blobs::{SeedStore, query};

/// How many packs are downloaded and unpacked at once. Each is held in memory.
const PARALLEL_PACKS: usize = 4;
/// The time that a download is always allowed, however short the build.
const MIN_ALLOWANCE: Duration = Duration::from_secs(10);
/// How long a download runs before its speed is judged.
const SAMPLE: Duration = Duration::from_secs(2);
/// How often a download that waits for the network checks whether to go on.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// The [`SeedSource`] of one attempt.
pub(crate) struct Downloader {
    pub(crate) store: SeedStore,
    /// The most bytes that a seed may unpack to.
    pub(crate) max_bytes: u64,
    /// Returns whether the attempt has been told to stop.
    pub(crate) is_stopped: Box<dyn Fn() -> bool + Sync>,
}

impl SeedSource for Downloader {
    fn download(&self, wanted: &SeedLabel, folder: &Path) -> Option<Digest> {
        self.try_download(wanted, folder).unwrap_or_else(|problem| {
            let project = wanted.project.as_str();
            tracing::warn!(?project, "the seed is not used: {}", problem.message);
            None
        })
    }
}

impl Downloader {
    fn try_download(&self, wanted: &SeedLabel, folder: &Path) -> Result<Option<Digest>> {
        let (query, started) = (query(wanted), Instant::now());
        let nearest = self.store.client.nearest_seed(&query);
        let Some(seed) = self.wait(started + MIN_ALLOWANCE, nearest)? else { return Ok(None) };
        let allowance = allowance(&seed);
        let manifest = self.wait(started + allowance, self.store.manifest(&seed.id, &query))?;
        if manifest.size() > self.max_bytes {
            return Err(not_used("it is larger than the worker's --disk-budget"));
        }
        fs::create_dir_all(folder).at("create", folder)?;
        self.unpack(&manifest, folder, allowance)?;
        let (bytes, ms) = (manifest.stored_size(), millis(started.elapsed()));
        tracing::info!(seed = %seed.id, bytes, ms, "downloaded a seed");
        Ok(Some(seed.id))
    }

    /// Downloads and writes every pack, several at once. The first failure stops the rest.
    fn unpack(&self, manifest: &Manifest, folder: &Path, allowance: Duration) -> Result<()> {
        let (unpacker, packs) = (Unpacker::start(manifest, folder)?, manifest.packs());
        let (started, next, done) = (Instant::now(), AtomicUsize::new(0), Mutex::new(0));
        // A download that has kept its pace may overrun, because starting again costs more.
        let deadline = started + allowance * 2;
        let unpack_packs = || {
            let mut bytes = Vec::new();
            loop {
                let index = next.fetch_add(1, Relaxed);
                let Some(pack) = packs.get(index) else { return Ok(()) };
                if is_too_slow(started.elapsed(), *done.lock(), manifest.stored_size(), allowance) {
                    return Err(too_slow());
                }
                let read = self.store.read(&pack.digest, pack.size as usize, &mut bytes);
                let written =
                    self.wait(deadline, read).and_then(|()| unpacker.write_pack(index, &bytes));
                self.store
                    .runtime
                    .block_on(self.store.discard_if_damaged(&pack.digest, written))?;
                *done.lock() += u64::from(pack.size);
            }
        };
        thread::scope(|scope| {
            let work = || unpack_packs().inspect_err(|_| next.store(packs.len(), Relaxed));
            let threads = [(); PARALLEL_PACKS].map(|()| scope.spawn(work));
            let panicked = |_| Err(Problem::internal("the worker panicked"));
            threads.map(|thread| thread.join().unwrap_or_else(panicked))
        })
        .into_iter()
        .collect::<Result<()>>()?;
        unpacker.finish()
    }

    /// Waits for a call, until the deadline passes or the attempt is stopped.
    fn wait<T>(&self, deadline: Instant, call: impl Future<Output = Result<T>>) -> Result<T> {
        let interrupted = async {
            while !(self.is_stopped)() {
                if Instant::now() > deadline {
                    return too_slow();
                }
                sleep(CHECK_INTERVAL).await;
            }
            not_used("the run was stopped")
        };
        self.store.runtime.block_on(async {
            tokio::select! {
                result = call => result,
                problem = interrupted => Err(problem),
            }
        })
    }
}

/// Returns how long a download may take, which is the compile time that it should save. The output
/// of another kind of build saves little more than the build scripts and macros.
fn allowance(seed: &NearestSeed) -> Duration {
    let saved_ms = if seed.same_command { seed.build_ms } else { seed.build_ms / 4 };
    Duration::from_millis(saved_ms).max(MIN_ALLOWANCE)
}

/// Returns whether the rest of `total` bytes would take longer than `allowance`, at the speed so far.
fn is_too_slow(elapsed: Duration, done: u64, total: u64, allowance: Duration) -> bool {
    // Other packs are partly downloaded, which `done` does not count.
    let is_measured =
        elapsed > SAMPLE && done > PARALLEL_PACKS as u64 * toki_seed::PACK_BYTES as u64 / 2;
    is_measured && elapsed.mul_f64((total - done) as f64 / done as f64) > allowance
}

fn too_slow() -> Problem {
    not_used("downloading it would take longer than compiling")
}

fn not_used(why: &str) -> Problem {
    Problem::new(Code::Io, why, "the worker compiles instead")
}

#[test]
fn a_download_is_given_up_only_if_the_rest_would_take_longer_than_the_build() {
    let (seconds, megabytes) = (Duration::from_secs, |count: u64| count << 20);
    let judge = |elapsed, done| {
        is_too_slow(seconds(elapsed), megabytes(done), megabytes(1000), seconds(60))
    };
    assert!(judge(10, 100));
    assert!(!judge(5, 100));
    assert!(!judge(100, 900), "the time that is spent does not count");
    assert!(!judge(10, 0), "nothing is known of the speed");
}
