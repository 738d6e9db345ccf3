//! The TLS certificates that a coordinator presents: the built-in one, which it renews, and
//! optionally the operator's, which it reloads when its files change.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, RwLock};
use rustls::{
    CertificateError, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use toki_model::{Code, Digest, IoContext, Problem, Result, decode_text};
use toki_wire::{BUILT_IN_ALPN, Pin, crypto_provider};

use crate::authority::{Authority, VALIDITY};

/// The age at which the built-in certificate is renewed. Two thirds of its validity are then left,
/// for peers whose clocks run ahead.
const RENEW_AFTER: Duration = Duration::from_secs(VALIDITY.as_secs() / 3);

/// The PEM files of a certificate that the operator supplies.
#[derive(Clone, Debug)]
pub struct CertificateFiles {
    /// The coordinator's certificate, followed by any intermediate ones.
    pub chain: PathBuf,
    /// The certificate's private key, unencrypted.
    pub key: PathBuf,
    /// The authority that invites pin. Without it, peers trust their system's authorities.
    pub authority: Option<PathBuf>,
}

/// The coordinator's current certificates. It chooses one for each TLS handshake.
pub(crate) struct Certificates {
    pub(crate) authority: Authority,
    host: String,
    /// The built-in certificate, and when it was issued.
    built_in: RwLock<(Arc<CertifiedKey>, SystemTime)>,
    operator: Option<OperatorCertificate>,
}

/// The operator's certificate, and the files that it is reloaded from.
struct OperatorCertificate {
    files: CertificateFiles,
    pin: Pin,
    current: RwLock<Arc<CertifiedKey>>,
    /// The files' contents at the last check, whether or not they were usable.
    last_read: Mutex<Result<PemContents>>,
}

/// The contents of the [`CertificateFiles`].
#[derive(Clone, PartialEq)]
struct PemContents {
    chain: String,
    key: String,
    authority: Option<String>,
}

impl Certificates {
    pub(crate) fn open(
        authority: Authority,
        host: &str,
        files: Option<CertificateFiles>,
        now: SystemTime,
    ) -> Result<Self> {
        let load = |files: CertificateFiles| {
            let pems = files.read()?;
            let (current, pin) = files.load(&pems, host)?;
            Ok(OperatorCertificate {
                files,
                pin,
                current: RwLock::new(current),
                last_read: Mutex::new(Ok(pems)),
            })
        };
        Ok(Self {
            operator: files.map(load).transpose()?,
            built_in: RwLock::new((authority.issue(host, now)?, now)),
            host: host.to_owned(),
            authority,
        })
    }

    /// Returns the pin that invites carry.
    pub(crate) fn pin(&self) -> Pin {
        self.operator.as_ref().map_or(self.authority.pin(), |operator| operator.pin)
    }

    pub(crate) fn tls(self: &Arc<Self>) -> Result<ServerConfig> {
        Ok(ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(Problem::internal)?
            .with_no_client_auth()
            .with_cert_resolver(self.clone()))
    }

    /// Renews the built-in certificate if that is due, and reloads the operator's if its files have
    /// changed. After an error the last good certificate stays in use. It blocks.
    pub(crate) fn refresh(&self, now: SystemTime) -> Result<()> {
        let issued = self.built_in.read().1;
        // Renew too if the clock was set back, perhaps to before the certificate's start.
        if !now.duration_since(issued).is_ok_and(|age| age < RENEW_AFTER) {
            *self.built_in.write() = (self.authority.issue(&self.host, now)?, now);
            tracing::info!("renewed the built-in certificate");
        }
        if let Some(operator) = &self.operator {
            operator.reload(&self.host)?;
        }
        Ok(())
    }
}

impl OperatorCertificate {
    fn reload(&self, host: &str) -> Result<()> {
        let pems = self.files.read();
        if std::mem::replace(&mut *self.last_read.lock(), pems.clone()) == pems {
            return Ok(());
        }
        let (current, pin) = self.files.load(&pems?, host)?;
        if pin != self.pin {
            let hint =
                "put the earlier one back; to change it, restart, and invite everybody again";
            let why = "it is from another authority than the one that invites have pinned";
            return Err(unusable(&self.files.chain, why, hint));
        }
        *self.current.write() = current;
        tracing::info!("reloaded {}", self.files.chain.display());
        Ok(())
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let pins_built_in =
            hello.alpn().into_iter().flatten().any(|protocol| protocol == BUILT_IN_ALPN);
        Some(match &self.operator {
            Some(operator) if !pins_built_in => operator.current.read().clone(),
            _ => self.built_in.read().0.clone(),
        })
    }
}

impl std::fmt::Debug for Certificates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificates").field("pin", &self.pin()).finish_non_exhaustive()
    }
}

