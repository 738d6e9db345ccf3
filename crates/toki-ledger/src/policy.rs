//! The settings that the operator chooses for a ledger.

use std::time::Duration;

use toki_model::Platform;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The time-outs, limits and retention settings that the operator chooses.
#[derive(Clone, Debug)]
pub struct Policy {
    /// How long a lease or a worker's session lasts without renewal.
    pub lease: Duration,
    /// How long an attached client may be absent before its request is cancelled.
    pub client_timeout: Duration,
    /// How long a follower waits for the worker of a lost attempt to reconnect and confirm it.
    pub follower_timeout: Duration,
    /// The most requests that may be queued in all.
    pub max_queued: u64,
    /// The most requests that one subject may have queued.
    pub max_queued_per_subject: u64,
    /// The platform for requests that name neither a platform nor a worker.
    pub default_platform: Option<Platform>,
    /// How long test results are kept.
    pub history_retention: Duration,
    /// How long sources, logs, artefacts and requests are kept.
    pub retention: Retention,
    /// The folder that receives a backup before each migration. `None` migrates without one.
    pub backups: Option<std::path::PathBuf>,
}

impl Policy {
    /// Returns the default policy with this lease length.
    pub fn with_lease(lease: Duration) -> Self {
        Self {
            lease,
            client_timeout: Duration::from_secs(60),
            follower_timeout: (lease * 2).max(Duration::from_secs(10)),
            max_queued: 100_000,
            max_queued_per_subject: 10_000,
            default_platform: None,
            history_retention: Duration::from_secs(90 * 24 * 60 * 60),
            retention: Retention::default(),
            backups: None,
        }
    }

    /// Returns how often an attached client must send a heartbeat.
    pub fn heartbeat_interval(&self) -> Duration {
        self.client_timeout / 12
    }

    /// Returns how long after a client's last heartbeat its request is cancelled.
    pub(crate) fn heartbeat_timeout(&self) -> Duration {
        self.heartbeat_interval() + self.client_timeout
    }

    /// Returns how long workers have to reconnect after their own absence or a coordinator's.
    pub(crate) fn grace(&self) -> Duration {
        self.lease.max(Duration::from_secs(10))
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::with_lease(Duration::from_secs(30))
    }
}

/// An age limit and a size limit for one kind of stored data. The oldest items expire first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// The age at which an item expires.
    pub age: Duration,
    /// The total size to keep, in bytes.
    pub bytes: u64,
}

/// The budgets of garbage collection, and how often it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retention {
    /// The budget for packs of source code.
    pub sources: Budget,
    /// The budget for attempts' logs.
    pub logs: Budget,
    /// The budget for artefacts and changed files.
    pub artifacts: Budget,
    /// The budget for requests, with their attempts and payloads.
    pub requests: Budget,
    /// The budget for seeds. With no bytes, workers neither publish nor download any.
    pub seeds: Budget,
    /// The shortest build that is worth a seed.
    pub seed_after: Duration,
    /// How often one of the coordinators runs a collection automatically.
    pub interval: Duration,
}

impl Default for Retention {
    /// Keeps everything.
    fn default() -> Self {
        let all = Budget { age: Duration::MAX, bytes: u64::MAX };
        Self {
            sources: all,
            logs: all,
            artifacts: all,
            requests: all,
            seeds: all,
            seed_after: Duration::ZERO,
            interval: DAY,
        }
    }
}
