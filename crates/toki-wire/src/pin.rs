//! Certificate pinning: how a client or worker authenticates its coordinator.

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

/// The server name in every certificate that a built-in authority issues. The pinned authority alone
/// identifies a fleet, so its coordinators can be reached under any address.
pub const SERVER_NAME: &str = "coordinator.toki.invalid";

/// The ALPN protocol that a peer offers if it pins the built-in authority. The coordinator then shows
/// that authority's certificate, even if the operator has since installed their own.
pub const BUILT_IN_ALPN: &[u8] = b"toki-built-in";

/// The certificate authority that must vouch for a coordinator. Pinning the authority rather than the
/// coordinator's own certificate lets that certificate be renewed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Pin {
    /// The fleet's built-in authority, by the digest of its certificate.
    BuiltIn(Digest),
    /// The operator's authority, by the digest of its certificate. It must vouch for the host name.
    Authority(Digest),
    /// Any authority that the system trusts. It must vouch for the host name.
    System,
}

impl Pin {
    /// Verifies the certificates that the server at `host` presents. A pin holds only a digest, so a
    /// pinned authority's certificate must be in `chain`.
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
