//! What crosses a connection, and connections that break while every process lives.

use super::{
    proxy::Proxy,
    scene::{PATIENT, Recital, Scene, text},
};
use crate::fixture::Lab;

/// The worker and the user reach the coordinator only through the proxy.
fn proxied(lab: &Lab) -> (Scene<'_>, Proxy) {
    let proxy = Proxy::new();
    let fleet = lab.fleet(&format!("{PATIENT} --advertise {}", proxy.address));
    proxy.lead_to(&fleet.address);
    (Scene::around(lab, fleet), proxy)
}

/// Counts the encrypted TLS records that are longer than a handshake's end or a goodbye.
fn calls(mut sent: &[u8]) -> usize {
    let mut calls = 0;
    while let [kind, _, _, high, low, rest @ ..] = sent {
        let length = usize::from(u16::from_be_bytes([*high, *low]));
        calls += usize::from(*kind == 23 && length > 100);
        sent = &rest[length..];
    }
    calls
}

/// With the handshakes of TCP and TLS, that is three round trips and four.
#[test]
fn a_run_is_one_call_on_one_connection_and_an_edit_adds_one() {
    let lab = Lab::new();
    let (scene, proxy) = (Scene::new(&lab), Proxy::new());
    proxy.lead_to(&scene.fleet.address);
    let login = scene.user.path.join("login.json");
    let direct = std::fs::read_to_string(&login).unwrap();
    std::fs::write(login, direct.replace(&scene.fleet.address, &proxy.address.to_string()))
        .unwrap();
    let run = || {
        scene.user.run("cargo -vV").succeeded();
        proxy.openings().iter().map(|sent| calls(sent)).collect::<Vec<_>>()
    };
    run();
    assert_eq!(run(), [1]);
    scene.repo.write("notes.txt", "an edit");
    assert_eq!(run(), [2]);
}

#[test]
fn a_run_goes_on_through_cut_connections_with_no_byte_lost_or_doubled() {
    let lab = Lab::new();
    let (scene, proxy) = proxied(&lab);
    let client = scene.user.spawn("cargo test");
    let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
    for mark in ["first", "second", "third"] {
        recital.more(&mut visit, mark);
        // This output is on its way as the connections are cut.
        recital.more(&mut visit, "in flight");
        client.prints(mark);
        proxy.cut();
        proxy.lead_to(&scene.fleet.address);
    }
    proxy.cut();
    recital.more(&mut visit, "alone");
    drop(visit);
    scene.worker().says("ended");

    proxy.lead_to(&scene.fleet.address);
    recital.assert_heard_by(&client.finish().succeeded());
    scene.assert_passes(&text(&scene.user.json("show last"), "request"), &["finished"]);
    scene.assert_nothing_else_runs();
}

#[test]
fn a_worker_that_is_cut_off_enforces_the_time_out_itself() {
    let lab = Lab::new();
    let (scene, proxy) = proxied(&lab);
    let client = scene.user.spawn("--timeout 2s cargo test");
    scene.worker().says("running");
    proxy.cut();
    scene.worker().says("ended");

    proxy.lead_to(&scene.fleet.address);
    client.finish().exited(124);
    scene.assert_stands("last", "completed", 1);
}

#[test]
fn a_worker_gives_up_a_connection_that_has_gone_silent() {
    let lab = Lab::new();
    let (mut scene, proxy) = proxied(&lab);
    let (id, visit) = scene.running();
    scene.shorten_lease();
    proxy.silence();
    drop(visit);

    scene.assert_passes(&id, &["finished"]);
    assert!(scene.witness.waiting().is_none());
}
