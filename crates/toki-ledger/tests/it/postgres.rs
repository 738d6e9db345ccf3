//! Tests that need a database server: logins, TLS, simultaneous first starts and crashes.

use std::{
    fs,
    io::{Read, Write},
    process::Stdio,
    thread,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use toki_model::{Code, Problem, RequestState};
use toki_test_postgres::{PASSWORD, Server};

use crate::fixture::*;

/// Returns the error from opening `url`, which must not contain the password.
#[track_caller]
fn refusal(url: &str) -> Problem {
    let problem = open(&url.parse().unwrap()).unwrap_err();
    assert!(!format!("{problem:?}").contains(PASSWORD), "{problem}");
    problem
}

/// Returns every row of every table, with the id of the transaction that wrote it.
fn contents(url: &str) -> String {
    let rows = "query_to_xml('SELECT xmin::text AS writer, * FROM ' || tablename, true, true, '')";
    let tables = "pg_tables WHERE schemaname = 'public' ORDER BY 1";
    server().sql(url, &format!("SELECT tablename, {rows} FROM {tables}"))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_a_damaged_and_a_foreign_database_are_refused_and_left_alone() {
    for (is_ours, change, expected) in [
        (true, "INSERT INTO toki_migrations VALUES (9999)", Code::StateTooNew),
        (true, "ALTER TABLE toki_migrations RENAME version TO x", Code::StateCorrupt),
        (false, "CREATE TABLE requests AS SELECT 'a song' AS name", Code::StateCorrupt),
    ] {
        let url = server().url();
        if is_ours {
            Fixture::at(url.parse().unwrap()).queue();
        }
        server().sql(&url, change);
        let before = contents(&url);
        assert_eq!(refusal(&url).code, expected);
        assert_eq!(contents(&url), before);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_login_is_a_configuration_error() {
    let url = server().url();
    for wrong in [
        url.replace(PASSWORD, &format!("{PASSWORD}x")),
        format!("{url}x"),
        format!("{url}?sslmode=maybe"),
        format!("{url}?passwort={PASSWORD}"),
    ] {
        assert_eq!(refusal(&wrong).code, Code::InvalidConfiguration);
    }
    assert!(refusal(&format!("{url}?sslmode=require")).message.contains("does not support TLS"));
    assert!(refusal(&format!("{url}?host=/absent&port=7")).hint.contains("at /absent, port 7"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn coordinators_that_start_together_migrate_once() {
    let location = server().url().parse().unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| open(&location).unwrap());
        }
    });
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_verifies_as_much_as_its_mode_asks() {
    let (right, wrong, key) =
        (authority("right"), authority("wrong"), KeyPair::generate().unwrap());
    let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &right);
    let server = Server::start_with_tls(&leaf.unwrap().pem(), &key.serialize_pem());
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("right"), right.pem()).unwrap();
    fs::write(folder.path().join("wrong"), wrong.pem()).unwrap();

    let url = server.url();
    let address = |host, mode, root| {
        let (url, root) = (url.replace("127.0.0.1", host), folder.path().join(root));
        format!("{url}?hostaddr=127.0.0.1&sslmode={mode}&sslrootcert={}", root.display())
    };
    let verified = Fixture::at(address("127.0.0.1", "verify-full", "right").parse().unwrap());
    assert_eq!(
        server.sql(&url, "SELECT count(*) FROM pg_stat_ssl WHERE ssl AND pid <> pg_backend_pid()"),
        "1\n"
    );
    drop(verified);
    open(&address("localhost", "verify-ca", "right").parse().unwrap()).unwrap();
    open(&format!("{url}?sslmode=require").parse().unwrap()).unwrap();
    for (host, mode, root, why) in [
        ("127.0.0.1", "verify-full", "wrong", "UnknownIssuer"),
        ("127.0.0.1", "require", "wrong", "UnknownIssuer"),
        ("localhost", "verify-full", "right", "not valid for name"),
        ("127.0.0.1", "verify-full", "absent", "cannot be read"),
    ] {
        let problem = refusal(&address(host, mode, root));
        assert!(problem.message.contains(why), "{problem}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_carries_on_after_its_server_crashes() {
    let mut server = Server::start();
    let url = server.url();
    let f = Fixture::at(url.parse().unwrap());
    let worker = f.worker("big");
    let (id, fence) = f.begun(&worker);
    server.crash();
    assert_eq!(
        code(f.ledger.conclude(&worker, &fence, &finished(), None)),
        Code::LedgerUnavailable
    );
    assert_eq!(refusal(&url).code, Code::LedgerUnavailable);
    server.restart();
    f.finish(&worker, &fence);
    assert_eq!(f.state(&id), RequestState::Completed);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_first_sweep_holds_no_row_while_it_waits_for_one() {
    let url = server().url();
    let f = Fixture::at(url.parse().unwrap());
    let _workers = ["a", "b", "c"].map(|name| f.worker(name));
    f.skip(LEASE);

    let mut psql = server().psql(&url);
    let mut holder = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = holder.stdin.take().unwrap();
    writeln!(input, "BEGIN; SELECT 1 FROM sessions WHERE worker = 'b' FOR UPDATE;").unwrap();
    holder.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    thread::scope(|scope| {
        let sweep = scope.spawn(|| f.ledger.sweep(None));
        let waiting = "SELECT 1 FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event_type = 'Lock'";
        while server().sql(&url, waiting).is_empty() && !sweep.is_finished() {}
        // With the sweep waiting for `b`, this would close a circle if the sweep held another row.
        writeln!(input, "SELECT 1 FROM sessions FOR UPDATE NOWAIT; COMMIT;").unwrap();
        drop(input);
        assert!(holder.wait().unwrap().success());
        sweep.join().unwrap().unwrap();
    });
    let extended = format!("SELECT count(*) FROM sessions WHERE deadline > {}", f.now().0);
    assert_eq!(server().sql(&url, &format!("{extended} AND presence = 'attached'")), "3\n");
}
