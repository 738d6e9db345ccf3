//! A coordinator's configuration.

use std::{net::SocketAddr, time::Duration};

use toki_ledger::{Location, Policy};
use toki_model::Result;
use toki_wire::Address;

use crate::{BlobLocation, CertificateFiles};

/// The subject name of whoever uses the coordinator's own home.
pub(crate) const ADMIN: &str = "admin";

/// A coordinator's configuration.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The address to listen on.
    pub listen: Address,
    /// The address that invites carry. The default is the bound address, or this machine's name if
    /// that is a wildcard.
    pub advertise: Option<Address>,
    /// The operator's certificate. It is presented in place of the built-in one, except to peers
    /// that pin the built-in authority.
    pub certificate: Option<CertificateFiles>,
    /// The ledger's database.
    pub database: Location,
    /// The object store for large blobs.
    pub blobs: BlobLocation,
    /// The ledger's time-outs, limits and retention.
    pub policy: Policy,
    /// The largest JSON body, in bytes.
    pub max_body: usize,
    /// The largest blob that can be uploaded, in bytes.
    pub max_blob: u64,
    /// The largest JUnit report, in bytes.
    pub max_report: u64,
    /// The deepest nesting of elements in a JUnit report.
    pub max_report_depth: usize,
    /// The most connections that each subject may have open.
    pub max_connections: u64,
    /// The most bytes that each subject may be uploading at once.
    pub max_uploading: u64,
    /// How long a peer may take over its TLS handshake or request headers, stay idle, or stall.
    pub peer_timeout: Duration,
    /// If set, this is a background coordinator: it stops when asked to, or after being idle for
    /// this long.
    pub idle_exit: Option<Duration>,
}

impl Settings {
    /// Checks the settings that need no ledger and no socket: the operator's certificate, if there
    /// is one.
    pub fn check(&self) -> Result<()> {
        let bound = self.listen.to_string().parse().ok();
        let address =
            self.advertise.clone().or(bound.map(own_address)).unwrap_or(self.listen.clone());
        if let Some(files) = &self.certificate {
            files.check(address.host())?;
        }
        Ok(())
    }
}

/// Returns the address to advertise for a socket: the host's name if it is bound to a wildcard, or
/// else the bound address.
pub(crate) fn own_address(local: SocketAddr) -> Address {
    let named = format!("{}:{}", gethostname::gethostname().display(), local.port()).parse().ok();
    named.filter(|_| local.ip().is_unspecified()).unwrap_or_else(|| local.into())
}