impl CertificateFiles {
    /// Fails unless a peer that connects to `host` would accept these files' certificate.
    pub(crate) fn check(&self, host: &str) -> Result<()> {
        self.load(&self.read()?, host).map(drop)
    }

    fn read(&self) -> Result<PemContents> {
        let read = |path: &PathBuf| {
            let bytes = fs::read(path).at("read", path)?;
            decode_text(&bytes).map_err(|_| not_pem(path, "it is not text"))
        };
        let authority = self.authority.as_ref().map(read).transpose()?;
        Ok(PemContents { chain: read(&self.chain)?, key: read(&self.key)?, authority })
    }

    /// Parses and verifies the certificate, and returns it with the pin that peers need for it.
    fn load(&self, pems: &PemContents, host: &str) -> Result<(Arc<CertifiedKey>, Pin)> {
        let mut chain = certificates(&pems.chain, &self.chain)?;
        let mut pin = Pin::System;
        if let Some((pem, path)) = pems.authority.as_ref().zip(self.authority.as_ref()) {
            let authority = certificates(pem, path)?.pop().expect("there is at least one");
            pin = Pin::Authority(Digest::of(&authority));
            if !chain.contains(&authority) {
                chain.push(authority);
            }
        }
        let name =
            ServerName::try_from(host).map_err(|why| self.refused(host, &why.to_string()))?;
        let system_roots = || rustls_native_certs::load_native_certs().certs;
        pin.verify(&chain[0], &chain[1..], &name, UnixTime::now(), system_roots).map_err(
            |error| match error {
                rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                    self.refused(host, "its authority is unknown")
                }
                other => self.refused(host, &other.to_string()),
            },
        )?;
        let key = PrivateKeyDer::from_pem_slice(pems.key.as_bytes())
            .map_err(|_| not_pem(&self.key, "it holds no unencrypted private key"))?;
        let current = CertifiedKey::from_der(chain, key, &crypto_provider()).map_err(|why| {
            unusable(
                &self.key,
                why,
                "give --tls-key the key of the first certificate in --tls-cert",
            )
        })?;
        Ok((Arc::new(current), pin))
    }

    fn refused(&self, host: &str, why: &str) -> Problem {
        let hint = "it must be current and name the host in --advertise; \
                    give a private authority, or a self-signed certificate itself, to --tls-authority";
        unusable(
            &self.chain,
            format!("a peer that connects to {host} would refuse it: {why}"),
            hint,
        )
    }
}

/// Parses the certificates in `pem`, and fails if there are none.
fn certificates(pem: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(not_pem(path, "it holds no certificate")),
        found => found.map_err(|why| not_pem(path, why)),
    }
}

fn not_pem(path: &Path, why: impl Display) -> Problem {
    unusable(path, why, "give it in PEM, which starts with -----BEGIN")
}

fn unusable(path: &Path, why: impl Display, hint: &str) -> Problem {
    let message = format!("{} cannot be used: {why}", path.display());
    Problem::new(Code::InvalidConfiguration, message, hint)
}

#[cfg(test)]
mod tests {
    use toki_ledger::{Ledger, Location, Policy, SystemEnvironment};

    use super::*;

    #[test]
    fn the_built_in_certificate_is_renewed_before_it_expires_and_the_pin_stays() {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        let ledger =
            Ledger::open(&Location::Memory, Policy::default(), Arc::new(SystemEnvironment));
        let (authority, start) =
            (Authority::load_or_create(&ledger.unwrap()).unwrap(), SystemTime::now());
        let certificates = Certificates::open(authority, "build.example", None, start).unwrap();
        let pin = certificates.pin();
        let is_valid_at = |time: SystemTime| {
            let chain = certificates.built_in.read().0.cert.clone();
            let now =
                UnixTime::since_unix_epoch(time.duration_since(std::time::UNIX_EPOCH).unwrap());
            let host = "elsewhere.example".try_into().unwrap();
            pin.verify(&chain[0], &chain[1..], &host, now, Vec::new).is_ok()
        };
        assert!(!is_valid_at(start + VALIDITY + DAY));
        for now in (0..400).step_by(20).chain([0]).map(|days| start + DAY * days) {
            certificates.refresh(now).unwrap();
            assert!([now - DAY * 50, now, now + DAY * 50].into_iter().all(is_valid_at));
        }
    }
}
