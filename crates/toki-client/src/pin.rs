//! The TLS configuration that trusts only the coordinator which a credential pins.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rustls::{
    ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use toki_model::{Problem, Result};
use toki_wire::{BUILT_IN_ALPN, Pin, crypto_provider};

/// A rustls certificate verifier that checks the server against a [`Pin`].
#[derive(Debug)]
pub(crate) struct PinVerifier {
    pin: Pin,
    algorithms: WebPkiSupportedAlgorithms,
    verified: AtomicBool,
}

impl PinVerifier {
    pub(crate) fn new(pin: Pin) -> Arc<Self> {
        let algorithms = crypto_provider().signature_verification_algorithms;
        Arc::new(Self { pin, algorithms, verified: AtomicBool::new(false) })
    }

    /// Returns whether a server's certificate has ever passed the check.
    pub(crate) fn has_verified(&self) -> bool {
        self.verified.load(Ordering::Relaxed)
    }

    /// Returns a TLS 1.3 configuration that uses this verifier.
    pub(crate) fn tls(self: &Arc<Self>) -> Result<ClientConfig> {
        let mut config = ClientConfig::builder_with_provider(crypto_provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(Problem::internal)?
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_no_client_auth();
        if let Pin::BuiltIn(_) = self.pin {
            config.alpn_protocols = vec![b"http/1.1".to_vec(), BUILT_IN_ALPN.to_vec()];
        }
        Ok(config)
    }
}

impl ServerCertVerifier for PinVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let system_roots = || rustls_native_certs::load_native_certs().certs;
        self.pin.verify(leaf, chain, dialled, now, system_roots)?;
        self.verified.store(true, Ordering::Relaxed);
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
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
