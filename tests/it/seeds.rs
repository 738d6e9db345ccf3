//! Tests that a new worker starts from another's build, and that a bad seed costs only time.

#![cfg(target_os = "linux")]

use std::{fs, path::PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};
use toki_model::Digest;

use crate::fixture::{Disk, Fleet, Home, Lab, Process, Repo, S3, in_namespace, until};

/// Makes every build worth a seed.
const EAGER: &str = "--seed-after 1ms";

/// A build script that writes 40 MB that cannot be compressed.
const LARGE_BUILD_SCRIPT: &str = r#"fn main() {
    let (mut bytes, mut state) = (Vec::new(), 1_u64);
    while bytes.len() < 40_000_000 {
        state = (state ^ (state >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/large", bytes).unwrap();
}"#;

/// Creates a library whose test passes only if its compiled value equals the file `expected`.
fn library(lab: &Lab) -> Repo {
    let repo = lab.library(
        r#"mod value;
        #[test] fn agrees() {
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/expected");
            assert_eq!(value::VALUE, std::fs::read_to_string(path).unwrap());
        }"#,
    );
    set_value(&repo, "one");
    repo.commit();
    repo
}

fn set_value(repo: &Repo, value: &str) {
    repo.write("src/value.rs", format!("pub const VALUE: &str = {value:?};"));
    repo.write("expected", value);
}

/// Starts a new worker, and runs the tests on it. Returns it and the summary.
#[track_caller]
fn run_on_new(fleet: &Fleet<'_>, toki: &Home, name: &str, options: &str) -> (Process, Value) {
    let worker = fleet.worker(name, "");
    let ran = toki.run(&format!("--json --worker {name} {options} cargo test")).succeeded();
    (worker, ran.json())
}

/// Waits until this worker has published a seed, and returns the seed's id.
#[track_caller]
fn published_by(fleet: &Fleet<'_>, name: &str) -> String {
    let coordinator = fleet.coordinator.as_ref().unwrap();
    let rest = coordinator.wait_for_stderr(&format!("published a seed by={name} seed="));
    rest.split(' ').next().unwrap().to_owned()
}

/// Returns the digests of the seeds' blobs, the largest first.
fn stored_blobs(fleet: &Fleet<'_>) -> Vec<String> {
    let file = fleet.admin.path.join("coordinator/ledger.sqlite");
    let ledger = rusqlite::Connection::open(file).unwrap();
    let mut query = ledger.prepare("SELECT digest FROM seed_blobs ORDER BY size DESC").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Returns the file that holds the largest pack.
fn largest_pack(fleet: &Fleet<'_>) -> PathBuf {
    let digest = stored_blobs(fleet).remove(0);
    let mut pending = vec![fleet.admin.path.join("coordinator/blobs")];
    loop {
        let path = pending.pop().unwrap();
        match fs::read_dir(&path) {
            Ok(children) => pending.extend(children.map(|child| child.unwrap().path())),
            Err(_) if Digest::of(&fs::read(&path).unwrap()).to_string() == digest => return path,
            Err(_) => {}
        }
    }
}

/// Checks that a second worker uses the first one's seed, and returns the seed's id and the workers.
#[track_caller]
fn assert_seed_is_used(fleet: &Fleet<'_>, toki: &Home, options: &str) -> (String, [Process; 2]) {
    let (first, cold) = run_on_new(fleet, toki, "first", "");
    assert_eq!(cold["start"], "empty", "{cold}");
    let seed = published_by(fleet, "first");
    let (second, seeded) = run_on_new(fleet, toki, "second", options);
    assert_eq!(
        (&seeded["start"], &seeded["compiled"]),
        (&json!("downloaded"), &json!(0)),
        "{seeded}"
    );
    let receipt = toki.run("receipt last").succeeded().json();
    assert_eq!(receipt["seed"], seed, "{receipt}");
    (seed, [first, second])
}

#[test]
fn a_new_worker_starts_from_a_seed_and_compiles_only_what_differs() {
    let lab = Lab::new();
    let (repo, fleet) = (library(&lab), lab.fleet(EAGER));
    let toki = fleet.login("client", "ada").within(&repo);
    // The build's output takes several packs.
    repo.write("build.rs", LARGE_BUILD_SCRIPT);
    let options = format!("--commit {} --warm", repo.commit());
    let (seed, _workers) = assert_seed_is_used(&fleet, &toki, &options);
    assert_eq!(fleet.admin.json("gc --dry-run")["seeds"]["kept"]["count"], 1);

    set_value(&repo, "two");
    let (_third, edited) = run_on_new(&fleet, &toki, "third", "");
    assert_eq!(
        (&edited["start"], &edited["seed"]),
        (&json!("downloaded"), &json!(seed)),
        "{edited}"
    );
    assert!(edited["compiled"].as_u64() > Some(0), "{edited}");
    let fresh = toki.run("--json --fresh cargo test").succeeded().json();
    assert!(fresh["start"] != "downloaded" && fresh["seed"].is_null(), "{fresh}");

    until("the seeds and workspaces are gone", || {
        let result = fleet.admin.json("workspaces drop --all --seeds");
        (result["busy"] == json!([]) && result["seeds"] == 0).then_some(())
    });
    assert_eq!(toki.json("cargo test")["start"], "empty");
}

#[test]
fn a_damaged_cut_or_missing_pack_costs_a_cold_build_that_replaces_the_seed() {
    let lab = Lab::new();
    let (repo, fleet) = (library(&lab), lab.fleet(EAGER));
    let toki = fleet.login("client", "ada").within(&repo);
    let (_first, _) = run_on_new(&fleet, &toki, "first", "");
    published_by(&fleet, "first");
    for fault in ["damaged", "cut", "missing"] {
        let pack = largest_pack(&fleet);
        let mut bytes = fs::read(&pack).unwrap();
        fs::remove_file(&pack).unwrap();
        bytes[100] ^= 1;
        match fault {
            "damaged" => fs::write(&pack, bytes).unwrap(),
            "cut" => fs::write(&pack, &bytes[..100]).unwrap(),
            _ => {}
        }
        let (worker, summary) = run_on_new(&fleet, &toki, fault, "");
        worker.wait_for_stderr("the seed is not used");
        assert_eq!((&summary["start"], &summary["seed"]), (&json!("empty"), &Value::Null));
        assert_eq!(summary["verdict"], "passed", "{summary}");
        published_by(&fleet, fault);
    }
    assert_eq!(run_on_new(&fleet, &toki, "last", "").1["start"], "downloaded");
}

#[test]
fn a_seed_that_exceeds_the_budget_is_not_published() {
    let lab = Lab::new();
    let (repo, fleet) = (library(&lab), lab.fleet(&format!("{EAGER} --seeds-budget 1KiB")));
    let toki = fleet.login("client", "ada").within(&repo);
    let (first, _) = run_on_new(&fleet, &toki, "first", "");
    assert!(first.wait_for_stderr("no seed was published").contains("--seeds-budget"));
    assert_eq!(run_on_new(&fleet, &toki, "second", "").1["start"], "empty");
}

#[test]
fn a_seed_that_is_given_up_midway_leaves_the_budget_and_the_other_seeds_as_they_were() {
    let lab = Lab::new();
    let (repo, fleet) = (library(&lab), lab.fleet(&format!("{EAGER} --seeds-budget 30MiB")));
    let toki = fleet.login("client", "ada").within(&repo);
    let (_first, _) = run_on_new(&fleet, &toki, "first", "");
    let seed = published_by(&fleet, "first");
    let blobs = stored_blobs(&fleet);

    // With another variable it starts empty, and uploads a pack before it exceeds the budget.
    repo.write("build.rs", LARGE_BUILD_SCRIPT);
    let (second, _) = run_on_new(&fleet, &toki, "second", "--env SHOP=large");
    assert!(second.wait_for_stderr("no seed was published").contains("--seeds-budget"));
    assert_eq!(stored_blobs(&fleet), blobs);
    fs::remove_file(repo.0.join("build.rs")).unwrap();
    assert_eq!(run_on_new(&fleet, &toki, "third", "").1["seed"], seed);
}

#[test]
#[ignore = "needs namespaces"]
fn a_disk_that_fills_during_a_download_costs_a_cold_build_and_not_the_seed() {
    in_namespace(|lab| {
        let (repo, fleet) = (library(lab), lab.fleet(EAGER));
        let toki = fleet.login("client", "ada").within(&repo);
        repo.write("build.rs", LARGE_BUILD_SCRIPT);
        let (_first, _) = run_on_new(&fleet, &toki, "first", "");
        let seed = published_by(&fleet, "first");

        // The seed does not fit, and a build without the script does.
        let _disk = Disk::mount(lab.home("small").path, "40m");
        fs::remove_file(repo.0.join("build.rs")).unwrap();
        let (small, summary) = run_on_new(&fleet, &toki, "small", "");
        assert!(small.wait_for_stderr("the seed is not used").contains("No space left"));
        assert_eq!((&summary["start"], &summary["seed"]), (&json!("empty"), &Value::Null));
        assert_eq!(summary["verdict"], "passed", "{summary}");

        repo.write("build.rs", LARGE_BUILD_SCRIPT);
        assert_eq!(run_on_new(&fleet, &toki, "last", "").1["seed"], seed);
    });
}

#[test]
fn a_worker_that_is_stopped_publishes_first_unless_its_build_saw_a_secret() {
    let lab = Lab::new();
    let (repo, fleet) = (library(&lab), lab.fleet(EAGER));
    let toki = fleet.login("client", "ada").within(&repo);
    for (name, options, seeds) in [("first", "--env SHOP_TOKEN=abc", 0), ("second", "", 1)] {
        let (worker, _) = run_on_new(&fleet, &toki, name, options);
        worker.signal(Signal::TERM);
        worker.finish().succeeded();
        assert_eq!(fleet.admin.json("gc --dry-run")["seeds"]["kept"]["count"], seeds, "{name}");
    }
}

#[test]
#[ignore = "needs SeaweedFS and PostgreSQL"]
fn seeds_work_with_a_bucket_and_postgresql() {
    let (postgres, lab) = (toki_test_postgres::Server::start(), Lab::new());
    let (repo, s3) = (library(&lab), lab.s3());
    let options = format!("{EAGER} --database {} {}", postgres.url(), S3::OPTION);
    let fleet = lab.fleet_in(s3.configure(&lab.home("server")), &options);
    let _workers = assert_seed_is_used(&fleet, &fleet.login("client", "ada").within(&repo), "");
    assert_eq!(fleet.admin.json("workspaces").as_array().unwrap().len(), 2);
}
