//! No subject can take all of a coordinator, and no peer can hold a connection for free.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use toki_client::{Client, Credential};
use toki_model::{Code, Digest, Role};

use super::{
    access::bearer,
    peer::{Peer, await_close, dial},
};
use crate::fixture::{Lab, until};

const NOBODYS: &str = "POST /v1/requests/req-f/cancel";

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
    let answer = surplus.call("GET /v1/workers", &ada, "");
    assert_eq!(answer.refusal(), (429, "too_many_connections"));
    assert!(answer.head.contains("retry-after: 1"), "{answer:?}");
    await_close(surplus.0);
    assert_eq!(Peer::of(&fleet).call("GET /v1/workers", &bob, "").status, 200);
    assert_eq!(Peer::of(&fleet).call(NOBODYS, &ada, "").refusal(), (404, "not_found"));

    let client = Client::new(&Credential::load(&lab.path("ada")).unwrap().unwrap()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let started = Instant::now();
    let problem = runtime.block_on(client.workers()).unwrap_err();
    assert!(problem.code == Code::TooManyConnections && toki_client::is_transient(&problem));
    // No machine is too slow for a lower bound.
    assert!(started.elapsed() >= Duration::from_secs(2), "it did not wait before its two retries");
    drop(held);
    runtime.block_on(client.workers()).unwrap();
}

#[test]
fn a_subjects_uploads_take_turns_past_its_limit() {
    let lab = Lab::new();
    let fleet = lab.fleet("--max-body 1KiB --max-uploading 5000 --peer-timeout 1h");
    let [ada, bob] = ["ada", "bob"].map(|name| bearer(&lab, &fleet, Role::Client, name));
    let blob = "x".repeat(6000);
    let route = upload(blob.as_bytes());
    let mut slow = Peer::of(&fleet);
    let headers = ["content-length: 6000", "expect: 100-continue"];
    assert_eq!(slow.begin(&route, &ada, &headers).answer().status, 100);

    let answer = Peer::of(&fleet).call(&route, &ada, &blob);
    assert_eq!(answer.refusal(), (429, "too_many_uploads"));
    assert!(answer.head.contains("retry-after: 1"), "{answer:?}");
    assert_eq!(Peer::of(&fleet).call(&route, &bob, &blob).status, 200);
    assert_eq!(slow.write(&blob).answer().status, 200);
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
    let deaf = bearer(&lab, &fleet, Role::Client, "deaf");
    fleet.start("--peer-timeout 2s");

    let mute = dial(&fleet.address);
    let peer = |act: &dyn Fn(&mut Peer)| {
        let mut peer = Peer::of(&fleet);
        act(&mut peer);
        peer
    };
    let idle = peer(&|it| assert_eq!(it.call("GET /v1/workers", &ada, "").status, 200));
    let headless = peer(&|it| _ = it.write("GET /v1/workers HTTP/1.1\r\n"));
    let stalled = peer(&|it| _ = it.begin(&route, &ada, &["content-length: 100"]));
    let mut unread = peer(&|it| _ = it.begin(&route.replace("PUT", "GET"), &deaf, &[]));
    let mut trickling = peer(&|it| _ = it.begin(&route, &ada, &["content-length: 100000"]));
    for peer in [&mut trickling, &mut unread] {
        until("it is dropped", || peer.0.write_all(b"x").and_then(|()| peer.0.flush()).err());
    }
    await_close(mute);
    [idle, headless, stalled].into_iter().for_each(|peer| await_close(peer.0));
}
