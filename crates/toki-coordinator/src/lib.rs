//! The coordinator: it serves the API, dispatches requests to workers and relays their logs. It
//! knows nothing of Git, Cargo or processes.
//!
//! This crate is internal to Toki: its API may change in any release.
//!
//! A coordinator keeps nothing that it cannot rebuild from the ledger, so it can be killed at any
//! moment and several can share one database. [`Hub`] is its logic, with no socket and no clock;
//! the rest of the crate serves a hub over HTTPS.

mod api;
mod authority;
mod certificates;
mod connection;
mod hub;
mod metrics;
mod quota;
mod reserve;
mod server;
mod settings;
mod store;

pub use self::{
    api::{
        openapi::openapi,
        routes::{Access, Route, routes},
    },
    certificates::CertificateFiles,
    hub::{Hub, link::Link},
    server::Coordinator,
    settings::Settings,
    store::{backup::Storage, bucket::Bucket, location::BlobLocation},
};
