//! The [`Ledger`] handle and its transactions. The other modules add its operations.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use toki_model::{RequestId, Result};

use crate::{
    LedgerEnvironment, LedgerEvent, Location, Policy, open,
    sql::{Access, Database, Transaction},
};

/// A callback for each request that a transaction changed.
type Listener = Box<dyn Fn(&RequestId) + Send + Sync>;

/// A callback for each event that a transaction committed.
type Observer = Box<dyn Fn(&LedgerEvent) + Send + Sync>;

/// A handle on the ledger's database. Its methods are the ledger's operations.
pub struct Ledger {
    database: Arc<dyn Database>,
    pub(crate) policy: Policy,
    environment: Arc<dyn LedgerEnvironment>,
    listener: OnceLock<Listener>,
    observer: OnceLock<Observer>,
    /// Held while a receipt is indexed, so that concurrent callers do not each index it. Other
    /// handles may still, which is safe.
    pub(crate) indexing: Mutex<()>,
}

impl Ledger {
    /// Opens the database, and creates or migrates it if needed. A newer or damaged database is
    /// refused and left untouched.
    pub fn open(
        location: &Location,
        policy: Policy,
        environment: Arc<dyn LedgerEnvironment>,
    ) -> Result<Self> {
        Ok(Self {
            database: open::open(location, policy.backups.as_deref())?,
            policy,
            environment,
            listener: OnceLock::new(),
            observer: OnceLock::new(),
            indexing: Mutex::default(),
        })
    }

    /// Returns another handle on the same database, with no listener or observer, as a second or
    /// restarted coordinator would have.
    pub fn new_handle(&self) -> Self {
        let Self { database, policy, environment, .. } = self;
        Self {
            database: database.clone(),
            policy: policy.clone(),
            environment: environment.clone(),
            listener: OnceLock::new(),
            observer: OnceLock::new(),
            indexing: Mutex::default(),
        }
    }

    /// Returns the policy that the ledger was opened with.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Returns whether other processes may write to the database too, so that changes can be found
    /// only by polling. This is true of PostgreSQL.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    /// Calls `listener` with each request that this handle may have changed. Only the first
    /// listener that is registered is kept.
    pub fn on_change(&self, listener: impl Fn(&RequestId) + Send + Sync + 'static) {
        _ = self.listener.set(Box::new(listener));
    }

    /// Calls `observer` with each event that this handle commits. Only the first observer that is
    /// registered is kept.
    pub fn on_event(&self, observer: impl Fn(&LedgerEvent) + Send + Sync + 'static) {
        _ = self.observer.set(Box::new(observer));
    }

    /// Runs `work` on a consistent snapshot.
    pub(crate) fn read<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        work(&mut Transaction::begin(&*self.database, Access::Read, &*self.environment)?)
    }

    /// Runs a read of a few rows, which on SQLite never waits behind a longer read.
    pub(crate) fn point_read<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        work(&mut Transaction::begin(&*self.database, Access::PointRead, &*self.environment)?)
    }

    /// Runs `work` in a write transaction, commits unless it fails, and notifies the observer and
    /// the listener.
    pub(crate) fn write<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut tx = Transaction::begin(&*self.database, Access::Write, &*self.environment)?;
        let value = work(&mut tx)?;
        Self::settle_groups(&mut tx)?;
        let changed_requests = std::mem::take(&mut tx.changed_requests);
        let events = std::mem::take(&mut tx.events);
        let committed = tx.commit();
        if let (Some(observer), Ok(())) = (self.observer.get(), &committed) {
            for event in &events {
                observer(event);
            }
        }
        if let Some(listener) = self.listener.get() {
            for id in &changed_requests {
                listener(id);
            }
        }
        committed.map(|()| value)
    }
}
