//! The ledger: Toki's durable record of requests, leases, receipts and test history, on SQLite or
//! PostgreSQL. It knows nothing of HTTP or processes.
//!
//! This crate is internal to Toki: its API may change in any release.
//!
//! Each operation is written once for both databases, and has the same shape: lock the row, *then*
//! read the clock, apply a pure rule of [`toki_model::Lifecycle`], and write. Each is safe to
//! repeat, because a commit that timed out may have succeeded. Locks are taken in one order:
//! dispatch, session, request, fair queue, a project's history, and last the request's group.
//!
//! Operations block, so call them from a thread that may block. Those documented as a *point read*
//! read only a few rows, and unless the ledger [is shared](Ledger::is_shared) never wait for a disk
//! sync or a long read.

mod admission;
mod archive;
mod attempts;
mod audit;
mod authentication;
mod backup;
mod blobs;
mod blockers;
mod credentials;
mod dispatch;
mod drains;
mod environment;
mod events;
mod groups;
mod history;
mod insertion;
mod ledger;
mod lifecycle;
mod logs;
mod lost_workers;
mod open;
mod outbox;
mod packs;
mod placement;
mod policy;
mod polling;
mod publication;
mod quarantine;
mod queue;
mod queue_listing;
mod requests;
mod retention;
mod retries;
mod search;
mod seeds;
mod sessions;
mod settings;
mod sql;
mod stats;
mod suites;
mod sweep;
mod triage;
mod user_actions;
mod views;
mod workspace_calls;
mod workspaces;

pub use self::{
    admission::Admission,
    archive::format::{BackupContents, BackupHeader, BackupReader, BackupWriter, BlobPart},
    attempts::Fenced,
    backup::restore::{ObjectInventory, RestoreReport},
    blobs::BlobAddress,
    dispatch::{DISPATCH_BATCH, Dispatch, SharedWorkerIndex},
    environment::{LedgerEnvironment, SystemEnvironment},
    events::LedgerEvent,
    history::RunImport,
    ledger::Ledger,
    logs::{LogSegment, SegmentBytes},
    policy::{Budget, Policy, Retention},
    polling::PolledRequests,
    sessions::Session,
    sql::{Location, PostgresAddress},
    stats::{Backlog, LedgerStats},
    views::FollowState,
    workspace_calls::{WORKSPACE_CALL_LIMIT, WorkspaceCalls},
};
