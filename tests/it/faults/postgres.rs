//! Tests of a PostgreSQL ledger, which coordinators share and which can crash on its own.

use toki_test_postgres::Server;

use super::setup::{ExpectedOutput, FaultSetup, LONG_LEASE, text};
use crate::fixture::{Lab, incompressible_bytes};

fn options(server: &Server) -> String {
    format!("{LONG_LEASE} --database {} --blobs blobs", server.url())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_on_one_coordinator_follows_and_cancels_runs_on_another() {
    let (server, lab) = (Server::start(), Lab::new());
    let options = options(&server);
    let mut setup = FaultSetup::with_fleet(&lab, lab.fleet(&options));
    let second = lab.home("second");
    let coordinator = second.spawn(&format!("coordinator --listen 127.0.0.1:0 {options}"));
    coordinator.wait_for_stderr("listening on ");
    let invite = second.run("invite --role client --name bob").succeeded().stdout;
    let bob = lab.home("bob").within(&setup.repo);
    bob.run(&format!("login {invite}")).succeeded();

    let client = bob.spawn("cargo test");
    let (mut controlled_run, mut output) = (setup.controlled.next_run(), ExpectedOutput::default());
    output.print_more(&mut controlled_run, "live");
    client.wait_for_stdout("live");
    // Restart the worker's coordinator, while the client's keeps running.
    setup.fleet.start(&options);
    output.print_more(&mut controlled_run, "after");
    controlled_run.let_pass();
    output.assert_printed_by(&client.finish().succeeded());
    setup.assert_passes(&text(&bob.json("show last"), "request"), &["finished"]);

    let id = bob.detach("cargo test");
    let controlled_run = setup.controlled.next_run();
    bob.run(&format!("cancel {id}")).succeeded();
    controlled_run.wait_until_gone();
    setup.assert_state(&id, "cancelled cancelled_by_user", 1);
    setup.assert_nothing_else_runs();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_run_goes_on_through_a_crash_of_postgresql() {
    let (mut server, lab) = (Server::start(), Lab::new());
    let setup = FaultSetup::with_fleet(&lab, lab.fleet(&options(&server)));
    let client = setup.user.spawn("cargo test");
    let (mut controlled_run, mut output) = (setup.controlled.next_run(), ExpectedOutput::default());
    output.print_more(&mut controlled_run, "before");
    client.wait_for_stdout("before");
    let running = text(&setup.user.json("show last"), "request");
    let queued = setup.user.detach("cargo test");

    server.crash();
    output.print_more(&mut controlled_run, "meanwhile");
    controlled_run.let_pass();
    setup.worker().wait_for_stderr("ended");
    setup.coordinator().wait_for_stderr("ledger_unavailable");
    server.restart();

    output.assert_printed_by(&client.finish().succeeded());
    setup.controlled.next_run().instruct("pass");
    setup.assert_passes(&running, &["finished"]);
    setup.assert_passes(&queued, &["finished"]);
    setup.assert_nothing_else_runs();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_coordinator_with_another_blob_store_does_not_start() {
    let (server, lab) = (Server::start(), Lab::new());
    let url = server.url();
    let with = |blobs: &str| format!("{LONG_LEASE} --database {url} --blobs {blobs}");
    let refused = |blobs| {
        let line = format!("coordinator --listen 127.0.0.1:0 {}", with(blobs));
        let problem = lab.home("second").assert_fails_with(&line, "invalid_configuration");
        assert!(text(&problem, "message").contains("is not the blob store"), "{problem}");
    };
    let mut setup = FaultSetup::with_fleet(&lab, lab.fleet(&with("blobs")));
    refused("other");
    setup.repo.write("large", incompressible_bytes(100_000));
    setup.assert_nothing_else_runs();

    // In a fleet of an earlier release, the wrong store gets no marker even if it comes first.
    server.sql(&url, "DELETE FROM settings WHERE name LIKE 'blob store%'");
    let wrong = lab.fleet_in(lab.home("second"), &with("other"));
    wrong.coordinator.as_ref().unwrap().wait_for_stderr("has none of this ledger's latest blobs");
    drop(wrong);
    setup.fleet.start(&with("blobs"));
    refused("other");

    std::fs::rename(lab.path("blobs"), lab.path("moved")).unwrap();
    setup.fleet.start(&with("moved"));
    setup.fleet.kill_coordinator();
    let replace = format!("backup restore --in-place --database {url} --blobs other");
    setup.fleet.admin.run(&replace).succeeded();
    refused("moved");
    setup.fleet.start(&with("other"));
    setup.assert_nothing_else_runs();

    let (backup, url) = (lab.path("backup"), server.url());
    setup.fleet.admin.run(&format!("backup {}", backup.display())).succeeded();
    let restored = format!("--database {url} --blobs restored");
    lab.home("third").run(&format!("backup restore {} {restored}", backup.display())).succeeded();
    let wrong = format!("coordinator --listen 127.0.0.1:0 --database {url} --blobs empty");
    lab.home("third").assert_fails_with(&wrong, "invalid_configuration");
    lab.fleet_in(lab.home("third"), &restored);
}
