//! Tests a coordinator that uses the operator's own TLS certificate.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::CertificateDer;

use super::peer::Peer;
use crate::fixture::Lab;

const OWN: &str = "--tls-cert cert.pem --tls-key key.pem";
const PINNED: &str = "--tls-cert cert.pem --tls-key key.pem --tls-authority root.pem";

type Authority = CertifiedIssuer<'static, KeyPair>;

/// Creates a certificate authority, which is self-signed if it has no parent.
fn authority(name: &str, parent: Option<&Authority>) -> Authority {
    let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    match parent {
        Some(parent) => CertifiedIssuer::signed_by(parameters, key, parent).unwrap(),
        None => CertifiedIssuer::self_signed(parameters, key).unwrap(),
    }
}

/// Writes a certificate for `host`, from a new intermediate authority under `root`.
fn issue(lab: &Lab, root: &Authority, host: &str) -> CertificateDer<'static> {
    let (intermediate, key) = (authority("between", Some(root)), KeyPair::generate().unwrap());
    let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &intermediate);
    let leaf = leaf.unwrap();
    for (name, pem) in [
        ("root.pem", root.pem()),
        ("key.pem", key.serialize_pem()),
        ("cert.pem", leaf.pem() + &intermediate.pem()),
    ] {
        fs::write(lab.path(name), pem).unwrap();
    }
    leaf.into()
}

#[test]
fn a_private_authority_is_pinned_its_certificates_are_reloaded_and_earlier_logins_stay() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    let early = fleet.login("client", "early");
    let root = authority("root", None);
    let first = issue(&lab, &root, "127.0.0.1");
    fleet.start(PINNED);
    let late = fleet.login("client", "late");
    let _worker = fleet.worker("big1", "");
    let coordinator = fleet.coordinator.as_ref().unwrap();
    let assert_serves = |leaf: &CertificateDer<'_>| {
        let peer = Peer::trusting(&fleet.address, root.der().clone());
        assert_eq!(peer.0.conn.peer_certificates().unwrap()[0], *leaf);
        for home in [&early, &late] {
            assert_eq!(home.json("workers")[0]["name"], "big1");
        }
    };
    assert_serves(&first);

    issue(&lab, &authority("another", None), "127.0.0.1");
    coordinator.wait_for_stderr("from another authority");
    assert_serves(&first);

    let second = issue(&lab, &root, "127.0.0.1");
    coordinator.wait_for_stderr("reloaded");
    assert_serves(&second);

    // A certificate from the pinned authority is refused if it is for another host.
    let elsewhere = fleet.invite("client", "misled");
    issue(&lab, &root, "other.example");
    fleet.start(&format!("{PINNED} --advertise other.example:1"));
    lab.home("misled").assert_fails_with(&format!("login {elsewhere}"), "certificate_mismatch");
}

#[test]
fn a_public_certificate_is_checked_against_the_systems_authorities() {
    let lab = Lab::new();
    issue(&lab, &authority("root", None), "127.0.0.1");
    let root = lab.path("root.pem").display().to_string();
    let server = lab.home("server").with("SSL_CERT_FILE", &root);
    let coordinator = server.spawn(&format!("coordinator --listen 127.0.0.1:0 {OWN}"));
    coordinator.wait_for_stderr("listening on ");
    let login = format!("login {}", server.run("invite --role client --name ada").stdout);

    lab.home("ada").assert_fails_with(&login, "certificate_mismatch");
    lab.home("ada").with("SSL_CERT_FILE", &root).run(&login).succeeded();
}

#[test]
fn a_self_signed_certificate_is_its_own_authority() {
    let lab = Lab::new();
    let own = authority("build", None);
    fs::write(lab.path("cert.pem"), own.pem()).unwrap();
    fs::write(lab.path("key.pem"), own.key().serialize_pem()).unwrap();
    lab.fleet(&format!("{OWN} --tls-authority cert.pem")).login("client", "ada");
}

#[test]
fn a_certificate_that_peers_would_refuse_is_refused_at_the_start() {
    let lab = Lab::new();
    issue(&lab, &authority("root", None), "127.0.0.1");
    fs::write(lab.path("stray.pem"), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    let home = lab.home("server");
    home.run(&format!("coordinator --check {PINNED}")).succeeded();
    for (options, cause) in [
        (OWN.to_owned(), "its authority is unknown"),
        (format!("{PINNED} --advertise other.example:1"), "connects to other.example"),
        (PINNED.replace("key.pem", "stray.pem"), "stray.pem cannot be used"),
        (PINNED.replace("key.pem", "cert.pem"), "no unencrypted private key"),
        (PINNED.replace("cert.pem", "key.pem"), "holds no certificate"),
        ("--tls-cert cert.pem".to_owned(), "needs both"),
    ] {
        for check in ["--check", "--listen 127.0.0.1:0"] {
            let problem = home.assert_fails_with(
                &format!("coordinator {check} {options}"),
                "invalid_configuration",
            );
            assert!(problem["message"].as_str().unwrap().contains(cause), "{problem}");
        }
    }
}
