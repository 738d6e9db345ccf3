//! The ledger: Toki's only truth, offered as whole operations. It knows neither HTTP nor processes.
//!
//! Each operation is written once, for both databases, in one shape: lock the row, *then* read the
//! clock, call a pure rule of [`toki_model::Lifecycle`], write. Each is safe to repeat, because a
//! commit that timed out may have happened. Locks are taken in one order: dispatch, session,
//! request, share.
//!
//! Operations block. Call them from a thread that may. Those that are called *a glance* read a few
//! rows, and unless the ledger [is shared](Ledger::is_shared) wait for no sync and no long read.

mod admission;
mod attempts;
mod audit;
mod backup;
mod blobs;
mod census;
mod credentials;
mod dispatch;
mod drains;
mod fleet;
mod history;
mod logs;
mod orders;
mod outbox;
mod packs;
mod publication;
mod queue;
mod record;
mod retention;
mod sessions;
mod sql;
mod sweep;
mod views;
mod workspaces;
mod world;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use toki_model::{Platform, RequestId, Result};

use self::sql::{Access, Database, Transaction};
pub use self::{
    admission::Admission,
    attempts::Fenced,
    backup::{About, ArchiveReader, ArchiveWriter, BlobPart, Contents, Restored, Stock},
    blobs::BlobAddress,
    census::{Backlog, LedgerEvent, LedgerStats},
    dispatch::{DISPATCH_BATCH, Dispatch, Roster},
    history::Intake,
    logs::{Segment, SegmentBytes},
    retention::{Budget, Retention},
    sessions::Session,
    sql::Location,
    views::FollowState,
    world::{RealWorld, World},
};

/// The operator's choices.
#[derive(Clone, Debug)]
pub struct Policy {
    pub lease: Duration,
    /// How long an attached client may stay away before its run is cancelled.
    pub client_patience: Duration,
    /// How long a follower waits for a lost attempt's worker to come back and confirm.
    pub follower_patience: Duration,
    pub max_queued: u64,
    pub max_queued_per_subject: u64,
    /// The platform of requests that name neither one nor a worker.
    pub default_platform: Option<Platform>,
    /// How long test results are kept.
    pub history_retention: Duration,
    pub retention: Retention,
    /// The folder that gets a backup before each migration.
    pub backups: Option<std::path::PathBuf>,
}

impl Policy {
    /// The defaults, around a lease of this length.
    pub fn with_lease(lease: Duration) -> Self {
        Self {
            lease,
            client_patience: Duration::from_secs(60),
            follower_patience: (lease * 2).max(Duration::from_secs(10)),
            max_queued: 100_000,
            max_queued_per_subject: 10_000,
            default_platform: None,
            history_retention: Duration::from_secs(90 * 24 * 60 * 60),
            retention: Retention::default(),
            backups: None,
        }
    }

    /// How often an attached client says that it is there.
    pub fn attend_every(&self) -> Duration {
        self.client_patience / 12
    }

    /// How long after a client's last word its run is cancelled.
    fn attendance(&self) -> Duration {
        self.attend_every() + self.client_patience
    }

    /// How long workers get to come back, after a coordinator's absence or their own.
    fn grace(&self) -> Duration {
        self.lease.max(Duration::from_secs(10))
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::with_lease(Duration::from_secs(30))
    }
}

type Listener = Box<dyn Fn(&RequestId) + Send + Sync>;
type Observer = Box<dyn Fn(&LedgerEvent) + Send + Sync>;

pub struct Ledger {
    database: Arc<dyn Database>,
    policy: Policy,
    world: Arc<dyn World>,
    listener: OnceLock<Listener>,
    observer: OnceLock<Observer>,
}

impl Ledger {
    /// Opens the database, creating or migrating it. A newer or damaged one is left untouched.
    pub fn open(location: &Location, policy: Policy, world: Arc<dyn World>) -> Result<Self> {
        Ok(Self {
            database: location.open(policy.backups.as_deref())?,
            policy,
            world,
            listener: OnceLock::new(),
            observer: OnceLock::new(),
        })
    }

    /// Another handle on the same database, as a second or restarted coordinator would have.
    pub fn share(&self) -> Self {
        let Self { database, policy, world, .. } = self;
        Self {
            database: database.clone(),
            policy: policy.clone(),
            world: world.clone(),
            listener: OnceLock::new(),
            observer: OnceLock::new(),
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Whether other processes may write too, so that changes can only be found by looking.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    /// Tells `listener` of each request that this handle may have changed. Only the first counts.
    pub fn on_change(&self, listener: impl Fn(&RequestId) + Send + Sync + 'static) {
        _ = self.listener.set(Box::new(listener));
    }

    fn read<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        work(&mut Transaction::begin(&*self.database, Access::Read, &*self.world)?)
    }

    fn glance<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        work(&mut Transaction::begin(&*self.database, Access::Glance, &*self.world)?)
    }

    /// Commits unless `work` fails.
    fn write<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        let mut tx = Transaction::begin(&*self.database, Access::Write, &*self.world)?;
        let value = work(&mut tx)?;
        let touched = std::mem::take(&mut tx.touched);
        let happened = std::mem::take(&mut tx.happened);
        let committed = tx.commit();
        if let (Some(observer), Ok(())) = (self.observer.get(), &committed) {
            happened.iter().for_each(observer);
        }
        if let Some(listener) = self.listener.get() {
            touched.iter().for_each(listener);
        }
        committed.map(|()| value)
    }
}
