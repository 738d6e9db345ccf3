//! Tests the daemons as a service manager uses them: configuration files, probes, metrics, logs and
//! signals.

use std::{
    fs,
    io::{Read, Write},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::peer::connect;
use crate::fixture::{Lab, Process, until};

const MONITOR: &str = "--monitor 127.0.0.1:0";

/// A client for a daemon's `--monitor` address.
struct Monitor(String);

impl Monitor {
    fn of(daemon: &Process) -> Self {
        let rest = daemon.wait_for_stderr("health and metrics are at http://");
        Self(rest.split('"').next().unwrap().to_owned())
    }

    /// Returns the status and the body, separated by a space.
    fn get(&self, path: &str) -> String {
        let (mut socket, mut answer) = (connect(&self.0), String::new());
        socket.write_all(format!("GET {path} HTTP/1.1\r\nhost: toki\r\n\r\n").as_bytes()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        format!("{} {}", &answer[9..12], answer.split_once("\r\n\r\n").unwrap().1.trim())
    }

    #[track_caller]
    fn await_readiness(&self, expected: &str) {
        until(expected, || (self.get("/readyz") == expected).then_some(()));
        assert_eq!(self.get("/healthz"), "200 alive");
    }

    /// Returns the sum of the series with this name or prefix of labels, or `None` if none matches.
    fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics");
        let rests =
            text.lines().filter_map(|line| line.strip_prefix("toki_")?.strip_prefix(series));
        let values = rests.filter(|rest| rest.starts_with([' ', '{']));
        values.map(|rest| rest.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a, b| a + b)
    }
}

#[test]
fn both_daemons_run_from_files_log_json_and_stop_cleanly() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let shared = "monitor = \"127.0.0.1:0\"\nlog-format = \"json\"\n";
    fs::write(lab.path("c.toml"), format!("{shared}listen = \"127.0.0.1:1\"")).unwrap();
    let mut fleet = lab.fleet("--config c.toml");
    assert_ne!(fleet.address, "127.0.0.1:1", "the flag wins");
    let invite = fleet.invite("worker", "big1");
    fs::write(lab.path("w.toml"), format!("{shared}join = \"{invite}\"\nlabel = [\"big\"]"))
        .unwrap();
    let home = lab.home("big1");
    assert_eq!(home.json("worker --config w.toml --check"), json!({ "valid": true }));
    assert!(!home.path.exists(), "a check changes nothing");
    fleet.admin.run("coordinator --config c.toml --check").succeeded();
    fleet.admin.assert_fails_with("coordinator --config w.toml --check", "invalid_configuration");
    fleet.admin.assert_fails_with("coordinator --config absent.toml", "io_error");

    let worker = home.spawn("worker --config w.toml");
    let monitor = Monitor::of(&worker);
    monitor.await_readiness("200 ready");
    assert!(monitor.metric("disk_available_bytes") > Some(0.0));
    let client = fleet.admin.within(&repo).spawn("--worker class:big cargo test");
    let controlled_run = controlled.next_run();

    let coordinator = fleet.coordinator.take().unwrap();
    Monitor::of(&coordinator).await_readiness("200 ready");
    coordinator.signal(Signal::TERM);
    let stopped = coordinator.finish().succeeded();
    monitor.await_readiness("503 not ready: coordinator_unreachable");
    fleet.start("");
    monitor.await_readiness("200 ready");
    worker.signal(Signal::TERM);
    monitor.await_readiness("503 not ready: stopping");
    controlled_run.let_pass();
    client.finish().succeeded();

    let refused = fleet.admin.run("coordinator --log-format json").exited(125);
    let drained = worker.finish().succeeded();
    for (log, field, last) in [
        (stopped.stderr, "message", "stopped"),
        (drained.stderr, "message", "stopped"),
        (refused.stderr, "code", "state_locked"),
    ] {
        let lines: Vec<Value> =
            log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(
            lines.iter().all(|line| line["level"].is_string() && line["timestamp"].is_string())
        );
        assert!(lines.last().unwrap()[field] == last && !log.contains(&invite), "{log}");
    }
}

