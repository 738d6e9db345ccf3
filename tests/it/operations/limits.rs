//! Tests the limits on each subject's connections and uploads, and the time-out for slow peers.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use toki_client::{Client, Credential};
use toki_model::{Code, Digest, Role};

use super::{
    access::bearer,
    peer::{Peer, await_close, connect},
};
use crate::fixture::{Lab, until};

const CANCEL_UNKNOWN_REQUEST: &str = "POST /v1/requests/req-f/cancel";

/// Returns the route that uploads these bytes as a blob.
pub(super) fn upload(bytes: &[u8]) -> String {
    format!("PUT /v1/blobs/{}", Digest::of(bytes))
}

#[test]
fn a_subject_at_its_limit_of_connections_waits_and_others_do_not() {
    let lab = Lab::new();
    let fleet = lab.fleet("--max-connections 2 --peer-timeout 1h");
    let [ada, bob] = ["ada", "bob"].map(|name| bearer(&lab, &fleet, Role::Client, name));
    let mut held = [(); 2].map(|()| Peer::of(&fleet));
    for peer in &mut held {
        assert_eq!(peer.call("GET /v1/workers", &ada, "").status, 200);
    }
    assert_eq!(held[0].call("GET /v1/workers", &ada, "").status, 200);

    let mut surplus = Peer::of(&fleet);
    let response = surplus.call("GET /v1/workers", &ada, "");
    assert_eq!(response.refusal(), (429, "too_many_connections"));
    assert!(response.head.contains("retry-after: 1"), "{response:?}");
    await_close(surplus.0);
    assert_eq!(Peer::of(&fleet).call("GET /v1/workers", &bob, "").status, 200);
    assert_eq!(
        Peer::of(&fleet).call(CANCEL_UNKNOWN_REQUEST, &ada, "").refusal(),
        (404, "not_found")
    );

    let client = Client::new(&Credential::load(&lab.path("ada")).unwrap().unwrap()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let started = Instant::now();
    let problem = runtime.block_on(client.workers()).unwrap_err();
    assert!(problem.code == Code::TooManyConnections && toki_client::is_transient(&problem));
    // This asserts only a minimum time, so a slow machine cannot fail it.
    assert!(started.elapsed() >= Duration::from_secs(2), "it did not wait before its two retries");
    // Close the connections that fill the limit.
    drop(held);
    runtime.block_on(client.workers()).unwrap();
}

#[test]
fn an_upload_is_refused_while_the_subjects_other_uploads_fill_the_limit() {
    let lab = Lab::new();
    let fleet = lab.fleet("--max-body 1KiB --max-uploading 5000 --peer-timeout 1h");
    let [ada, bob] = ["ada", "bob"].map(|name| bearer(&lab, &fleet, Role::Client, name));
    let blob = "x".repeat(6000);
    let route = upload(blob.as_bytes());
    let mut slow = Peer::of(&fleet);
    let headers = ["content-length: 6000", "expect: 100-continue"];
    assert_eq!(slow.begin(&route, &ada, &headers).response().status, 100);

    let response = Peer::of(&fleet).call(&route, &ada, &blob);
    assert_eq!(response.refusal(), (429, "too_many_uploads"));
    assert!(response.head.contains("retry-after: 1"), "{response:?}");
    assert_eq!(Peer::of(&fleet).call(&route, &bob, &blob).status, 200);
    assert_eq!(slow.write(&blob).response().status, 200);
    assert_eq!(Peer::of(&fleet).call(&route, &ada, &blob).status, 200);
}

#[test]
fn slow_and_idle_connections_are_dropped() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    let ada = bearer(&lab, &fleet, Role::Client, "ada");
    let blob = "x".repeat(32 << 20);
    let route = upload(blob.as_bytes());
    assert_eq!(Peer::of(&fleet).call(&route, &ada, &blob).status, 200);
    let non_reader = bearer(&lab, &fleet, Role::Client, "non-reader");
    fleet.start("--peer-timeout 2s");

    let silent = connect(&fleet.address);
    let peer = |act: &dyn Fn(&mut Peer)| {
        let mut peer = Peer::of(&fleet);
        act(&mut peer);
        peer
    };
    let idle = peer(&|it| assert_eq!(it.call("GET /v1/workers", &ada, "").status, 200));
    let partial_head = peer(&|it| _ = it.write("GET /v1/workers HTTP/1.1\r\n"));
    let stalled = peer(&|it| _ = it.begin(&route, &ada, &["content-length: 100"]));
    let mut unread = peer(&|it| _ = it.begin(&route.replace("PUT", "GET"), &non_reader, &[]));
    let mut trickling = peer(&|it| _ = it.begin(&route, &ada, &["content-length: 100000"]));
    for peer in [&mut trickling, &mut unread] {
        until("it is dropped", || peer.0.write_all(b"x").and_then(|()| peer.0.flush()).err());
    }
    await_close(silent);
    for peer in [idle, partial_head, stalled] {
        await_close(peer.0);
    }
}
