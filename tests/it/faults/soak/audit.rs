//! Compares the soak test's accepted requests with the ledger, the outbox and the counted runs.

use serde_json::Value;

use super::{Counts, is_active};
use crate::fixture::Home;

/// The requests that broke each guarantee, and the number of requests with each outcome.
#[derive(Debug, Default)]
pub(super) struct Audit {
    /// Accepted and then forgotten, or completed with no payload or with a test that never ran.
    pub(super) lost: Vec<String>,
    /// Stored or published more than once, or with a test that ran more than once.
    pub(super) doubled: Vec<String>,
    /// Still queued or running after the faults have stopped, or with a shard that is.
    pub(super) stuck: Vec<String>,
    pub(super) outcomes: Counts,
}

impl Audit {
    /// Checks each request, whose tag is its place in `accepted`. `runs` has one entry for each test.
    pub(super) fn of(admin: &Home, accepted: &[String], runs: &[Counts]) -> Self {
        let [listed, outbox] = ["list", "outbox pending"].map(|line| {
            let listing = admin.json(&format!("{line} --limit {}", accepted.len() * 2 + 10));
            listing.as_array().unwrap().clone()
        });
        let mut audit = Self::default();
        for (number, id) in accepted.iter().enumerate() {
            let tag = format!("tag={number}");
            let is_it = |document: &&Value| document["command"]["args"][3] == tag;
            let stored = Vec::from_iter(listed.iter().filter(is_it));
            let payloads = outbox.iter().map(|entry| &entry["payload"]).filter(is_it).count();
            let Some(summary) = stored.iter().find(|summary| summary["request"] == *id) else {
                audit.lost.push(id.clone());
                continue;
            };
            let runs = runs.iter().map(|runs| runs.get(&number.to_string()).copied().unwrap_or(0));
            let counts = Vec::from_iter(runs.chain([stored.len(), payloads]));
            let is_completed = summary["state"] == "completed";
            if is_completed && counts.contains(&0) {
                audit.lost.push(id.clone());
            }
            if counts.iter().any(|count| *count > 1) || payloads > usize::from(is_completed) {
                audit.doubled.push(id.clone());
            }
            let shards = summary["shards"].as_array().into_iter().flatten();
            let mut shards = shards.map(|id| admin.json(&format!("show {}", id.as_str().unwrap())));
            if is_active(summary) || shards.any(|shard| is_active(&shard)) {
                audit.stuck.push(id.clone());
            }
            let words = ["state", "code", "verdict"].map(|field| summary[field].as_str());
            let outcome = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
            if summary["state"] == "failed" || is_completed && summary["verdict"] != "passed" {
                println!("{summary}");
            }
            *audit.outcomes.entry(outcome).or_default() += 1;
        }
        audit
    }
}
