//! A soak test: many requests while the coordinator and the workers are killed at random.
//!
//! `TOKI_SOAK_REQUESTS` sets the number of requests, and `TOKI_SOAK_SEED` chooses the kills. Kills
//! are drawn for each request and not by the clock, so a slow machine gets no more of them.

use std::{
    collections::BTreeMap,
    env,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::Value;

use super::setup::{LONG_LEASE, text};
use crate::fixture::{ControlledCommand, Fleet, Home, Lab, Process, WAIT_TIMEOUT, until};

const WORKERS: [&str; 2] = ["big1", "big2"];
/// How many requests are kept under way: enough for a queue behind every worker.
const IN_FLIGHT: usize = 4;
const LEASE: &str = "--lease 2s";
/// The length of a long coordinator outage, which outlasts the lease.
const LONGEST_OUTAGE_MS: u64 = 2500;

type Counts = BTreeMap<String, usize>;

#[test]
fn under_random_kills_no_request_is_lost_doubled_or_stuck() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (requests, seed) = (setting("TOKI_SOAK_REQUESTS", 20), setting("TOKI_SOAK_SEED", 1));
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let fleet = lab.fleet(LEASE);
    let mut soak = Soak {
        lab: &lab,
        rng: Rng::with_seed(seed),
        workers: WORKERS.map(|name| Some(fleet.worker(name, ""))),
        user: fleet.login("client", "ada").within(&repo),
        fleet,
        kills: Counts::new(),
    };

    let (stop_counting, stop) = mpsc::channel();
    let counter = thread::spawn(move || count_runs(&controlled, &stop));
    let mut accepted: Vec<String> = Vec::new();
    for number in 0..requests as usize {
        if number >= IN_FLIGHT && !soak.ends(&accepted[number - IN_FLIGHT]) {
            break;
        }
        accepted.push(soak.submit_with_kills(number));
        if accepted.len().is_multiple_of(100) {
            println!("{} requests accepted; kills: {:?}", accepted.len(), soak.kills);
        }
    }
    soak.stop_faults(&accepted);
    // Closing this channel ends the thread that counts runs.
    drop(stop_counting);

    let result = soak.check(&accepted, &counter.join().unwrap());
    let SoakResult { lost, doubled, stuck, outcomes } = &result;
    println!(
        "seed {seed}, {} requests, kills {:?}, outcomes {outcomes:?}",
        accepted.len(),
        soak.kills
    );
    println!("lost {}, doubled {}, stuck {}", lost.len(), doubled.len(), stuck.len());
    assert!([lost, doubled, stuck].iter().all(|ids| ids.is_empty()), "{result:#?}");
    let verdicts = outcomes.keys().filter(|outcome| outcome.starts_with("completed"));
    assert_eq!(verdicts.collect::<Vec<_>>(), ["completed passed"], "a kill changed a verdict");
    assert!(outcomes["completed passed"] as u64 * 2 > requests, "too few completed to prove much");
}

/// The processes under test, and how often each kind has been killed.
struct Soak<'a> {
    lab: &'a Lab,
    rng: Rng,
    fleet: Fleet<'a>,
    workers: [Option<Process>; 2],
    user: Home,
    kills: Counts,
}

/// The requests that broke each guarantee, and the number of requests with each outcome.
#[derive(Debug, Default)]
struct SoakResult {
    /// Accepted and then forgotten, or completed with no run or no payload.
    lost: Vec<String>,
    /// Stored, run or published more than once.
    doubled: Vec<String>,
    /// Still queued or running after the faults have stopped.
    stuck: Vec<String>,
    outcomes: Counts,
}

