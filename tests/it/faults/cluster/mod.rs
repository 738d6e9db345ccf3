//! A scaled fleet under faults: coordinators are killed in turn, links are cut, and `gc` runs.
//!
//! `TOKI_CLUSTER_REQUESTS` and `TOKI_CLUSTER_WORKERS` set its size. However small that is, requests
//! are submitted until each coordinator has been killed once. `TOKI_CLUSTER_LEASE` is in seconds,
//! and a machine with few cores for its workers needs a longer one.

mod layout;
mod network;

use std::{
    collections::BTreeMap,
    env, fs,
    path::PathBuf,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::Value;

use self::layout::Cluster;
use super::setup::text;
use crate::fixture::{Home, Lab, Repo, incompressible_bytes, until};

/// Short retention, so that `gc` has work to do. Requests and logs stay long enough for a client
/// to reconnect.
const OPTIONS: &str = "--client-timeout 1h --keep-sources 1ms --keep-logs 3m --keep-requests 10m";
/// How long a coordinator is disconnected. It is brief, since the coordinator may hold the ledger's
/// locks. A worker is disconnected for longer than its lease.
const COORDINATOR_CUT: Duration = Duration::from_secs(1);
const COMMITS: usize = 8;

/// The test program. It appends its number to a file, and prints [`expected_output`]'s lines in two
/// halves.
const PROGRAM: &str = r#"fn main() {
    use std::io::Write;
    let argument = |name| std::env::args().find_map(|arg| arg.strip_prefix(name)?.parse::<usize>().ok());
    let (number, lines) = (argument("--number=").unwrap(), argument("--lines=").unwrap());
    let mut runs = std::fs::File::options().append(true).create(true).open("RUNS").unwrap();
    runs.write_all(format!("{number}\n").as_bytes()).unwrap();
    for half in [0..lines / 2, lines / 2..lines] {
        print!("{}", half.map(|line| format!("{number} {line:09}\n")).collect::<String>());
        std::thread::sleep(std::time::Duration::from_millis(150));
    }
}"#;

#[test]
#[ignore = "needs namespaces, HAProxy, PostgreSQL and SeaweedFS"]
fn under_cluster_faults_no_request_is_lost_doubled_or_stuck() {
    network::isolated(|| {
        let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
        let requests: usize = setting("TOKI_CLUSTER_REQUESTS", 12);
        let workers = setting("TOKI_CLUSTER_WORKERS", 3);
        let lease = Duration::from_secs(setting("TOKI_CLUSTER_LEASE", 4) as u64);
        let lab = Lab::new();
        let mut cluster = Cluster::start(&lab, workers, &format!("{OPTIONS} --lease {lease:?}"));
        let users = Users::new(&lab, &cluster.admin);

        let (started, mut rounds, mut collected) = (Instant::now(), 0, 0);
        thread::scope(|scope| {
            // More users than workers, so that there is a queue.
            let threads: Vec<_> = (0..workers + 2).map(|_| scope.spawn(|| users.work())).collect();
            let _stop_users = StopOnDrop(&users.is_over);
            while rounds < 3 || users.begun.load(Relaxed) < requests {
                let finished = users.finished.load(Relaxed);
                until("work goes on", || {
                    assert!(!threads.iter().any(|thread| thread.is_finished()), "a user failed");
                    (users.finished.load(Relaxed) > finished).then_some(())
                });
                collected += inject_faults(&mut cluster, rounds, lease);
                rounds += 1;
                println!("round {rounds}: {} requests have finished", users.finished.load(Relaxed));
            }
        });

        let count = users.begun.load(Relaxed);
        let attempts = assert_each_ran_once(&users, &cluster.admin, count);
        assert!(collected > 0, "gc had nothing to delete, which proves nothing");
        println!(
            "{count} requests on {workers} workers in {:.0?}, with {rounds} rounds of faults, \
             {collected} sources and logs collected, {attempts} attempts, {} retries and {} clients started again: none lost, doubled or stuck",
            started.elapsed(),
            users.retries.load(Relaxed),
            users.restarts.load(Relaxed),
        );
    });
}

/// Injects one round of faults, and returns the number of sources and logs that `gc` deleted.
/// Every fourth round stops a coordinator with `SIGTERM`, as a rolling upgrade would.
fn inject_faults(cluster: &mut Cluster, round: usize, lease: Duration) -> u64 {
    let Cluster { workers, coordinators, admin, .. } = cluster;
    let (_, worker) = &workers[round % workers.len()];
    worker.disconnect();
    let cut_at = Instant::now();

    let coordinator = &mut coordinators[round % 3];
    coordinator.end(if round % 4 == 3 { Signal::TERM } else { Signal::KILL });
    let collected = until("gc has run", || {
        let collection = admin.json("gc");
        ["sources", "logs"].iter().map(|kind| collection[kind]["deleted"]["count"].as_u64()).sum()
    });
    coordinator.start();

    let neighbour = &coordinators[(round + 1) % 3].host;
    neighbour.disconnect();
    thread::sleep(COORDINATOR_CUT);
    neighbour.connect();

    thread::sleep((lease + Duration::from_secs(1)).saturating_sub(cut_at.elapsed()));
    worker.connect();
    collected
}

