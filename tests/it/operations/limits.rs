//! Each limit is refused with its code, and no peer can hold a coordinator's resources for free.

use std::{
    fs,
    io::Write,
    time::{Duration, Instant},
};

use serde_json::json;
use toki_client::{Client, Credential};
use toki_model::{Code, Digest, Role};

use super::{
    access::bearer,
    peer::{Peer, await_close, dial},
};
use crate::fixture::{Lab, until};

const NOBODYS: &str = "POST /v1/requests/req-f/cancel";

fn upload(bytes: &[u8]) -> String {
    format!("PUT /v1/blobs/{}", Digest::of(bytes))
}

#[test]
fn a_subject_at_its_limit_of_connections_waits_and_others_do_not() {
    let lab = Lab::new();
    let fleet = lab.fleet("--max-connections 2 --peer-timeout 1h");
    let [ada, bob] = ["ada", "bob"].map(|name| bearer(&lab, &fleet, Role::Client, name));
    let mut held = [(); 2].map(|()| Peer::of(&fleet));
    for peer in &mut held {
        assert_eq!(peer.call("GET /v1/workers", &ada, "").status, 200);
    }
    assert_eq!(held[0].call("GET /v1/workers", &ada, "").status, 200);

    let mut surplus = Peer::of(&fleet);
    let answer = surplus.call("GET /v1/workers", &ada, "");
    assert_eq!(answer.refusal(), (429, "too_many_connections"));
    assert!(answer.head.contains("retry-after: 1"), "{answer:?}");
    await_close(surplus.0);
    assert_eq!(Peer::of(&fleet).call("GET /v1/workers", &bob, "").status, 200);
    assert_eq!(Peer::of(&fleet).call(NOBODYS, &ada, "").refusal(), (404, "not_found"));

    let client = Client::new(&Credential::load(&lab.path("ada")).unwrap().unwrap()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let started = Instant::now();
    let problem = runtime.block_on(client.workers()).unwrap_err();
    assert!(problem.code == Code::TooManyConnections && toki_client::is_transient(&problem));
    // No machine is too slow for a lower bound.
    assert!(started.elapsed() >= Duration::from_secs(2), "it did not wait before its two retries");
    drop(held);
    runtime.block_on(client.workers()).unwrap();
}

#[test]
fn a_subjects_uploads_take_turns_past_its_limit() {
    let lab = Lab::new();
    let fleet = lab.fleet("--max-body 1KiB --max-uploading 5000 --peer-timeout 1h");
    let [ada, bob] = ["ada", "bob"].map(|name| bearer(&lab, &fleet, Role::Client, name));
    let blob = "x".repeat(6000);
    let route = upload(blob.as_bytes());
    let mut slow = Peer::of(&fleet);
    let headers = ["content-length: 6000", "expect: 100-continue"];
    assert_eq!(slow.begin(&route, &ada, &headers).answer().status, 100);

    let answer = Peer::of(&fleet).call(&route, &ada, &blob);
    assert_eq!(answer.refusal(), (429, "too_many_uploads"));
    assert!(answer.head.contains("retry-after: 1"), "{answer:?}");
    assert_eq!(Peer::of(&fleet).call(&route, &bob, &blob).status, 200);
    assert_eq!(slow.write(&blob).answer().status, 200);
    assert_eq!(Peer::of(&fleet).call(&route, &ada, &blob).status, 200);
}

#[test]
fn slow_and_idle_connections_are_dropped() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    let ada = bearer(&lab, &fleet, Role::Client, "ada");
    let blob = "x".repeat(32 << 20);
    let route = upload(blob.as_bytes());
    assert_eq!(Peer::of(&fleet).call(&route, &ada, &blob).status, 200);
    let deaf = bearer(&lab, &fleet, Role::Client, "deaf");
    fleet.start("--peer-timeout 2s");

    let mute = dial(&fleet.address);
    let peer = |act: &dyn Fn(&mut Peer)| {
        let mut peer = Peer::of(&fleet);
        act(&mut peer);
        peer
    };
    let idle = peer(&|it| assert_eq!(it.call("GET /v1/workers", &ada, "").status, 200));
    let headless = peer(&|it| _ = it.write("GET /v1/workers HTTP/1.1\r\n"));
    let stalled = peer(&|it| _ = it.begin(&route, &ada, &["content-length: 100"]));
    let mut unread = peer(&|it| _ = it.begin(&route.replace("PUT", "GET"), &deaf, &[]));
    let mut trickling = peer(&|it| _ = it.begin(&route, &ada, &["content-length: 100000"]));
    for peer in [&mut trickling, &mut unread] {
        until("it is dropped", || peer.0.write_all(b"x").and_then(|()| peer.0.flush()).err());
    }
    await_close(mute);
    [idle, headless, stalled].into_iter().for_each(|peer| await_close(peer.0));
}

