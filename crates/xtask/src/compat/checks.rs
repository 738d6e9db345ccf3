//! The list of checks. Each one's code is in a module below this one.

mod credentials;
mod example;
mod home;
mod idempotency;
mod interfaces;
mod journal;
mod ledger;
mod options;
mod partial;
mod receipts;
mod roles;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use super::sandbox::{
    Sandbox,
    Version::{Current, Release},
};

/// One check that the current build (of the working tree) is compatible with a release.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Check {
    /// A home of the release's background process keeps its data, and can run new requests
    Home,
    /// The current build lets the release's background process finish its run, and then replaces it
    RunningHome,
    /// A toolchain that the release provisioned is still provisioned
    Toolchain,
    /// The release's SQLite ledger keeps all its contents, and its queue
    Sqlite,
    /// The release's PostgreSQL ledger keeps all its contents, and its queue
    Postgres,
    /// The release's backup restores, to SQLite and to PostgreSQL
    Backup,
    /// The journal of a killed worker of the release loses nothing and repeats nothing
    Journal,
    /// The release's logins, tokens, invites, worker credentials and revocations hold
    Credentials,
    /// The release's idempotency keys name the same requests
    Idempotency,
    /// Each version verifies the other's receipts, and computes the same digests
    Receipts,
    /// The release's client works with the current coordinator and worker
    Client,
    /// The release's coordinator works with the current client and worker
    Coordinator,
    /// The release's worker works with the current client and coordinator
    Worker,
    /// The release's coordinator and worker refuse the run options that they do not know
    Options,
    /// The release refuses to verify the receipt of a partial run or a shard, and reads the outbox
    Partial,
    /// The release's example of `toki-client` compiles against the current crates, and runs
    Example,
    /// The OpenAPI document has only grown
    Openapi,
    /// The payloads' JSON Schemas have only grown
    Payloads,
    /// Every command and flag of the release still exists
    Commands,
    /// Every MCP tool and argument of the release still exists
    Mcp,
}

impl Check {
    pub(super) fn run(self, sandbox: &Sandbox) -> Result<()> {
        match self {
            Self::Home => home::stopped(sandbox),
            Self::RunningHome => home::running(sandbox),
            Self::Toolchain => home::toolchain(sandbox),
            Self::Sqlite => ledger::sqlite(sandbox),
            Self::Postgres => ledger::postgres(sandbox),
            Self::Backup => ledger::backup(sandbox),
            Self::Journal => journal::check(sandbox),
            Self::Credentials => credentials::check(sandbox),
            Self::Idempotency => idempotency::check(sandbox),
            Self::Receipts => receipts::check(sandbox),
            Self::Client => roles::check(sandbox, [Release, Current, Current]),
            Self::Coordinator => roles::check(sandbox, [Current, Release, Current]),
            Self::Worker => roles::check(sandbox, [Current, Current, Release]),
            Self::Partial => partial::check(sandbox),
            Self::Options => options::check(sandbox),
            Self::Example => example::check(sandbox),
            Self::Openapi => interfaces::openapi(sandbox),
            Self::Payloads => interfaces::payloads(sandbox),
            Self::Commands => interfaces::commands(sandbox),
            Self::Mcp => interfaces::mcp(sandbox),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no check is hidden").get_name())
    }
}
