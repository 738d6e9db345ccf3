//! Publishes a workspace's build output as a seed, on a thread that only a sharded run's build
//! waits for.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use toki_model::{Code, Digest, Problem, Result, millis};
use toki_seed::Manifest;
use toki_wire::{AbandonedSeed, NearestSeed, NewSeed, SeedQuery, SeedTerms};
use toki_workspace::{BuildTime, Seed, SeedMaker, Workspace};
use tokio_util::sync::CancellationToken;

use super::{
    Seeds,
    blobs::{SeedStore, query, scope},
};

/// The age at which a seed is replaced by any build that is worth one. It is also the pause after
/// a seed has proved too large.
const REPLACE_AFTER: Duration = Duration::from_secs(10 * 60);

/// How often a wait for a publication checks whether to go on.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// A handle on the thread that may publish one run's seed.
pub(crate) struct Publication {
    cut_short: CancellationToken,
    /// It is disconnected when the thread has ended.
    ended: mpsc::Receiver<Infallible>,
}

impl Publication {
    /// Keeps a build that has not ended yet from being published.
    pub(crate) fn cancel(&self) {
        self.cut_short.cancel();
    }

    /// Waits until the seed is published or given up, or until `is_stopped`.
    pub(crate) fn wait(&self, is_stopped: impl Fn() -> bool) {
        while self.ended.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout)
            && !is_stopped()
        {}
    }
}

/// Starts a thread that waits for the workspace's build to end, and publishes a seed if that is
/// worth its cost. With `is_awaited`, the coordinator's least build time does not apply.
pub(crate) fn publish_after_build(
    seeds: &Arc<Seeds>,
    store: SeedStore,
    workspace: &Workspace,
    is_awaited: bool,
) -> Publication {
    let (cut_short, (running, ended)) = (CancellationToken::new(), mpsc::channel());
    let publication = Publication { cut_short: cut_short.clone(), ended };
    let Some(terms) = seeds.terms() else { return publication };
    let Some(maker) = workspace.seed_maker() else { return publication };
    let tracked = seeds.publications.token();
    let publisher =
        Publisher { seeds: Arc::clone(seeds), store, terms, label: query(maker.label()) };
    // Without a thread there is no seed, which costs only time.
    _ = thread::Builder::new().name("seed".to_owned()).spawn(move || {
        if let Some(built) = maker.wait_for_build()
            && (is_awaited || millis(built.unseeded) >= terms.min_build_ms.max(1))
            && !cut_short.is_cancelled()
        {
            publisher.publish_or_warn(maker, built);
        }
        drop((tracked, running));
    });
    publication
}

/// The publication of one seed.
struct Publisher {
    seeds: Arc<Seeds>,
    store: SeedStore,
    terms: SeedTerms,
    label: SeedQuery,
}

impl Publisher {
    fn publish_or_warn(&self, maker: SeedMaker, built: BuildTime) {
        let (failures, scope) = (&self.seeds.failures, scope(&self.label));
        failures.lock().retain(|_, failed| failed.elapsed() < REPLACE_AFTER);
        if failures.lock().contains_key(&scope) {
            return;
        }
        if let Err(Problem { code, message, hint, .. }) = self.publish(maker, built) {
            let project = self.label.project.as_str();
            tracing::warn!(?project, "no seed was published: {message}; {hint}");
            if code == Code::RequestTooLarge || code == Code::SourceTooLarge {
                failures.lock().insert(scope, Instant::now());
            }
        }
    }

    fn publish(&self, maker: SeedMaker, built: BuildTime) -> Result<()> {
        let SeedStore { client, runtime } = &self.store;
        let nearest = || runtime.block_on(client.nearest_seed(&self.label));
        if !is_worth_publishing(built, nearest()?.as_ref()) {
            return Ok(());
        }
        let seed = maker.make()?;
        let _packing = self.seeds.packing.lock();
        // The publication that held the lock may have made this one needless.
        let nearest = nearest()?;
        if !is_worth_publishing(built, nearest.as_ref()) {
            return Ok(());
        }
        lower_thread_priority();
        let base = (nearest.as_ref())
            .and_then(|seed| runtime.block_on(self.store.manifest(&seed.id, &self.label)).ok());
        let mut blobs = Vec::new();
        let published = self.upload(&seed, base.as_ref(), built, &mut blobs);
        // Until they expired, the blobs would count against the budget and keep out other seeds.
        if published.is_err() && !blobs.is_empty() {
            _ = runtime.block_on(client.abandon_seed(&AbandonedSeed { blobs }));
        }
        published
    }

    /// Packs the seed, uploads what `base` does not have, and publishes it. Adds each blob to `sent`
    /// before its upload, which may be stored even if it fails.
    fn upload(
        &self,
        seed: &Seed,
        base: Option<&Manifest>,
        built: BuildTime,
        sent: &mut Vec<Digest>,
    ) -> Result<()> {
        let SeedStore { client, runtime } = &self.store;
        let mut size = 0;
        let mut upload_blob = |digest, bytes: Vec<u8>| {
            size += bytes.len() as u64;
            if size > self.terms.budget_bytes {
                let message = "it is larger than the coordinator's budget for seeds";
                let hint = "raise `toki coordinator --seeds-budget`";
                return Err(Problem::new(Code::RequestTooLarge, message, hint));
            }
            sent.push(digest);
            runtime.block_on(client.upload_seed_blob(&digest, bytes))
        };
        let manifest = toki_seed::pack(seed.folder(), scope(&self.label), base, &mut upload_blob)?;
        let bytes = manifest.encode()?;
        let id = Digest::of(&bytes);
        upload_blob(id, bytes)?;
        runtime.block_on(client.publish_seed(&NewSeed {
            id,
            label: self.label.clone(),
            packs: manifest.packs().iter().map(|pack| pack.digest).collect(),
            build_ms: millis(built.total),
        }))
    }
}

/// Returns whether output that took this long to compile should be published beside the fleet's
/// nearest seed. A recent seed stays, so that a series of edits does not publish one for each.
fn is_worth_publishing(built: BuildTime, nearest: Option<&NearestSeed>) -> bool {
    nearest.filter(|seed| seed.same_command).is_none_or(|seed| {
        // Of two builds of one source, the longer has more of its units.
        let worth = if seed.same_source { built.total } else { built.unseeded };
        seed.age_ms >= millis(REPLACE_AFTER) || millis(worth) > seed.build_ms
    })
}

/// Lets commands have the processor first. Only on Linux does a thread have its own niceness.
fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}

#[test]
fn a_recent_seed_is_replaced_only_after_as_much_building_as_it_took() {
    let id = Digest::of(b"seed");
    let recent =
        NearestSeed { id, same_command: true, same_source: false, build_ms: 60_000, age_ms: 1000 };
    let built = |seconds| {
        let unseeded = Duration::from_secs(seconds);
        BuildTime { total: unseeded + Duration::from_secs(50), unseeded }
    };
    let is_worth = |seconds, seed| is_worth_publishing(built(seconds), Some(&seed));
    assert!(is_worth_publishing(built(6), None));
    assert!(!is_worth(20, recent.clone()));
    assert!(is_worth(61, recent.clone()));
    assert!(!is_worth(6, NearestSeed { same_source: true, ..recent.clone() }));
    assert!(is_worth(20, NearestSeed { same_source: true, ..recent.clone() }));
    assert!(is_worth(6, NearestSeed { same_command: false, ..recent.clone() }));
    assert!(is_worth(6, NearestSeed { age_ms: millis(REPLACE_AFTER), ..recent }));
}
