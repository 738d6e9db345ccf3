//! Verifies a PostgreSQL server's certificate as far as `sslmode` asks.
//!
//! PostgreSQL's manual makes certificates that the web's rules refuse: self-signed ones, X.509 v1, and
//! ones that have only a common name. They are accepted from the roots in `sslrootcert`, as by libpq.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
        UnixTime,
    },
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode, oid::db::rfc4519::COMMON_NAME},
    ext::pkix::{NameConstraints, SubjectAltName},
};

/// The root certificates that a server's must lead to.
pub(super) enum Trust {
    /// Those of the operating system.
    System,
    /// Those of the file `sslrootcert`.
    File(Vec<CertificateDer<'static>>),
}

/// A certificate verifier. With no roots it accepts any certificate whose key the server has.
#[derive(Debug)]
pub(super) struct Verifier {
    roots: Option<RootCertStore>,
    /// The certificates of `sslrootcert`.
    own_roots: Vec<Certificate>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(
        trust: Option<Trust>,
        checks_name: bool,
        provider: &CryptoProvider,
    ) -> Result<Self, &'static str> {
        let algorithms = provider.signature_verification_algorithms;
        let mut verifier = Self { roots: None, own_roots: Vec::new(), checks_name, algorithms };
        let certificates = match trust {
            None => return Ok(verifier),
            Some(Trust::System) => rustls_native_certs::load_native_certs().certs,
            Some(Trust::File(roots)) => {
                verifier.own_roots.extend(roots.iter().flat_map(|it| Certificate::from_der(it)));
                roots
            }
        };
        match verifier.roots.insert(RootCertStore::empty()).add_parsable_certificates(certificates)
        {
            (0, _) => Err("there is no root certificate to verify the server with"),
            _ => Ok(verifier),
        }
    }

    /// Returns whether `leaf` is one of the own roots, or an X.509 v1 certificate that one has signed.
    fn trusts_directly(&self, leaf: &Certificate) -> bool {
        let has_signed = |root: &Certificate| {
            let (Ok(signed), Ok(key)) = (leaf.tbs_certificate.to_der(), public_key(root)) else {
                return false;
            };
            root.tbs_certificate.subject == leaf.tbs_certificate.issuer
                && matches!(root.tbs_certificate.get::<NameConstraints>(), Ok(None))
                && is_signed(&key, self.algorithms.all, &signed, leaf.signature.raw_bytes())
        };
        self.own_roots.contains(leaf)
            || leaf.tbs_certificate.version == Version::V1 && self.own_roots.iter().any(has_signed)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (decoded, parse) = (decode(leaf)?, || ParsedCertificate::try_from(leaf));
        if self.trusts_directly(&decoded) {
            check_dates(&decoded, now)?;
        } else if decoded.tbs_certificate.version == Version::V1 {
            return Err(CertificateError::UnknownIssuer.into());
        } else {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parse()?, roots, chain, now, algorithms)?;
        }
        let has_only_common_name =
            matches!(decoded.tbs_certificate.get::<SubjectAltName>(), Ok(None));
        if self.checks_name && has_only_common_name && !self.own_roots.is_empty() {
            check_common_name(&decoded, name)?;
        } else if self.checks_name {
            verify_server_name(&parse()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(&decode(certificate)?)?;
        let mut schemes = self.algorithms.mapping.iter().filter(|it| it.0 == signed.scheme);
        match schemes
            .any(|(_, algorithms)| is_signed(&key, algorithms, message, signed.signature()))
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(&decode(certificate)?)?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn decode(certificate: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)
}

fn public_key(of: &Certificate) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    let key = of.tbs_certificate.subject_public_key_info.to_der();
    key.map(Into::into).map_err(|_| CertificateError::BadEncoding)
}

/// Returns whether `key` made the `signature` of `message`, with one of these `algorithms`.
fn is_signed(
    key: &SubjectPublicKeyInfoDer<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.iter().any(|it| key.verify_signature(*it, message, signature).is_ok())
    })
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// Checks that the first common name is the host's name. A leading `*` stands for one label.
fn check_common_name(leaf: &Certificate, name: &ServerName<'_>) -> Result<(), CertificateError> {
    let mut attributes = leaf.tbs_certificate.subject.0.iter().flat_map(|it| it.0.iter());
    let common_name = attributes.find(|it| it.oid == COMMON_NAME).map(|it| it.value.value());
    let (presented, host) =
        (String::from_utf8_lossy(common_name.unwrap_or_default()), name.to_str());
    let (pattern, text) = match (presented.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => (domain, rest),
        _ => (&*presented, &*host),
    };
    if pattern.eq_ignore_ascii_case(text) {
        return Ok(());
    }
    let presented = vec![presented.into_owned()];
    Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented })
}
