//! How a coordinator is known: what its invites say of its certificate, and the check of that.

use std::{fmt, str::FromStr};

use rustls::{
    CertificateError, RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use serde::{Deserialize, Serialize};
use toki_model::{Digest, Malformed};

use crate::crypto_provider;

/// The name in every certificate of a built-in authority. That pin alone identifies a fleet, so
/// its coordinators can be reached under any address.
pub const SERVER_NAME: &str = "coordinator.toki.invalid";

/// Offered through ALPN by a peer that pins the built-in authority, which is then shown that
/// authority's certificate even if the operator has since brought their own.
pub const BUILT_IN_ALPN: &[u8] = b"toki-built-in";

/// It never names the coordinator's own certificate unless told to, so that one can be renewed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Pin {
    /// The digest of the certificate of the fleet's own authority.
    BuiltIn(Digest),
    /// The digest of the certificate of the operator's authority, which vouches for the host name.
    Authority(Digest),
    /// Any authority that the system trusts vouches for the host name.
    System,
}

impl Pin {
    /// Checks the certificates that the server at `host` shows. Peers hold only a digest, so a
    /// pinned authority's certificate must be in the `chain`.
    pub fn verify(
        self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        now: UnixTime,
        system_roots: impl FnOnce() -> Vec<CertificateDer<'static>>,
    ) -> Result<(), rustls::Error> {
        let mut roots = RootCertStore::empty();
        match self {
            // A self-signed certificate is its own authority.
            Self::Authority(digest) if Digest::of(leaf) == digest => return Ok(()),
            Self::BuiltIn(digest) | Self::Authority(digest) => {
                let authority = chain.iter().find(|certificate| Digest::of(certificate) == digest);
                roots.add(authority.ok_or(CertificateError::UnknownIssuer)?.clone())?;
            }
            Self::System => _ = roots.add_parsable_certificates(system_roots()),
        }
        let leaf = ParsedCertificate::try_from(leaf)?;
        let algorithms = crypto_provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, chain, now, algorithms)?;
        match self {
            Self::BuiltIn(_) => {
                verify_server_name(&leaf, &SERVER_NAME.try_into().expect("a valid name"))
            }
            Self::Authority(_) | Self::System => verify_server_name(&leaf, host),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(digest) => digest.fmt(f),
            Self::Authority(digest) => write!(f, "authority:{digest}"),
            Self::System => f.write_str("system"),
        }
    }
}

impl FromStr for Pin {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match text.strip_prefix("authority:") {
            Some(digest) => digest.parse().map(Self::Authority),
            None if text == "system" => Ok(Self::System),
            None => text.parse().map(Self::BuiltIn),
        }
    }
}

impl From<Pin> for String {
    fn from(pin: Pin) -> Self {
        pin.to_string()
    }
}

impl TryFrom<String> for Pin {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        text.parse()
    }
}
