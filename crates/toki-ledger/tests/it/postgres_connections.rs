//! Tests the ways of connecting to PostgreSQL, with `psql` as the judge of each.

use std::thread;

use toki_model::RequestState;
use toki_test_postgres::{PASSWORD, Server};

use crate::fixture::*;

/// A script that makes certificates as PostgreSQL's manual does. `root` signs the server's and the
/// client's, which have no extensions; `other` has its name and another key.
const CERTIFICATES: &str = r#"
request() { name=$1 subject=$2; shift 2; openssl req -new -nodes -keyout $name.key -subj /CN=$subject "$@"; }
sign() { openssl x509 -req -in $1.csr -CA root.crt -CAkey root.key -CAcreateserial -out $1.crt -days $2; }
request root root -x509 -out root.crt
request other root -x509 -out other.crt
request own localhost -x509 -out own.crt
for name in signed expired; do request $name localhost -out $name.csr; done
request client certified -out client.csr
sign signed 2; sign client 2; sign expired -1
{ echo 'hostssl all certified 127.0.0.1/32 cert'; cat pg_hba.conf; } > rules && mv rules pg_hba.conf
"#;

/// Starts a server that presents the certificate with this name.
fn presenting(name: &str, more_settings: &str) -> Server {
    let files = format!("ssl_cert_file = '{name}.crt'\nssl_key_file = '{name}.key'\n");
    let settings = format!("ssl = on\nssl_ca_file = 'root.crt'\n{files}{more_settings}");
    Server::start_after(CERTIFICATES, &settings)
}

/// Asserts that Toki and `psql` both connect to `url`, or that both refuse. `DATA` in it stands for
/// the server's data folder.
#[track_caller]
fn assert_connects(server: &Server, url: &str, expected: bool) {
    let url = url.replace("DATA", server.data_folder().to_str().unwrap());
    let psql = server.psql(&url).args(["--no-password", "--command", "SELECT 1"]).output().unwrap();
    assert_eq!(psql.status.success(), expected, "psql, {url}: {psql:?}");
    let opened = open(&url.parse().unwrap());
    assert_eq!(opened.is_ok(), expected, "Toki, {url}: {opened:?}");
}

#[test]
#[ignore = "needs PostgreSQL and OpenSSL"]
fn the_certificates_of_postgresqls_manual_are_judged_as_psql_judges_them() {
    let tls12 = "ssl_max_protocol_version = 'TLSv1.2'\n";
    for (certificate, root, settings) in [
        ("signed", "root", ""),
        ("signed", "root", tls12),
        ("own", "own", ""),
        ("expired", "root", ""),
    ] {
        let server = presenting(certificate, settings);
        let (url, is_valid) = (server.url(), certificate != "expired");
        assert_connects(&server, &url, true);
        assert_connects(&server, &format!("{url}?sslmode=require"), true);
        for (host, mode, root, expected) in [
            ("localhost", "verify-full", root, is_valid),
            ("elsewhere", "verify-ca", root, is_valid),
            ("elsewhere", "verify-full", root, false),
            ("localhost", "verify-full", "other", false),
            ("localhost", "require", "other", false),
        ] {
            let query = format!(
                "host={host}&hostaddr=127.0.0.1&sslmode={mode}&sslrootcert=DATA/{root}.crt"
            );
            assert_connects(&server, &format!("{url}?{query}"), expected);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL and OpenSSL"]
fn a_client_certificate_a_list_of_hosts_and_a_socket_folder_work() {
    let server = presenting("signed", "unix_socket_directories = '.'\n");
    let url = server.url();
    server.sql(&url, "CREATE ROLE certified LOGIN SUPERUSER");
    let certified = url.replace(&format!("toki:{PASSWORD}"), "certified");
    let with = |name| format!("{certified}?sslcert=DATA/{name}.crt&sslkey=DATA/{name}.key");
    assert_connects(&server, &certified, false);
    assert_connects(&server, &with("own"), false);
    assert_connects(&server, &with("client"), true);

    let url = server.url();
    // No server has its socket in the folder `global`.
    let absent = format!("{}/global", server.data_folder().display()).replace('/', "%2F");
    assert_connects(&server, &url.replace('@', &format!("@{absent}:1,")), true);
    assert_connects(&server, &format!("{url}?host=DATA&sslmode=verify-full"), true);
    assert_connects(&server, &format!("{}?host=DATA", url.replace("127.0.0.1", "")), true);
    assert_connects(&server, &format!("{url}?host=DATA/global"), false);
}

#[test]
#[ignore = "needs PostgreSQL and OpenSSL"]
fn parameters_that_the_driver_lacks_are_taken_as_psql_takes_them() {
    let server = presenting("signed", "");
    for (query, expected) in [
        ("target_session_attrs=primary&keepalives_count=3&fallback_application_name=a", true),
        ("ssl=true&client_encoding=UTF8&sslcompression=0&gssencmode=disable", true),
        ("ssl=true&sslrootcert=DATA/other.crt", false),
        ("gssencmode=require", false),
        ("sslmode=", false),
    ] {
        assert_connects(&server, &format!("{}?{query}", server.url()), expected);
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn ledgers_share_the_connections_of_a_pooler_in_transaction_mode() {
    let pooler = server().start_pooler();
    let url = pooler.url_of(&server().url());
    let fixtures = [(); 3].map(|()| Fixture::at(url.parse().unwrap()));
    fixtures[0].worker("big");
    thread::scope(|scope| {
        for f in &fixtures {
            scope.spawn(move || {
                for _ in 0..12 {
                    assert_eq!(f.state(&f.queue()), RequestState::Queued);
                }
            });
        }
    });
}
