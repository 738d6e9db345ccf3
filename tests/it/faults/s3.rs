//! Blobs in a bucket that is a process of its own, and that can go away.

use std::fs;

use toki_test_postgres::Server;

use super::{
    proxy::Proxy,
    scene::{PATIENT, Recital, Scene, text},
};
use crate::fixture::{Lab, S3, S3_SECRET, noise};

#[test]
#[ignore = "needs SeaweedFS and PostgreSQL"]
fn coordinators_with_no_shared_disk_serve_each_others_blobs() {
    let (postgres, lab) = (Server::start(), Lab::new());
    let s3 = lab.s3();
    let options = format!("{PATIENT} --database {} {}", postgres.url(), S3::OPTION);
    let scene = Scene::around(&lab, lab.fleet_in(s3.admit(&lab.home("first")), &options));
    let second = lab.fleet_in(s3.admit(&lab.home("second")), &options);
    let bob = second.login("client", "bob").within(&scene.repo);

    // Of several parts, on its way to the worker and on its way back.
    let large = noise(9 << 20);
    scene.repo.write("large", &large);
    let id = bob.detach("--artifact large cargo test");
    let mut recital = Recital::default();
    recital.more(&mut scene.witness.visit(), "done");
    scene.assert_passes(&id, &["finished"]);
    recital.assert_heard_by(&bob.run(&format!("logs {id}")).succeeded());
    bob.run(&format!("artifacts {id} --out ../out")).succeeded();
    assert!(fs::read(lab.path("out/large")).unwrap() == large);
    assert!(!second.admin.path.join("coordinator/blobs").exists());
}

#[test]
#[ignore = "needs SeaweedFS"]
fn an_outage_delays_sources_logs_and_receipts_and_loses_none() {
    let (lab, network) = (Lab::new(), Proxy::new());
    let s3 = lab.s3();
    network.lead_to(&s3.address);
    let admin = S3::admit_at(&network.address.to_string(), &lab.home("server"));
    let scene = Scene::around(&lab, lab.fleet_in(admin, &format!("{PATIENT} {}", S3::OPTION)));

    network.cut();
    scene.repo.write("large", noise(100_000));
    let client = scene.user.spawn("--artifact large --out ../out cargo test");
    client.says("the blob store fails");
    network.lead_to(&s3.address);
    let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
    let id = text(&scene.user.json("show last"), "request");

    network.cut();
    recital.more(&mut visit, "meanwhile");
    drop(visit);
    scene.worker().says("blobs_unavailable");
    scene.assert_stands(&id, "running", 1);
    network.lead_to(&s3.address);

    recital.assert_heard_by(&client.finish().succeeded());
    recital.assert_heard_by(&scene.user.run(&format!("logs {id}")).succeeded());
    assert!(fs::read(lab.path("out/large")).unwrap() == noise(100_000));
    scene.assert_passes(&id, &["finished"]);
    scene.assert_nothing_else_runs();
}

#[test]
#[ignore = "needs SeaweedFS"]
fn a_coordinator_does_not_start_with_a_bucket_that_it_cannot_use() {
    let (lab, nowhere) = (Lab::new(), Proxy::new());
    let s3 = lab.s3();
    let home = s3.admit(&lab.home("server"));
    let unreachable = S3::admit_at(&nowhere.address.to_string(), &home);
    let wrong_key = home.with("AWS_SECRET_ACCESS_KEY", &S3_SECRET.repeat(2));
    for (home, code, cause) in [
        (wrong_key, "invalid_configuration", "SignatureDoesNotMatch"),
        (home.with("AWS_ALLOW_HTTP", ""), "invalid_configuration", "not encrypted"),
        (unreachable, "blobs_unavailable", "cannot write"),
    ] {
        let line = format!("coordinator --listen 127.0.0.1:0 {}", S3::OPTION);
        let message = text(&home.refuses(&line, code), "message");
        assert!(message.contains(cause) && !message.contains(S3_SECRET), "{message}");
    }
    for address in ["s3://", "s3:/builds", "s3://toki:key@builds", "s3://builds/a/../b", "gs://b"] {
        let line = format!("coordinator --listen 127.0.0.1:0 --blobs {address}");
        let message = text(&home.refuses(&line, "invalid_configuration"), "message");
        assert!(message.starts_with("--blobs"), "{message}");
    }
}
