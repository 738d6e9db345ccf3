//! A deterministic simulation that drives the production ledger, hub and worker state machine
//! through seeded faults, on virtual time.
//!
//! This crate is internal to Toki: its API may change in any release.
//!
//! A seed chooses a small fleet, a few requests and a period of faults. After that period
//! everything heals, all work must end, and an audit compares the ledger with what really happened.
//! Only sockets, disks, clocks and commands are simulated. A broken invariant is a panic, and its
//! seed replays it.

mod audit;
mod coordinators;
mod coverage;
mod event_queue;
mod faults;
mod leases;
mod simulation;
mod users;
mod workers;

use std::{
    num::NonZero,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use parking_lot::Mutex;
use toki_blob::BlobFolder;
use toki_model::Digest;

pub use self::coverage::{Coverage, Scenario};
use self::simulation::Simulation;

/// Runs one seed, printing each event if `traced`, and returns a digest of everything that
/// happened.
pub fn replay(seed: u64, traced: bool) -> Digest {
    with_blobs(|blobs| Simulation::new(seed, blobs.clone()).run(traced).0)
}

/// Runs these seeds on every core, and returns their coverage. The error is the first seed that
/// breaks an invariant.
pub fn explore(seeds: Range<u64>) -> Result<Coverage, u64> {
    let (seeds, found) = (Mutex::new(seeds), Mutex::new(Ok(Coverage::default())));
    let next = || if found.lock().is_ok() { seeds.lock().next() } else { None };
    let work = |blobs: &BlobFolder| {
        while let Some(seed) = next() {
            let run = AssertUnwindSafe(|| Simulation::new(seed, blobs.clone()).run(false).1);
            match (catch_unwind(run), &mut *found.lock()) {
                (Ok(scenarios), Ok(coverage)) => coverage.add(scenarios),
                (Ok(_), Err(_)) => {}
                (Err(_), Err(first)) => *first = seed.min(*first),
                (Err(_), found) => *found = Err(seed),
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    with_blobs(|blobs| {
        thread::scope(|scope| {
            for _ in 0..cores {
                scope.spawn(|| work(blobs));
            }
        });
    });
    found.into_inner()
}

/// Runs `work` with a temporary blob folder. A hub needs one, though logs this short stay in the
/// ledger.
fn with_blobs<T>(work: impl FnOnce(&BlobFolder) -> T) -> T {
    let folder = tempfile::tempdir().expect("a temporary folder can be made");
    work(&BlobFolder::open(folder.path()).expect("an empty folder can hold blobs"))
}
