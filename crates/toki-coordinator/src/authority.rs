//! The fleet's own certificate authority, and the certificate that it gives a coordinator.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde::{Deserialize, Serialize};
use toki_ledger::Ledger;
use toki_model::{Code, Digest, Problem, Result};
use toki_wire::{Pin, SERVER_NAME, crypto_provider};

/// For how long a coordinator's certificate is valid, both after its issue and before it. The
/// authority's own never expires, since every credential pins it.
pub(crate) const VALIDITY: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// As the ledger stores it, whose schema gives its version. Both fields are PEM.
#[derive(Serialize, Deserialize)]
struct Stored {
    certificate: String,
    key: String,
}

pub(crate) struct Authority {
    pub(crate) pem: String,
    certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub(crate) fn of(ledger: &Ledger) -> Result<Self> {
        let stored = ledger.authority(|| {
            let key = KeyPair::generate().map_err(Problem::internal)?;
            let certificate =
                Self::parameters().self_signed(&key).map_err(Problem::internal)?.pem();
            serde_json::to_string(&Stored { certificate, key: key.serialize_pem() })
                .map_err(Problem::internal)
        })?;
        let Stored { certificate: pem, key } = serde_json::from_str(&stored).map_err(damaged)?;
        Ok(Self {
            certificate: CertificateDer::from_pem_slice(pem.as_bytes()).map_err(damaged)?,
            issuer: Issuer::new(Self::parameters(), KeyPair::from_pem(&key).map_err(damaged)?),
            pem,
        })
    }

    pub(crate) fn pin(&self) -> Pin {
        Pin::BuiltIn(Digest::of(&self.certificate))
    }

    /// A certificate with a new key, for `host` and for loopback.
    pub(crate) fn issue(&self, host: &str, now: SystemTime) -> Result<Arc<CertifiedKey>> {
        let names = [SERVER_NAME, host, "localhost", "127.0.0.1", "::1"].map(str::to_owned);
        let mut parameters = CertificateParams::new(names).map_err(Problem::internal)?;
        parameters.distinguished_name.push(DnType::CommonName, "Toki coordinator");
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        parameters.not_before = (now - VALIDITY).into();
        parameters.not_after = (now + VALIDITY).into();
        let key = KeyPair::generate().map_err(Problem::internal)?;
        let certificate = parameters.signed_by(&key, &self.issuer).map_err(Problem::internal)?;

        // Peers hold only the pin, so the authority's certificate travels too.
        let chain = vec![certificate.into(), self.certificate.clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        CertifiedKey::from_der(chain, key, &crypto_provider())
            .map(Arc::new)
            .map_err(Problem::internal)
    }

    /// Stored authorities were made with these, so their name must never change.
    fn parameters() -> CertificateParams {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "Toki authority");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        parameters
    }
}

fn damaged(why: impl std::fmt::Display) -> Problem {
    let message = format!("the certificate authority in the ledger is damaged: {why}");
    Problem::new(Code::StateCorrupt, message, "restore the ledger from a backup")
}
