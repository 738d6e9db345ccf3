//! The cluster's users, who submit numbered requests and follow each until it has passed.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::Value;
use toki_model::Partition;

use crate::{
    faults::{
        coverage::Coverage,
        setup::{LONG_LEASE, WORKER, text},
    },
    fixture::{Home, Lab, Repo, WAIT_TIMEOUT, incompressible_bytes, until},
};

const COMMITS: usize = 8;

/// The suites, by the shards that run them in a sharded request.
const SUITES: [u32; 2] = [1, 2];

/// The program of each suite. It appends its request's number and its own to a file, and prints its
/// half of [`expected_output`]'s lines, with a pause in the middle.
const PROGRAM: &str = r#"fn main() {
    use std::io::Write;
    let argument = |name| std::env::args().find_map(|arg| arg.strip_prefix(name)?.parse::<usize>().ok());
    let (number, lines) = (argument("--number=").unwrap(), argument("--lines=").unwrap());
    let mut runs = std::fs::File::options().append(true).create(true).open("RUNS").unwrap();
    runs.write_all(format!("{number} SUITE\n").as_bytes()).unwrap();
    for quarter in [2 * SUITE - 2, 2 * SUITE - 1] {
        let quarter = lines * quarter / 4..lines * (quarter + 1) / 4;
        print!("{}", quarter.map(|line| format!("{number} {line:09}\n")).collect::<String>());
        std::thread::sleep(std::time::Duration::from_millis(75));
    }
}"#;

/// The state shared by the threads that submit and follow requests.
pub(super) struct Users {
    home: Home,
    /// The file to which each run of a suite appends its request's number and its own.
    runs: PathBuf,
    commits: [String; COMMITS],
    pub(super) begun: AtomicUsize,
    pub(super) finished: AtomicUsize,
    pub(super) restarts: AtomicUsize,
    pub(super) retries: AtomicUsize,
    /// The requests that were submitted anew, because their sources expired before a retry.
    pub(super) replaced: Mutex<Vec<String>>,
    /// The runs of the replaced requests: those of the shards that had completed.
    replaced_runs: Mutex<Vec<(usize, u32)>>,
    pub(super) coverage: Mutex<Coverage>,
    pub(super) is_over: AtomicBool,
}

