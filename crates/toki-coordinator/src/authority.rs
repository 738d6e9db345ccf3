//! The fleet's built-in certificate authority, which issues each coordinator's certificate.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde::{Deserialize, Serialize};
use toki_ledger::Ledger;
use toki_model::{Code, Digest, Problem, Result};
use toki_wire::{Pin, SERVER_NAME, crypto_provider};

/// How long a coordinator's certificate is valid, both before and after its issue. The authority's
/// own certificate never expires, since every credential pins it.
pub(crate) const VALIDITY: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// The authority as the ledger stores it. Both fields are PEM, and the ledger's schema versions the
/// format.
#[derive(Serialize, Deserialize)]
struct StoredAuthority {
    certificate: String,
    key: String,
}

/// The built-in certificate authority, with its signing key.
pub(crate) struct Authority {
    /// Its certificate, in PEM.
    pub(crate) pem: String,
    certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Loads the ledger's authority, creating it if there is none.
    pub(crate) fn load_or_create(ledger: &Ledger) -> Result<Self> {
        let stored = ledger.authority(|| {
            let key = new_key()?;
            let certificate =
                Self::parameters().self_signed(&key).map_err(Problem::internal)?.pem();
            serde_json::to_string(&StoredAuthority { certificate, key: key.serialize_pem() })
                .map_err(Problem::internal)
        })?;
        let StoredAuthority { certificate: pem, key } =
            serde_json::from_str(&stored).map_err(damaged)?;
        Ok(Self {
            certificate: CertificateDer::from_pem_slice(pem.as_bytes()).map_err(damaged)?,
            issuer: Issuer::new(Self::parameters(), KeyPair::from_pem(&key).map_err(damaged)?),
            pem,
        })
    }

    /// Returns the pin by which peers recognise this authority.
    pub(crate) fn pin(&self) -> Pin {
        Pin::BuiltIn(Digest::of(&self.certificate))
    }

    /// Issues a certificate with a new key, valid for `host` and for loopback.
    pub(crate) fn issue(&self, host: &str, now: SystemTime) -> Result<Arc<CertifiedKey>> {
        let names = [SERVER_NAME, host, "localhost", "127.0.0.1", "::1"].map(str::to_owned);
        let mut parameters = CertificateParams::new(names).map_err(Problem::internal)?;
        parameters.distinguished_name.push(DnType::CommonName, "Toki coordinator");
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        parameters.not_before = (now - VALIDITY).into();
        parameters.not_after = (now + VALIDITY).into();
        let key = new_key()?;
        let certificate = parameters.signed_by(&key, &self.issuer).map_err(Problem::internal)?;

        // Peers hold only the pin, so the chain includes the authority's certificate.
        let chain = vec![certificate.into(), self.certificate.clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        CertifiedKey::from_der(chain, key, &crypto_provider())
            .map(Arc::new)
            .map_err(Problem::internal)
    }

    /// Returns the authority's parameters. Stored authorities were made with them, so the name must
    /// never change.
    fn parameters() -> CertificateParams {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "Toki authority");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        parameters
    }
}

/// Generates a key on P-256. With the library's default, P-384, a handshake costs several
/// milliseconds, and every command makes one.
fn new_key() -> Result<KeyPair> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(Problem::internal)
}

fn damaged(why: impl std::fmt::Display) -> Problem {
    let message = format!("the certificate authority in the ledger is damaged: {why}");
    Problem::new(Code::StateCorrupt, message, "restore the ledger from a backup")
}
