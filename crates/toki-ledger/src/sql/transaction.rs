//! The typed transaction that the ledger's operations use.

use std::collections::BTreeSet;

use toki_model::{RequestId, Result, Timestamp};

use super::{
    column::{FromRow, ToValue},
    database::{Access, Database, Dialect},
    errors::damaged,
};
use crate::{LedgerEnvironment, LedgerEvent};

pub(crate) type Parameters<'a> = &'a [&'a dyn ToValue];

/// A transaction with typed parameters and rows. Dropping it rolls it back.
pub(crate) struct Transaction<'a> {
    dialect: Box<dyn Dialect + 'a>,
    environment: &'a dyn LedgerEnvironment,
    /// The requests that it changed, whose followers are woken after the commit.
    pub(crate) changed_requests: Vec<RequestId>,
    /// The groups that it changed, or whose members it changed. They are settled before the commit.
    pub(crate) changed_groups: BTreeSet<RequestId>,
    /// The events to report after the commit.
    pub(crate) events: Vec<LedgerEvent>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(
        database: &'a dyn Database,
        access: Access,
        environment: &'a dyn LedgerEnvironment,
    ) -> Result<Self> {
        Ok(Self {
            dialect: database.begin(access)?,
            environment,
            changed_requests: Vec::new(),
            changed_groups: BTreeSet::new(),
            events: Vec::new(),
        })
    }

    /// Runs a query and returns all of its rows.
    pub(crate) fn all<T: FromRow>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<T>> {
        let parameters: Vec<_> = parameters.iter().map(|parameter| parameter.to_value()).collect();
        self.dialect
            .query(sql, &parameters)?
            .into_iter()
            .map(|mut row| T::from_row(&mut row))
            .collect()
    }

    /// Runs a query and returns its first row, if any.
    pub(crate) fn first<T: FromRow>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, parameters)?.into_iter().next())
    }

    /// Runs a query that must return a row. A missing row means that the ledger is damaged.
    pub(crate) fn one<T: FromRow>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<T> {
        self.first(sql, parameters)?.ok_or_else(|| damaged(format!("`{sql}` returned no row")))
    }

    /// Runs a statement and ignores its rows.
    pub(crate) fn run(&mut self, sql: &'static str, parameters: Parameters<'_>) -> Result<()> {
        self.all::<()>(sql, parameters).map(drop)
    }

    /// Keeps every other coordinator from dispatching until this transaction ends. Take it before
    /// any other lock.
    pub(crate) fn lock_dispatch(&mut self) -> Result<()> {
        self.dialect.lock_dispatch()
    }

    /// Returns the ledger's time. Read it after taking locks, since a writer may have waited long
    /// for them.
    pub(crate) fn now(&mut self) -> Result<Timestamp> {
        self.environment.clock().map_or_else(|| self.dialect.clock(), Ok)
    }

    /// Returns the untyped transaction, for migrations.
    pub(crate) fn dialect(&mut self) -> &mut dyn Dialect {
        &mut *self.dialect
    }

    pub(crate) fn random(&self) -> u128 {
        self.environment.random()
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.dialect.commit()?;
        self.environment.committed()
    }
}
