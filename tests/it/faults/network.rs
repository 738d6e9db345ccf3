//! Tests of the number of calls that a run makes, and of connections that break while every process
//! lives.

use super::{
    proxy::Proxy,
    setup::{ExpectedOutput, FaultSetup, LONG_LEASE, text},
};
use crate::fixture::Lab;

/// Returns a set-up in which the worker and the user reach the coordinator only through the proxy.
fn proxied(lab: &Lab) -> (FaultSetup<'_>, Proxy) {
    let proxy = Proxy::new();
    let fleet = lab.fleet(&format!("{LONG_LEASE} --advertise {}", proxy.address));
    proxy.forward_to(&fleet.address);
    (FaultSetup::with_fleet(lab, fleet), proxy)
}

/// Counts the calls in a client's bytes: the encrypted TLS records that are longer than the end of
/// a handshake or a close alert.
fn calls(mut sent: &[u8]) -> usize {
    let mut calls = 0;
    while let [kind, _, _, high, low, rest @ ..] = sent {
        let length = usize::from(u16::from_be_bytes([*high, *low]));
        calls += usize::from(*kind == 23 && length > 100);
        sent = &rest[length..];
    }
    calls
}

/// With the handshakes of TCP and TLS, that makes three round trips, or four after an edit.
#[test]
fn a_run_is_one_call_on_one_connection_and_an_edit_adds_one() {
    let lab = Lab::new();
    let (setup, proxy) = (FaultSetup::new(&lab), Proxy::new());
    proxy.forward_to(&setup.fleet.address);
    let login = setup.user.path.join("login.json");
    let direct = std::fs::read_to_string(&login).unwrap();
    std::fs::write(login, direct.replace(&setup.fleet.address, &proxy.address.to_string()))
        .unwrap();
    let run = || {
        setup.user.run("cargo -vV").succeeded();
        proxy.take_first_bytes().iter().map(|sent| calls(sent)).collect::<Vec<_>>()
    };
    run();
    assert_eq!(run(), [1]);
    setup.repo.write("notes.txt", "an edit");
    assert_eq!(run(), [2]);
}

#[test]
fn a_run_goes_on_through_cut_connections_with_no_byte_lost_or_doubled() {
    let lab = Lab::new();
    let (setup, proxy) = proxied(&lab);
    let client = setup.user.spawn("cargo test");
    let (mut controlled_run, mut output) = (setup.controlled.next_run(), ExpectedOutput::default());
    for last_line in ["first", "second", "third"] {
        output.print_more(&mut controlled_run, last_line);
        // This output is on its way as the connections are cut.
        output.print_more(&mut controlled_run, "in flight");
        client.wait_for_stdout(last_line);
        proxy.cut();
        proxy.forward_to(&setup.fleet.address);
    }
    proxy.cut();
    output.print_more(&mut controlled_run, "alone");
    controlled_run.let_pass();
    setup.worker().wait_for_stderr("ended");

    proxy.forward_to(&setup.fleet.address);
    output.assert_printed_by(&client.finish().succeeded());
    setup.assert_passes(&text(&setup.user.json("show last"), "request"), &["finished"]);
    setup.assert_nothing_else_runs();
}

#[test]
fn a_worker_that_is_cut_off_enforces_the_time_out_itself() {
    let lab = Lab::new();
    let (setup, proxy) = proxied(&lab);
    let client = setup.user.spawn("--timeout 2s cargo test");
    setup.worker().wait_for_stderr("running");
    proxy.cut();
    setup.worker().wait_for_stderr("ended");

    proxy.forward_to(&setup.fleet.address);
    client.finish().exited(124);
    setup.assert_state("last", "completed", 1);
}

#[test]
fn a_worker_gives_up_a_connection_that_has_gone_silent() {
    let lab = Lab::new();
    let (mut setup, proxy) = proxied(&lab);
    let (id, controlled_run) = setup.start_run();
    setup.shorten_lease();
    proxy.stall();
    controlled_run.let_pass();

    setup.assert_passes(&id, &["finished"]);
    assert!(setup.controlled.waiting().is_none());
}
