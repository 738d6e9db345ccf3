//! The coordinator: it admits, places and relays, and knows nothing of Git, Cargo or processes.
//!
//! It keeps nothing that it cannot rebuild from the ledger, so it can be killed at any moment and
//! several can share one database. [`Hub`] is its logic, with no socket and no clock; the rest of
//! the crate serves a hub over HTTPS.

mod api;
mod authority;
mod certificates;
mod hub;
mod line;
mod metrics;
mod server;
mod store;

pub use self::{
    api::{Access, Route, openapi, routes},
    certificates::CertificateFiles,
    hub::{Hub, Link},
    server::{Coordinator, Settings},
    store::{BlobLocation, Bucket, Storage},
};