/// Every limit is at its default, and far more is offered than the coordinator may hold.
#[cfg(target_os = "linux")]
#[test]
fn each_stated_limit_is_refused_under_a_memory_cap() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    const CAP: u64 = 192 << 20;
    let lab = Lab::new();
    let repo = lab.library("");
    let mut fleet = lab.fleet("--lease 1h");
    // A thread's stack counts towards the cap, so their number must not depend on the machine.
    fleet.admin = fleet.admin.with("TOKIO_WORKER_THREADS", "2");
    fleet.start("--lease 1h");
    let pid = Pid::from_raw(fleet.coordinator.as_ref().unwrap().id() as i32);
    prlimit(pid, Resource::Data, Rlimit { current: Some(CAP), maximum: Some(CAP) }).unwrap();
    let token = bearer(&lab, &fleet, Role::Client, "ada");

    // The answer comes with no more than the start of the body sent.
    let report = "POST /v1/reports?project=shop";
    for (route, length, code) in [
        ("POST /v1/requests", (1_u64 << 20) + 1, "request_too_large"),
        ("POST /v1/join", 1 << 40, "request_too_large"),
        (&upload(b""), (10 << 30) + 1, "source_too_large"),
        (report, (256 << 20) + 1, "report_too_large"),
    ] {
        let mut peer = Peer::of(&fleet);
        peer.begin(route, &token, &[&format!("content-length: {length}")]).write("<");
        assert_eq!(peer.answer().refusal(), (413, code), "{route}");
    }
    let mut unstated = Peer::of(&fleet);
    unstated.begin("POST /v1/requests", &token, &["transfer-encoding: chunked"]);
    unstated.write("ffffffffff\r\n").write(vec![b' '; 2 << 20]);
    assert_eq!(unstated.answer().refusal(), (413, "request_too_large"));
    let deep = format!("<testsuites>{}", "<testsuite>".repeat(128));
    assert_eq!(Peer::of(&fleet).call(report, &token, &deep).refusal(), (413, "report_too_large"));

    // The client gets to read such an answer, though it is still sending.
    let ada = fleet.login("client", "ada").within(&repo);
    fs::File::create(lab.path("huge.xml")).unwrap().set_len(1 << 30).unwrap();
    let capped = |line: &str| {
        let client = ada.spawn(&format!("--json {line}"));
        let cap = Rlimit { current: Some(CAP), maximum: Some(CAP) };
        _ = prlimit(Pid::from_raw(client.id() as i32), Resource::Data, cap);
        client.finish().stdout
    };
    assert!(capped("ingest ../huge.xml").contains("report_too_large"));

    let _worker = fleet.worker("big1", "");
    fleet.admin.run("workers drain big1").succeeded();
    ada.detach("cargo -vV");
    let ledger = rusqlite::Connection::open(fleet.admin.path.join("coordinator/ledger.sqlite"));
    let ledger = ledger.unwrap();
    ledger.busy_timeout(crate::fixture::PATIENCE).unwrap();
    ledger.execute_batch(&fill_queue(&ledger)).unwrap();
    let submission = json!({ "key": "k", "request": {
        "project": "shop",
        "source": { "repo": { "name": "shop", "commit": "0".repeat(40) } },
        "command": { "program": "cargo", "args": ["test"] },
        "workspace": "fresh",
    }});
    let answer = Peer::of(&fleet).call("POST /v1/requests", &token, &submission.to_string());
    assert_eq!(answer.refusal(), (429, "queue_full"));
    assert!(answer.head.contains("retry-after: 1"), "{answer:?}");

    assert!(capped("cargo -vV").contains("queue_full"));
    let commit = crowded_commit(&repo);
    assert!(capped(&format!("--commit {commit} cargo -vV")).contains("source_too_large"));
    fs::File::create(repo.0.join("huge")).unwrap().set_len((10 << 30) + 1).unwrap();
    assert!(capped("cargo -vV").contains("source_too_large"));
}

/// Copies the one queued request, under other subjects, until there are 100,000.
#[cfg(target_os = "linux")]
fn fill_queue(ledger: &rusqlite::Connection) -> String {
    let columns = "SELECT name FROM pragma_table_info('requests')";
    let mut columns = ledger.prepare(columns).unwrap();
    let values = columns.query_map([], |row| row.get::<_, String>(0)).unwrap().map(|name| {
        match name.unwrap().as_str() {
            "seq" => "NULL",
            "id" => "printf('req-%024x', n)",
            "subject" => "'user' || (n % 20)",
            "idempotency" => "n",
            "body" | "origin" => "''",
            other => return other.to_owned(),
        }
        .to_owned()
    });
    format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 99999)
         INSERT INTO requests SELECT {} FROM requests, numbers",
        values.collect::<Vec<_>>().join(", ")
    )
}

/// A commit of 512,000 files, in three trees.
#[cfg(target_os = "linux")]
fn crowded_commit(repo: &crate::fixture::Repo) -> String {
    // Git would open a loose object once for each of its files.
    repo.git("repack -adq");
    let mut entry = format!("100644 blob {}", repo.git("rev-parse HEAD:src/lib.rs"));
    for _ in 0..3 {
        let listing = repo.0.join(".git/listing");
        fs::write(&listing, (0..80).map(|name| format!("{entry}\t{name}\n")).collect::<String>())
            .unwrap();
        let mut git = crate::fixture::sealed("git");
        git.arg("mktree").current_dir(repo).stdin(fs::File::open(listing).unwrap());
        entry = format!(
            "040000 tree {}",
            String::from_utf8(git.output().unwrap().stdout).unwrap().trim()
        );
    }
    repo.git(&format!("commit-tree -m crowded {}", entry.rsplit(' ').next().unwrap()))
}