impl Soak<'_> {
    /// Submits until the request is accepted, and may kill something meanwhile.
    fn submit_with_kills(&mut self, number: usize) -> String {
        let line = format!("--json --detach --key {number} cargo test -- --skip tag={number}");
        let mut first = Some(self.user.spawn(&line));
        thread::sleep(Duration::from_millis(self.rng.u64(..200)));
        let worker = self.rng.usize(..WORKERS.len());
        let (coordinator, worker) = match self.rng.u8(..20) {
            0..3 => (true, None),
            3..7 => (false, Some(worker)),
            7 => (true, Some(worker)),
            _ => (false, None),
        };
        if coordinator {
            self.fleet.kill_coordinator();
            *self.kills.entry("coordinator".to_owned()).or_default() += 1;
        }
        if let Some(index) = worker {
            self.workers[index] = None;
            *self.kills.entry("worker".to_owned()).or_default() += 1;
        }
        if coordinator {
            let is_long = self.rng.u8(..4) == 0;
            thread::sleep(Duration::from_millis(if is_long { LONGEST_OUTAGE_MS } else { 0 }));
            self.fleet.start(LEASE);
        }
        if let Some(index) = worker {
            let restarted = self.lab.home(WORKERS[index]).spawn("worker");
            self.workers[index].insert(restarted).wait_for_stderr("connected to the coordinator");
        }
        until("the request is accepted", || {
            let answer = first.take().unwrap_or_else(|| self.user.spawn(&line)).finish().json();
            let is_away = answer["error"]["code"] == "coordinator_unreachable";
            (!is_away).then(|| text(&answer, "request"))
        })
    }

    /// Waits until the request is neither queued nor running. Returns false on a time-out.
    fn ends(&self, request: &str) -> bool {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while is_active(&self.user.json(&format!("show {request}"))) {
            if Instant::now() > deadline {
                return false;
            }
            thread::sleep(Duration::from_millis(200));
        }
        true
    }

    /// Stops the faults and lets all work end. A worker that completes one more request has
    /// reported all its earlier ones.
    fn stop_faults(&mut self, accepted: &[String]) {
        self.fleet.start(LONG_LEASE);
        if accepted.iter().rev().take(IN_FLIGHT).all(|request| self.ends(request)) {
            for name in WORKERS {
                self.fleet
                    .coordinator
                    .as_ref()
                    .unwrap()
                    .wait_for_stderr(&format!("connected worker={name}"));
                self.user.run(&format!("--worker {name} cargo -vV")).succeeded();
            }
        }
    }

    /// Compares the accepted requests with the ledger, the outbox and the runs that were counted.
    fn check(&self, accepted: &[String], runs: &Counts) -> SoakResult {
        let admin = &self.fleet.admin;
        let [listed, outbox] = ["list", "outbox pending"]
            .map(|line| admin.json(&format!("{line} --limit {}", accepted.len() * 2 + 10)));
        let mut result = SoakResult::default();
        for (number, id) in accepted.iter().enumerate() {
            let tag = format!("tag={number}");
            let is_it = |summary: &&Value| summary["command"]["args"][3] == tag;
            let stored = listed.as_array().unwrap().iter().filter(is_it).count();
            let is_its = |entry: &&Value| entry["payload"]["request"] == *id;
            let payloads = outbox.as_array().unwrap().iter().filter(is_its).count();
            let runs = runs.get(&number.to_string()).copied().unwrap_or(0);
            let found = listed.as_array().unwrap().iter().find(|listed| listed["request"] == *id);
            let Some(summary) = found.filter(is_it) else {
                result.lost.push(id.clone());
                continue;
            };
            let is_completed = summary["state"] == "completed";
            if is_completed && runs.min(payloads) == 0 {
                result.lost.push(id.clone());
            }
            if stored.max(runs) > 1 || payloads > usize::from(is_completed) {
                result.doubled.push(id.clone());
            }
            if is_active(summary) {
                result.stuck.push(id.clone());
            }
            let words = ["state", "code", "verdict"].map(|field| summary[field].as_str());
            let outcome = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
            if summary["state"] == "failed" || is_completed && summary["verdict"] != "passed" {
                println!("{summary}");
            }
            *result.outcomes.entry(outcome).or_default() += 1;
        }
        result
    }
}

fn is_active(summary: &Value) -> bool {
    summary["state"] == "queued" || summary["state"] == "running"
}

/// Counts the runs under each tag, until the other end of `stop` is dropped. Each run is held for
/// a moment, so that kills find commands running.
fn count_runs(controlled: &ControlledCommand, stop: &mpsc::Receiver<()>) -> Counts {
    let mut runs = Counts::new();
    loop {
        let visits: Vec<_> = std::iter::from_fn(|| controlled.waiting()).collect();
        for controlled_run in &visits {
            *runs.entry(controlled_run.tag.clone()).or_default() += 1;
        }
        let pause = stop.recv_timeout(Duration::from_millis(30));
        if pause == Err(RecvTimeoutError::Disconnected) && visits.is_empty() {
            return runs;
        }
    }
}