impl Users {
    pub(super) fn new(lab: &Lab, admin: &Home) -> Self {
        let lock = "version = 4\n\n[[package]]\nname = \"shop\"\nversion = \"0.0.0\"\n";
        let repo: Repo = lab.repo("shop", &[("Cargo.lock", lock)]);
        let mut manifest = "[package]\nname = \"shop\"\nedition = \"2024\"\n".to_owned();
        let program = PROGRAM.replace("RUNS", lab.path("runs").to_str().unwrap());
        for suite in SUITES {
            // Cargo runs suites in the order of their names.
            let partition = Partition::new(SUITES.len() as u32, true);
            let is_own = |name: &String| partition.home(&format!("shop::{name}")) == suite;
            let name = (0..).map(|number| format!("s{suite}_{number}")).find(is_own).unwrap();
            repo.write(&format!("tests/{name}.rs"), program.replace("SUITE", &suite.to_string()));
            manifest += &format!("[[test]]\nname = \"{name}\"\nharness = false\n");
        }
        repo.write("Cargo.toml", manifest);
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
            replaced: Mutex::default(),
            replaced_runs: Mutex::default(),
            coverage: Mutex::default(),
            is_over: false.into(),
        }
    }

    /// Submits and follows one request after another, until `is_over` is set.
    pub(super) fn work(&self) {
        while !self.is_over.load(Relaxed) {
            self.follow(self.begun.fetch_add(1, Relaxed));
            self.finished.fetch_add(1, Relaxed);
        }
    }

    /// Returns the arguments that run the program with this number, under this idempotency key.
    fn line(&self, number: usize, key: &str) -> String {
        let (commit, (lines, _)) = (&self.commits[number / 6 % COMMITS], expected_output(number));
        let shards = if number % 4 == 2 { SUITES.len() } else { 1 };
        format!(
            "--key {key} --commit {commit} --warm --shards {shards} \
             cargo test --locked -- --number={number} --lines={lines}"
        )
    }

    /// Follows a request to its end. A client that gives up is started again with the same key.
    fn follow(&self, number: usize) {
        let (_, expected) = expected_output(number);
        let mut line = self.line(number, &number.to_string());
        let (deadline, mut last_retry) = (Instant::now() + WAIT_TIMEOUT, Value::Null);
        loop {
            let ran = self.home.run(&line);
            assert!(expected.starts_with(&ran.stdout), "request {number} has a wrong log: {ran}");
            if ran.status != Some(123) && !ran.stderr.contains("(coordinator_unreachable)") {
                let ran = ran.succeeded();
                assert!(ran.stdout == expected, "request {number} has a short log: {ran}");
                let summary = self.home.json(&line);
                return self.coverage.lock().add(&summary);
            }
            self.restarts.fetch_add(1, Relaxed);
            let summary = self.home.json(&line);
            if summary["code"] == "worker_lost" {
                last_retry = self.retry_never_spawned(number, &summary);
                // `gc` keeps a source only for a request that is queued or leased. Once it has
                // gone, the user must submit a new request.
                if last_retry["error"]["code"] == "source_expired" {
                    let request = text(&summary, "request");
                    line = self.line(number, &format!("after-{request}"));
                    self.replaced.lock().push(request);
                    let runs = self.current_runs().into_iter().filter(|it| it.0 == number);
                    self.replaced_runs.lock().extend(runs);
                }
            }
            assert!(
                Instant::now() < deadline,
                "gave up waiting until request {number} completes\n\
                 last summary: {summary}\nlast retry: {last_retry}\nlast client: {ran}"
            );
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Returns the request's number and the suite of each run so far, but for the replaced requests'.
    fn current_runs(&self) -> Vec<(usize, u32)> {
        let replaced = self.replaced_runs.lock();
        let text = fs::read_to_string(&self.runs).unwrap_or_default();
        let runs = text.lines().map(|line| line.split_once(' ').unwrap());
        let mut runs =
            Vec::from_iter(runs.map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap())));
        for run in replaced.iter() {
            runs.remove(runs.iter().position(|it| it == run).unwrap());
        }
        runs
    }

    /// Retries a request whose worker was lost, after checking that only shards with a receipt have
    /// run. Returns the document that `toki retry` prints, or null if the worker was only late.
    ///
    /// A disconnection may lose the answer to `begin` and outlast the lease. The ledger must then
    /// assume that the command began, and only its user may run it again.
    fn retry_never_spawned(&self, number: usize, summary: &Value) -> Value {
        let [request, attempt] = ["request", "attempt"].map(|field| text(summary, field));
        for (_, suite) in self.current_runs().iter().filter(|it| it.0 == number) {
            let Some(shard) = summary["shards"][*suite as usize - 1].as_str() else {
                self.home.await_state(&request, "completed");
                return Value::Null;
            };
            self.home.await_state(shard, "completed");
        }
        self.retries.fetch_add(1, Relaxed);
        self.home.json(&format!("retry {request} --attempt {attempt}"))
    }

    /// Asserts that each request is stored once, ran each suite once, and has one passing payload. A
    /// replaced request must have stayed as it was. Returns the number of attempts.
    pub(super) fn assert_each_ran_once(&self, admin: &Home) -> usize {
        let (count, replaced) = (self.begun.load(Relaxed), self.replaced.lock());
        let fetch = |line: &str| {
            until(line, || {
                admin
                    .json(&format!("{line} --limit {}", count * 2 + replaced.len()))
                    .as_array()
                    .cloned()
            })
        };
        let number_in = |document: &Value| {
            let args = document["command"]["args"].as_array().unwrap().iter();
            args.filter_map(Value::as_str)
                .find_map(|arg| arg.strip_prefix("--number=")?.parse().ok())
        };
        let (mut requests, outbox) = (fetch("list"), fetch("outbox pending"));
        for id in replaced.iter() {
            let index = requests.iter().position(|summary| summary["request"] == *id);
            let summary = requests.remove(index.expect("a replaced request is lost"));
            assert_eq!(summary["code"], "worker_lost", "{summary}");
        }
        let payloads = || outbox.iter().map(|entry| &entry["payload"]);
        let passes = requests.iter().filter(|summary| summary["verdict"] == "passed");
        let runs = self.current_runs();
        let runs_of = |suite| runs.iter().filter(|it| it.1 == suite).map(|it| Some(it.0)).collect();
        for (what, numbers) in [
            ("requests", requests.iter().map(number_in).collect::<Vec<Option<usize>>>()),
            ("passes", passes.map(number_in).collect()),
            ("runs of the first suite", runs_of(SUITES[0])),
            ("runs of the second suite", runs_of(SUITES[1])),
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
}

/// Returns the number of lines that a request prints, and their text. Every fifth log is too large
/// to be stored in the ledger.
fn expected_output(number: usize) -> (usize, String) {
    let lines = if number.is_multiple_of(5) { 15_000 } else { 20 };
    (lines, (0..lines).map(|line| format!("{number} {line:09}\n")).collect())
}

/// Forces a sequence that the cluster's faults produce only rarely.
#[test]
fn a_request_that_never_spawned_is_retried_or_replaced_if_gc_has_deleted_its_source() {
    let lab = Lab::new();
    let fleet = lab.fleet(&format!("{LONG_LEASE} --keep-sources 1ms"));
    let (admin, users) = (&fleet.admin, Users::new(&lab, &fleet.admin));
    let mut worker = fleet.worker(WORKER, "");
    for is_collected in [false, true] {
        let number = users.begun.fetch_add(1, Relaxed);
        drop(worker);
        let crashing = lab.home(WORKER).with("TOKI_KILL_AT", "spawning").spawn("worker");
        crashing.wait_for_stderr("connected to the coordinator");
        let request = users.home.detach(&users.line(number, &number.to_string()));
        crashing.finish();
        worker = lab.home(WORKER).spawn("worker");
        users.home.run(&format!("wait {request}")).exited(123);
        if is_collected {
            admin.run("gc").succeeded();
        }

        users.follow(number);
        assert_eq!(users.replaced.lock().contains(&request), is_collected);
    }
    assert_eq!(users.assert_each_ran_once(admin), 3);
}
