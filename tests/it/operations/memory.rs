//! Tests that oversized input is refused at the default limits, by processes whose memory is capped.

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;
use toki_model::Role;

use super::{access::bearer, limits::upload, peer::Peer};
use crate::fixture::{Lab, Process, Repo, WAIT_TIMEOUT, isolated_command};

/// Limits a process's data memory to 192 MiB. Its children inherit the limit.
fn cap_memory(process: &Process) {
    let cap = Some(192 << 20);
    let pid = Pid::from_raw(process.id().cast_signed());
    prlimit(pid, Resource::Data, Rlimit { current: cap, maximum: cap }).unwrap();
}

#[test]
fn each_stated_limit_is_refused_under_a_memory_cap() {
    let lab = Lab::new();
    let repo = lab.library("");
    // A thread's stack counts towards the cap, so their number must not depend on the machine.
    let fleet = lab.fleet_in(lab.home("server").with("TOKIO_WORKER_THREADS", "2"), "--lease 1h");
    cap_memory(fleet.coordinator.as_ref().unwrap());
    let token = bearer(&lab, &fleet, Role::Client, "ada");

    // The refusal must arrive after only the first byte of the body is sent.
    let report = "POST /v1/reports?project=shop";
    for (route, length, code) in [
        ("POST /v1/requests", (1_u64 << 20) + 1, "request_too_large"),
        ("POST /v1/join", 1 << 40, "request_too_large"),
        (&upload(b""), (10 << 30) + 1, "source_too_large"),
        (report, (256 << 20) + 1, "report_too_large"),
    ] {
        let mut peer = Peer::of(&fleet);
        peer.begin(route, &token, &[&format!("content-length: {length}")]).write("<");
        assert_eq!(peer.response().refusal(), (413, code), "{route}");
    }
    let mut unstated = Peer::of(&fleet);
    unstated.begin("POST /v1/requests", &token, &["transfer-encoding: chunked"]);
    unstated.write("ffffffffff\r\n").write(vec![b' '; 2 << 20]);
    assert_eq!(unstated.response().refusal(), (413, "request_too_large"));
    let deep = format!("<testsuites>{}", "<testsuite>".repeat(128));
    assert_eq!(Peer::of(&fleet).call(report, &token, &deep).refusal(), (413, "report_too_large"));

    // Toki's client must report such a refusal, although it is still sending.
    let ada = fleet.login("client", "ada").within(&repo);
    fs::File::create(lab.path("huge.xml")).unwrap().set_len(1 << 30).unwrap();
    let capped = |line: &str| {
        let client = ada.spawn(&format!("--json {line}"));
        cap_memory(&client);
        client.finish().stdout
    };
    assert!(capped("ingest ../huge.xml").contains("report_too_large"));

    let _worker = fleet.worker("big1", "");
    fleet.admin.run("workers drain big1").succeeded();
    ada.detach("cargo -vV");
    let ledger = rusqlite::Connection::open(fleet.admin.path.join("coordinator/ledger.sqlite"));
    let ledger = ledger.unwrap();
    ledger.busy_timeout(WAIT_TIMEOUT).unwrap();
    // Admission checks this counter, and does not read the queued requests.
    assert_eq!(ledger.execute("UPDATE shares SET queued = 100000", []).unwrap(), 1);
    let submission = json!({ "key": "k", "request": {
        "project": "shop",
        "source": { "repo": { "name": "shop", "commit": "0".repeat(40) } },
        "command": { "program": "cargo", "args": ["test"] },
        "workspace": "fresh",
    }});
    let response = Peer::of(&fleet).call("POST /v1/requests", &token, &submission.to_string());
    assert_eq!(response.refusal(), (429, "queue_full"));
    assert!(response.body.to_string().contains("100000 requests are queued"), "{response:?}");
    assert!(response.head.contains("retry-after: 1"), "{response:?}");

    assert!(capped("cargo -vV").contains("queue_full"));
    let commit = commit_with_too_many_files(&repo);
    assert!(capped(&format!("--commit {commit} cargo -vV")).contains("source_too_large"));
    fs::File::create(repo.0.join("huge")).unwrap().set_len((10 << 30) + 1).unwrap();
    assert!(capped("cargo -vV").contains("source_too_large"));
}

/// Creates a commit of 512,000 files, from three nested trees of 80 entries each.
fn commit_with_too_many_files(repo: &Repo) -> String {
    // Pack the objects first: Git would open a loose object once for each file that uses it.
    repo.git("repack -adq");
    let mut entry = format!("100644 blob {}", repo.git("rev-parse HEAD:src/lib.rs"));
    for _ in 0..3 {
        let listing = repo.0.join(".git/listing");
        fs::write(&listing, (0..80).map(|name| format!("{entry}\t{name}\n")).collect::<String>())
            .unwrap();
        let mut git = isolated_command("git");
        git.arg("mktree").current_dir(repo).stdin(fs::File::open(listing).unwrap());
        entry = format!(
            "040000 tree {}",
            String::from_utf8(git.output().unwrap().stdout).unwrap().trim()
        );
    }
    repo.git(&format!("commit-tree -m crowded {}", entry.rsplit(' ').next().unwrap()))
}
