//! The messages between Toki's processes: API bodies, events, log frames and the worker protocol.
//! This crate does no I/O.
//!
//! Different releases work together because of two rules. A request with an unknown field or value
//! is refused. In an answer, an unknown field is ignored, and an unknown value is read cautiously.
//!
//! The items that this documentation shows are **stable**: they are those that using `toki-client`
//! takes. The hidden ones are internal to Toki, and may change in any release.

mod api;
mod audit;
mod browse;
mod follow;
mod frame;
mod history;
mod invite;
mod log;
mod marks;
mod pin;
mod protocol;
mod renamed;
mod seeds;
mod session;
mod storage;
mod workspaces;

// Stable. A type that a stable signature or field mentions belongs here too.
pub use self::{
    api::{
        Acknowledgement, Base64, Caller, ErrorDocument, FullWorkerStatus, INLINE_LIMIT,
        InviteOptions, IssuedInvite, IssuedToken, ListQuery, Origin, OutboxEntry, PackOffer,
        RetryOptions, Shutdown, Submission, TokenOptions, WorkerState, WorkerStatus,
    },
    audit::{AuditAction, AuditEntry, AuditQuery, Release},
    follow::{Blocker, Cursor, Event, EventReader, Progress, ProgressDetails},
    history::{
        CaseCounts, FailingTest, FlakyTest, Ingested, ProjectOverview, ReportContext,
        ReportOptions, TestOverview, TestPage, TestQuery, TestResult,
    },
    invite::{Address, Endpoint, Invite, Token},
    log::{LogFrame, LogReader, RunLocation},
    marks::{Dismissal, SubmittedRequest},
    pin::Pin,
    renamed::*,
    storage::{BackupQuery, BlobTotal, Collection, CollectionOptions, StorageUsage},
};

// Internal: every other public item of these modules.
#[doc(hidden)]
pub use self::{
    api::*, browse::*, follow::*, pin::*, protocol::*, seeds::*, session::*, workspaces::*,
};

/// Returns the cryptography provider for all of Toki's TLS.
#[doc(hidden)]
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
pub fn crypto_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Serialises a message.
fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("messages have only string keys")
}

/// Returns a configuration in which property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
