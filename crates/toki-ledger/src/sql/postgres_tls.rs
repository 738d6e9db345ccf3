//! Reads a PostgreSQL URL's `sslmode` and `sslrootcert` as libpq does.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use toki_model::{Code, Problem, Result};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

/// Returns the connection settings and the TLS connector for `url`. `PGPASSWORD` supplies a
/// password that the URL lacks.
pub(super) fn configure(url: &Url) -> Result<(Config, MakeRustlsConnect)> {
    let setting =
        |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value);
    let (mode, root) = (setting("sslmode"), setting("sslrootcert"));

    let is_ours = |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
    let others: Vec<_> =
        url.query().unwrap_or_default().split('&').filter(|pair| !is_ours(pair)).collect();
    let mut rest = url.clone();
    rest.set_query(Some(others.join("&")).filter(|query| !query.is_empty()).as_deref());
    let mut config: Config = rest.as_str().parse().map_err(|error: tokio_postgres::Error| {
        invalid(std::error::Error::source(&error).unwrap_or(&error))
    })?;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }

    let mode = mode.as_deref().unwrap_or(if root.is_some() { "verify-full" } else { "prefer" });
    config.ssl_mode(match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        other => return Err(invalid(format!("sslmode cannot be {other:?}"))),
    });
    let verifies = root.is_some() || mode.starts_with("verify-");
    let provider = toki_wire::crypto_provider();
    let verifier = Verifier {
        roots: verifies.then(|| roots(root.as_deref())).transpose()?,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Problem::internal)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok((config, MakeRustlsConnect::new(tls)))
}

/// Loads the root certificates from `file`, or else from the system.
fn roots(file: Option<&str>) -> Result<RootCertStore> {
    let certificates = match file {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| invalid(format!("sslrootcert {file:?} cannot be read: {error}")))?,
    };
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err(invalid("there is no root certificate to verify the server with")),
        _ => Ok(roots),
    }
}

fn invalid(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        Code::InvalidConfiguration,
        format!("the database's address cannot be used: {why}"),
        "the form is postgres://USER@HOST/DATABASE?sslmode=verify-full&sslrootcert=FILE",
    )
}

/// A certificate verifier that checks only as much as `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let leaf =
                ParsedCertificate::try_from(leaf).map_err(|_| CertificateError::BadEncoding)?;
            verify_server_cert_signed_by_trust_anchor(
                &leaf,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&leaf, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
