//! A soak test: many requests, some of them sharded, while the coordinator and the workers are
//! killed at random. Some workers come back with no workspace, and so start from seeds.
//!
//! `TOKI_SOAK_REQUESTS` sets the number of requests, and `TOKI_SOAK_SEED` chooses the kills. Kills
//! are drawn for each request and not by the clock, so a slow machine gets no more of them.

mod audit;
mod project;

use std::{
    collections::BTreeMap,
    env, fs, thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::Value;

use self::{
    audit::Audit,
    project::{Project, SHARDS},
};
use super::{
    coverage::Coverage,
    setup::{LONG_LEASE, text},
};
use crate::fixture::{Fleet, Home, Lab, Process, WAIT_TIMEOUT, until};

const WORKERS: [&str; 2] = ["big1", "big2"];
/// How many requests are kept under way: enough for a queue behind every worker.
const IN_FLIGHT: usize = 4;
const OPTIONS: &str = "--lease 2s --seed-after 1ms";
/// The length of a long coordinator outage, which outlasts the lease.
const LONGEST_OUTAGE_MS: u64 = 2500;
/// How many requests have each source.
const REQUESTS_PER_EDIT: usize = 10;
/// After how many requests the seeds are deleted, so that one is published again.
const REQUESTS_PER_SEED: usize = 40;

type Counts = BTreeMap<String, usize>;

#[test]
fn under_random_kills_no_request_is_lost_doubled_or_stuck() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (requests, seed) = (setting("TOKI_SOAK_REQUESTS", 20), setting("TOKI_SOAK_SEED", 1));
    let lab = Lab::new();
    let (project, fleet) = (Project::new(&lab), lab.fleet(OPTIONS));
    let mut soak = Soak {
        lab: &lab,
        rng: Rng::with_seed(seed),
        workers: WORKERS.map(|name| Some(fleet.worker(name, ""))),
        user: fleet.login("client", "ada").within(&project.repo),
        fleet,
        kills: Counts::new(),
    };

    let (mut accepted, mut coverage) = (Vec::<String>::new(), Coverage::default());
    while coverage.needs_more(accepted.len(), requests as usize) {
        let number = accepted.len();
        if let Some(earlier) = number.checked_sub(IN_FLIGHT) {
            let Some(summary) = soak.wait_for_end(&accepted[earlier]) else { break };
            coverage.add(&summary);
        }
        project.set_value(number / REQUESTS_PER_EDIT);
        accepted.push(soak.submit_with_kills(number));
        if accepted.len().is_multiple_of(REQUESTS_PER_SEED) {
            soak.fleet.admin.run("workspaces drop --all --seeds");
            println!("{} requests accepted; kills: {:?}", accepted.len(), soak.kills);
        }
    }
    soak.stop_faults();

    let audit = Audit::of(&soak.fleet.admin, &accepted, &project.into_runs());
    let Audit { lost, doubled, stuck, outcomes } = &audit;
    println!("seed {seed}, {} requests, {coverage}", accepted.len());
    println!("kills {:?}, outcomes {outcomes:?}", soak.kills);
    println!("lost {}, doubled {}, stuck {}", lost.len(), doubled.len(), stuck.len());
    assert!([lost, doubled, stuck].iter().all(|ids| ids.is_empty()), "{audit:#?}");
    let verdicts = outcomes.keys().filter(|outcome| outcome.starts_with("completed"));
    assert_eq!(verdicts.collect::<Vec<_>>(), ["completed passed"], "a kill changed a verdict");
    assert!(outcomes["completed passed"] * 2 > accepted.len(), "too few completed to prove much");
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

impl Soak<'_> {
    /// Submits until the request is accepted, and may kill something meanwhile.
    fn submit_with_kills(&mut self, number: usize) -> String {
        let shards = if number % 4 == 1 { SHARDS } else { 1 };
        let line = format!(
            "--json --detach --key {number} --shards {shards} cargo test -- --skip tag={number}"
        );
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
            self.fleet.start(OPTIONS);
        }
        if let Some(index) = worker {
            self.restart_worker(index);
        }
        until("the request is accepted", || {
            let answer = first.take().unwrap_or_else(|| self.user.spawn(&line)).finish().json();
            let is_away = answer["error"]["code"] == "coordinator_unreachable";
            (!is_away).then(|| text(&answer, "request"))
        })
    }

    /// Starts a worker that has been killed, half the time without its workspaces.
    fn restart_worker(&mut self, index: usize) {
        let home = self.lab.home(WORKERS[index]);
        if self.rng.bool() {
            // The killed worker's command may still be writing there.
            let workspaces = home.path.join("worker/workspaces");
            until("the workspaces are deleted", || fs::remove_dir_all(&workspaces).ok());
        }
        let restarted = self.workers[index].insert(home.spawn("worker"));
        restarted.wait_for_stderr("connected to the coordinator");
    }

    /// Waits until the request is neither queued nor running, and returns its summary. Returns `None`
    /// on a time-out.
    fn wait_for_end(&self, request: &str) -> Option<Value> {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while Instant::now() < deadline {
            let summary = self.user.json(&format!("show {request}"));
            if !is_active(&summary) {
                return Some(summary);
            }
            thread::sleep(Duration::from_millis(200));
        }
        None
    }

    /// Stops the faults and lets all work end. A worker that completes one more request has
    /// reported all its earlier ones, and such a report may let a run's shards start.
    fn stop_faults(&mut self) {
        self.fleet.start(LONG_LEASE);
        if self.all_requests_end() {
            for name in WORKERS {
                let coordinator = self.fleet.coordinator.as_ref().unwrap();
                coordinator.wait_for_stderr(&format!("connected worker={name}"));
                self.user.run(&format!("--worker {name} cargo -vV")).succeeded();
            }
            self.all_requests_end();
        }
    }

    /// Waits until no request is queued or running. Returns false on a time-out.
    fn all_requests_end(&self) -> bool {
        ["queued", "running"].iter().all(|state| {
            let active = self.user.json(&format!("list --state {state}"));
            let mut active = active.as_array().unwrap().iter();
            active.all(|summary| self.wait_for_end(&text(summary, "request")).is_some())
        })
    }
}

fn is_active(summary: &Value) -> bool {
    summary["state"] == "queued" || summary["state"] == "running"
}