#[test]
fn the_files_in_deploy_pass_the_check() {
    let lab = Lab::new();
    let home = lab.home("operator").with("TOKI_DATABASE", "postgres://127.0.0.1/toki");
    for folder in ["deploy", "deploy/kubernetes"] {
        let home = home.within(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
        for daemon in ["coordinator", "worker"] {
            home.run(&format!("{daemon} --config {daemon}.toml --check")).succeeded();
        }
    }
}

#[test]
fn metrics_follow_the_queue_the_runs_the_leases_and_the_outbox() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let fleet = lab.fleet(MONITOR);
    let monitor = Monitor::of(fleet.coordinator.as_ref().unwrap());
    let assert_reads = |expected: &[(&str, u8)]| {
        for &(series, value) in expected {
            assert_eq!(monitor.metric(series), Some(value.into()), "{series}");
        }
    };
    let worker = fleet.worker("big1", "");
    let toki = fleet.admin.within(&repo);
    assert_reads(&[("ledger_up", 1), ("workers", 1), ("queue_length", 0), ("outbox_pending", 0)]);

    toki.detach("cargo test");
    let controlled_run = controlled.next_run();
    let second = toki.detach("cargo test");
    assert_reads(&[("queue_length", 1), ("workers_busy", 1), ("leases_lost_total", 0)]);
    until("it has waited", || monitor.metric("queue_oldest_seconds").filter(|&age| age > 0.0));
    controlled_run.let_pass();
    let _second_run = controlled.next_run();
    worker.kill();
    let _worker = lab.home("big1").spawn("worker");
    toki.await_state(&second, "indeterminate");

    assert_reads(&[
        ("queue_length", 0),
        ("queue_wait_seconds_count", 2),
        ("dispatches_total{workspace=\"cold\"}", 1),
        ("dispatches_total{workspace=\"warm\"}", 1),
        ("phase_seconds_count{phase=\"command\"}", 1),
        ("requests_ended_total{state=\"completed\"}", 1),
        ("requests_ended_total{state=\"indeterminate\"}", 1),
        ("leases_lost_total", 1),
        ("outbox_pending", 1),
    ]);
    for series in
        ["queue_wait_seconds_sum", "outbox_oldest_seconds", "disk_size_bytes{of=\"ledger\"}"]
    {
        assert!(monitor.metric(series) > Some(0.0), "{series}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_coordinator_is_ready_only_while_its_ledger_answers() {
    let (mut server, lab) = (toki_test_postgres::Server::start(), Lab::new());
    let fleet = lab.fleet(&format!("{MONITOR} --database {}", server.url()));
    let monitor = Monitor::of(fleet.coordinator.as_ref().unwrap());
    assert_eq!(monitor.metric("outbox_pending"), Some(0.0));
    server.crash();
    monitor.await_readiness("503 not ready: ledger_unavailable");
    assert_eq!((monitor.metric("ledger_up"), monitor.metric("outbox_pending")), (Some(0.0), None));
    server.restart();
    monitor.await_readiness("200 ready");
}

#[test]
fn replicas_start_unattended_from_one_invite_and_are_revoked_together() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    fleet.admin.assert_fails_with("invite --role client --name pool --reusable", "wrong_role");
    let invite = fleet.admin.run("invite --role worker --name pool --reusable").succeeded().stdout;
    let start = |home: &str, options: &str| {
        let worker = lab.home(home).with("TOKI_JOIN", &invite).spawn(&format!("worker {options}"));
        worker.wait_for_stderr("connected to the coordinator");
        worker
    };
    fleet.admin.run("backup saved").succeeded();
    let joined_after_backup = start("b", "--replica b");
    fleet.kill_coordinator();
    fleet.admin.run("backup restore saved").succeeded();
    fleet.start("");
    assert!(joined_after_backup.finish().exited(125).stderr.contains("unauthenticated"));

    let (unnamed, named) = (start("a", ""), start("b", "--replica b"));
    assert_eq!(named.wait_for_stderr("joined as "), "pool.b");
    assert!(unnamed.wait_for_stderr("joined as ").starts_with("pool."));

    // The replacement starts with an empty home.
    named.signal(Signal::TERM);
    named.finish().succeeded();
    let replacement = start("c", "--replica b");
    assert_eq!(fleet.admin.json("workers").as_array().unwrap().len(), 2);

    let refusal = fleet.admin.assert_fails_with("workers drain pool", "not_found").to_string();
    assert!(refusal.contains("such as pool."), "{refusal}");
    fleet.admin.run("revoke pool.b").succeeded();
    assert!(replacement.finish().exited(125).stderr.contains("credential_revoked"));
    lab.home("c")
        .with("TOKI_JOIN", &invite)
        .assert_fails_with("worker --replica b", "credential_revoked");

    fleet.admin.run("revoke pool").succeeded();
    assert!(unnamed.finish().exited(125).stderr.contains("credential_revoked"));
    lab.home("d").with("TOKI_JOIN", &invite).assert_fails_with("worker", "invite_expired");
}

#[test]
fn a_worker_that_is_out_of_service_is_not_ready_and_has_a_metric() {
    let lab = Lab::new();
    let fleet = lab.fleet(MONITOR);
    let worker = fleet.worker("big1", MONITOR);
    let probes = lab.home("big1").path.join("worker/probes");
    fs::remove_dir_all(&probes).and_then(|()| fs::write(&probes, "")).unwrap();
    fleet.admin.within(lab.library("")).assert_fails_with("cargo -vV", "io_error");

    let series = "worker_out_of_service{worker=\"big1\",code=\"io_error\"}";
    assert_eq!(Monitor::of(fleet.coordinator.as_ref().unwrap()).metric(series), Some(1.0));
    Monitor::of(&worker).await_readiness("503 not ready: io_error");
}
