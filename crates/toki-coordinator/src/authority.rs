//! The fleet's own certificate authority, and the certificate that it gives a coordinator.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::{Deserialize, Serialize};
use toki_ledger::Ledger;
use toki_model::{Code, Digest, Problem, Result};
use toki_wire::SERVER_NAME;

/// As the ledger stores it, whose schema gives its version. Both fields are PEM.
#[derive(Serialize, Deserialize)]
pub(crate) struct Authority {
    pub(crate) certificate: String,
    key: String,
}

impl Authority {
    pub(crate) fn of(ledger: &Ledger) -> Result<Self> {
        let stored = ledger.authority(|| {
            let key = KeyPair::generate().map_err(Problem::internal)?;
            let certificate =
                Self::parameters().self_signed(&key).map_err(Problem::internal)?.pem();
            serde_json::to_string(&Self { certificate, key: key.serialize_pem() })
                .map_err(Problem::internal)
        })?;
        serde_json::from_str(&stored).map_err(damaged)
    }

    pub(crate) fn pin(&self) -> Result<Digest> {
        self.der().map(|certificate| Digest::of(&certificate))
    }

    /// TLS with a new key, for `host` and for loopback.
    pub(crate) fn serve_as(&self, host: &str) -> Result<ServerConfig> {
        let issuer =
            Issuer::new(Self::parameters(), KeyPair::from_pem(&self.key).map_err(damaged)?);
        let names = [SERVER_NAME, host, "localhost", "127.0.0.1", "::1"].map(str::to_owned);
        let mut parameters = CertificateParams::new(names).map_err(Problem::internal)?;
        parameters.distinguished_name.push(DnType::CommonName, "Toki coordinator");
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(Problem::internal)?;
        let certificate = parameters.signed_by(&key, &issuer).map_err(Problem::internal)?;

        // Peers hold only the pin, so the authority's certificate travels too.
        let chain = vec![certificate.into(), self.der()?];
        ServerConfig::builder_with_provider(toki_wire::crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
                builder.with_no_client_auth().with_single_cert(chain, key)
            })
            .map_err(Problem::internal)
    }

    fn der(&self) -> Result<CertificateDer<'static>> {
        CertificateDer::from_pem_slice(self.certificate.as_bytes()).map_err(damaged)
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
