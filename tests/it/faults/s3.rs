//! Tests of blobs in an S3 bucket, which coordinators share and which can become unreachable.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
};

use toki_test_postgres::Server;

use super::{
    proxy::Proxy,
    setup::{ExpectedOutput, FaultSetup, LONG_LEASE, text},
};
use crate::fixture::{Lab, S3, S3_SECRET, incompressible_bytes};

#[test]
#[ignore = "needs SeaweedFS and PostgreSQL"]
fn coordinators_with_no_shared_disk_serve_each_others_blobs() {
    let (postgres, lab) = (Server::start(), Lab::new());
    let s3 = lab.s3();
    let options = format!("{LONG_LEASE} --database {} {}", postgres.url(), S3::OPTION);
    let setup =
        FaultSetup::with_fleet(&lab, lab.fleet_in(s3.configure(&lab.home("first")), &options));
    let second = lab.fleet_in(s3.configure(&lab.home("second")), &options);
    let bob = second.login("client", "bob").within(&setup.repo);

    // Large enough for a multipart upload, both as part of the source and as an artefact.
    let large = incompressible_bytes(9 << 20);
    setup.repo.write("large", &large);
    let id = bob.detach("--artifact large cargo test");
    let mut output = ExpectedOutput::default();
    output.print_more(&mut setup.controlled.next_run(), "done");
    setup.assert_passes(&id, &["finished"]);
    output.assert_printed_by(&bob.run(&format!("logs {id}")).succeeded());
    bob.run(&format!("artifacts {id} --out ../out")).succeeded();
    assert!(fs::read(lab.path("out/large")).unwrap() == large);
    assert!(!second.admin.path.join("coordinator/blobs").exists());
}

#[test]
#[ignore = "needs SeaweedFS"]
fn an_outage_delays_sources_logs_and_receipts_and_loses_none() {
    let (lab, network) = (Lab::new(), Proxy::new());
    let s3 = lab.s3();
    network.forward_to(&s3.address);
    let admin = S3::configure_at(&network.address.to_string(), &lab.home("server"));
    let setup =
        FaultSetup::with_fleet(&lab, lab.fleet_in(admin, &format!("{LONG_LEASE} {}", S3::OPTION)));

    network.cut();
    setup.repo.write("large", incompressible_bytes(100_000));
    let client = setup.user.spawn("--artifact large --out ../out cargo test");
    client.wait_for_stderr("the blob store fails");
    network.forward_to(&s3.address);
    let (mut controlled_run, mut output) = (setup.controlled.next_run(), ExpectedOutput::default());
    let id = text(&setup.user.json("show last"), "request");

    network.cut();
    output.print_more(&mut controlled_run, "meanwhile");
    controlled_run.let_pass();
    setup.worker().wait_for_stderr("blobs_unavailable");
    setup.assert_state(&id, "running", 1);
    network.forward_to(&s3.address);

    output.assert_printed_by(&client.finish().succeeded());
    output.assert_printed_by(&setup.user.run(&format!("logs {id}")).succeeded());
    assert!(fs::read(lab.path("out/large")).unwrap() == incompressible_bytes(100_000));
    setup.assert_passes(&id, &["finished"]);
    setup.assert_nothing_else_runs();
}

#[test]
#[ignore = "needs SeaweedFS"]
fn a_coordinator_does_not_start_with_a_bucket_that_it_cannot_use() {
    let (lab, nowhere) = (Lab::new(), Proxy::new());
    let s3 = lab.s3();
    let home = s3.configure(&lab.home("server"));
    let unreachable = S3::configure_at(&nowhere.address.to_string(), &home);
    let wrong_key = home.with("AWS_SECRET_ACCESS_KEY", &S3_SECRET.repeat(2));
    for (home, code, cause) in [
        (wrong_key, "invalid_configuration", "SignatureDoesNotMatch"),
        (home.with("AWS_ALLOW_HTTP", ""), "invalid_configuration", "not encrypted"),
        (unreachable, "blobs_unavailable", "cannot write"),
    ] {
        let line = format!("coordinator --listen 127.0.0.1:0 {}", S3::OPTION);
        let message = text(&home.assert_fails_with(&line, code), "message");
        assert!(message.contains(cause) && !message.contains(S3_SECRET), "{message}");
    }
    for address in ["s3://", "s3:/builds", "s3://toki:key@builds", "s3://builds/a/../b", "gs://b"] {
        let line = format!("coordinator --listen 127.0.0.1:0 --blobs {address}");
        let message = text(&home.assert_fails_with(&line, "invalid_configuration"), "message");
        assert!(message.starts_with("--blobs"), "{message}");
    }
}

#[test]
fn an_object_is_deleted_without_the_bulk_call() {
    let (lab, server) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let home = S3::configure_at(&server.local_addr().unwrap().to_string(), &lab.home("server"));
    let coordinator = home.spawn(&format!("coordinator --listen 127.0.0.1:0 {}", S3::OPTION));
    // The check at start-up writes, reads, lists and deletes. One answer suits all four.
    let body = "<ListBucketResult></ListBucketResult>";
    for method in ["PUT", "GET", "GET", "DELETE"] {
        let (mut socket, mut call) = (server.accept().unwrap().0, Vec::new());
        let end: &[u8] = if method == "PUT" { b"\r\n\r\ntoki" } else { b"\r\n\r\n" };
        while !call.ends_with(end) {
            call.push(0);
            socket.read_exact(call.last_chunk_mut::<1>().unwrap()).unwrap();
        }
        assert!(call.starts_with(method.as_bytes()), "{}", String::from_utf8_lossy(&call));
        let headers = "connection: close\r\netag: \"1\"\r\ncontent-length";
        write!(socket, "HTTP/1.1 200 OK\r\n{headers}: {}\r\n\r\n{body}", body.len()).unwrap();
    }
    coordinator.wait_for_stderr("listening on ");
}