/// The state shared by the threads that submit and follow requests.
struct Users {
    home: Home,
    /// The file to which each run appends its request's number.
    runs: PathBuf,
    commits: [String; COMMITS],
    begun: AtomicUsize,
    finished: AtomicUsize,
    restarts: AtomicUsize,
    retries: AtomicUsize,
    is_over: AtomicBool,
}

impl Users {
    fn new(lab: &Lab, admin: &Home) -> Self {
        let manifest = "[package]\nname = \"shop\"\nedition = \"2024\"\n\
                        [[test]]\nname = \"prints\"\nharness = false\n";
        let program = PROGRAM.replace("RUNS", lab.path("runs").to_str().unwrap());
        let lock = "version = 4\n\n[[package]]\nname = \"shop\"\nversion = \"0.0.0\"\n";
        let files = [("Cargo.toml", manifest), ("Cargo.lock", lock), ("tests/prints.rs", &program)];
        let repo: Repo = lab.repo("shop", &files);
        // Each source is large enough to travel through the bucket, and none makes Cargo build
        // again.
        let mut data = incompressible_bytes(COMMITS * 100_000);
        let commits = [(); COMMITS].map(|()| {
            repo.write("data", data.split_off(data.len() - 100_000));
            repo.commit()
        });
        let token = admin.run("token --role client --name ada").succeeded().stdout;
        Self {
            home: lab.home("ada").within(&repo).with("TOKI_TOKEN", &token),
            runs: lab.path("runs"),
            commits,
            begun: 0.into(),
            finished: 0.into(),
            restarts: 0.into(),
            retries: 0.into(),
            is_over: false.into(),
        }
    }

    fn work(&self) {
        while !self.is_over.load(Relaxed) {
            self.follow(self.begun.fetch_add(1, Relaxed));
            self.finished.fetch_add(1, Relaxed);
        }
    }

    /// Follows a request to its end. A client that gives up is started again with the same key.
    fn follow(&self, number: usize) {
        let (lines, expected) = expected_output(number);
        let commit = &self.commits[number / 6 % COMMITS];
        let line = format!(
            "--key {number} --commit {commit} --warm cargo test --locked -- --number={number} --lines={lines}"
        );
        until(&format!("request {number} completes"), || {
            let ran = self.home.run(&line);
            assert!(expected.starts_with(&ran.stdout), "request {number} has a wrong log: {ran}");
            if ran.status == Some(123) || ran.stderr.contains("(coordinator_unreachable)") {
                self.restarts.fetch_add(1, Relaxed);
                self.retry_if_never_spawned(number, &self.home.json(&line));
                return None;
            }
            let ran = ran.succeeded();
            assert!(ran.stdout == expected, "request {number} has a short log: {ran}");
            Some(())
        });
    }

    /// Retries a request whose worker was lost, after checking that its command never ran.
    ///
    /// A disconnection may lose the answer to `begin` and outlast the lease. The ledger must then
    /// assume that the command began, and only its user may run it again.
    fn retry_if_never_spawned(&self, number: usize, summary: &Value) {
        if summary["code"] != "worker_lost" {
            return;
        }
        let runs = fs::read_to_string(&self.runs).unwrap_or_default();
        assert!(
            !runs.lines().any(|run| run == number.to_string()),
            "an outcome is lost: {summary}"
        );
        let [request, attempt] = ["request", "attempt"].map(|field| text(summary, field));
        self.home.run(&format!("retry {request} --attempt {attempt}"));
        self.retries.fetch_add(1, Relaxed);
    }
}

/// Returns the number of lines that a request prints, and their text. Every fifth log is too large
/// to be stored in the ledger.
fn expected_output(number: usize) -> (usize, String) {
    let lines = if number.is_multiple_of(5) { 15_000 } else { 20 };
    (lines, (0..lines).map(|line| format!("{number} {line:09}\n")).collect())
}

/// Asserts that each request is stored once, ran once, and has one passing payload. Returns the
/// number of attempts.
fn assert_each_ran_once(users: &Users, admin: &Home, count: usize) -> usize {
    let fetch = |line: &str| {
        until(line, || admin.json(&format!("{line} --limit {}", count * 2)).as_array().cloned())
    };
    let number_in = |document: &Value| {
        let args = document["command"]["args"].as_array().unwrap().iter();
        args.filter_map(Value::as_str).find_map(|arg| arg.strip_prefix("--number=")?.parse().ok())
    };
    let (requests, outbox) = (fetch("list"), fetch("outbox pending"));
    let payloads = || outbox.iter().map(|entry| &entry["payload"]);
    let passes = requests.iter().filter(|summary| summary["verdict"] == "passed");
    let runs = fs::read_to_string(&users.runs).unwrap();
    for (what, numbers) in [
        ("requests", requests.iter().map(number_in).collect::<Vec<Option<usize>>>()),
        ("passes", passes.map(number_in).collect()),
        ("runs", runs.lines().map(|line| line.parse().ok()).collect()),
        ("payloads", payloads().map(number_in).collect()),
    ] {
        let mut times: BTreeMap<_, _> = (0..count).map(|number| (Some(number), 0)).collect();
        for number in numbers {
            *times.entry(number).or_insert(1) += 1;
        }
        times.retain(|_, times| *times != 1);
        assert!(times.is_empty(), "these have other than one of the {what}: {times:?}");
    }
    payloads().map(|payload| payload["attempts"].as_array().unwrap().len()).sum()
}

/// Sets a flag when dropped, which stops the users' threads even if the test panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
