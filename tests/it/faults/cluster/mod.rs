//! A scaled fleet under faults: coordinators are killed in turn, links are cut, workspaces are
//! dropped, and `gc` runs.
//!
//! `TOKI_CLUSTER_REQUESTS` and `TOKI_CLUSTER_WORKERS` set its size. However small that is, requests
//! are submitted until each coordinator has been killed once, and shards and a seed have been used.
//! `TOKI_CLUSTER_LEASE` is in seconds, and a machine with few cores for its workers needs a longer
//! one.

mod layout;
mod network;
mod users;

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::Value;

use self::{layout::Cluster, users::Users};
use crate::fixture::{Home, Lab, until};

/// Short retention, so that `gc` has work to do. Requests and logs stay long enough for a client
/// to reconnect. Every build is worth a seed.
const OPTIONS: &str =
    "--client-timeout 1h --keep-sources 1ms --keep-logs 3m --keep-requests 10m --seed-after 1ms";
/// How long a coordinator is disconnected. It is brief, since the coordinator may hold the ledger's
/// locks. A worker is disconnected for longer than its lease.
const COORDINATOR_CUT: Duration = Duration::from_secs(1);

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
            while rounds < 3
                || users.coverage.lock().needs_more(users.begun.load(Relaxed), requests)
            {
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
        let attempts = users.assert_each_ran_once(&cluster.admin);
        assert!(collected > 0, "gc had nothing to delete, which proves nothing");
        println!(
            "{count} requests on {workers} workers in {:.0?}, of which {}, with {rounds} rounds of faults, \
             {collected} sources and logs collected, {attempts} attempts, {} retries, {} requests replaced \
             and {} clients started again: none lost, doubled or stuck",
            started.elapsed(),
            users.coverage.lock(),
            users.retries.load(Relaxed),
            users.replaced.lock().len(),
            users.restarts.load(Relaxed),
        );
    });
}

/// Injects one round of faults, and returns the number of sources and logs that `gc` deleted.
/// Every fourth round stops a coordinator with `SIGTERM`, as a rolling upgrade would, and deletes the
/// seeds.
fn inject_faults(cluster: &mut Cluster, round: usize, lease: Duration) -> u64 {
    let Cluster { workers, coordinators, admin, .. } = cluster;
    let is_fourth = round % 4 == 3;
    drop_workspaces(admin, &format!("pool.{}", (round + 1) % workers.len()), is_fourth);
    let (_, worker) = &workers[round % workers.len()];
    worker.disconnect();
    let cut_at = Instant::now();

    let coordinator = &mut coordinators[round % 3];
    coordinator.end(if is_fourth { Signal::TERM } else { Signal::KILL });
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

/// Drops the idle workspaces. `machine` is drained meanwhile, so that it has no busy one left, and
/// its next request starts from a seed or publishes one.
fn drop_workspaces(admin: &Home, machine: &str, with_seeds: bool) {
    let run = |line: &str| until(line, || (admin.run(line).status == Some(0)).then_some(()));
    run(&format!("workers drain {machine}"));
    until("the machine is idle", || {
        let is_idle = |it: &Value| it["name"] == machine && it["state"] == "drained";
        admin.json("workers").as_array()?.iter().any(is_idle).then_some(())
    });
    // It exits 1 if another worker is still away.
    admin.run(if with_seeds { "workspaces drop --all --seeds" } else { "workspaces drop --all" });
    run(&format!("workers resume {machine}"));
}

/// Sets a flag when dropped, which stops the users' threads even if the test panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
