//! Tests of restoring a ledger from a backup, and of moving it to other storage.

use std::{fs, os::unix::fs::PermissionsExt, time::SystemTime};

use toki_test_postgres::Server;
use walkdir::WalkDir;

use super::setup::{ExpectedOutput, FaultSetup, LONG_LEASE, text};
use crate::fixture::{Lab, S3, incompressible_bytes};

const RESTORED: &str = "indeterminate ledger_restored";

/// Completes a run whose source, log and artefact are all large enough to be blobs.
fn finish_a_run(setup: &FaultSetup) -> (String, ExpectedOutput) {
    setup.repo.write("large", incompressible_bytes(100_000));
    let (id, mut output) =
        (setup.user.detach("--artifact large cargo test"), ExpectedOutput::default());
    output.print_more(&mut setup.controlled.next_run(), "done");
    setup.user.await_state(&id, "completed");
    (id, output)
}

/// Asserts that the receipt, log and artefact of [`finish_a_run`] can still be read.
fn assert_run_is_intact(lab: &Lab, setup: &FaultSetup, (id, output): &(String, ExpectedOutput)) {
    setup.assert_passes(id, &["finished"]);
    output.assert_printed_by(&setup.user.run(&format!("logs {id}")).succeeded());
    setup.user.run(&format!("artifacts {id} --out ../out")).succeeded();
    assert!(fs::read(lab.path("out/large")).unwrap() == incompressible_bytes(100_000));
}

#[test]
fn a_restored_coordinator_runs_nothing_again() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let finished = finish_a_run(&setup);
    let (running, controlled_run) = setup.start_run();
    let queued = setup.user.detach("--key k cargo test");
    setup.user.assert_fails_with("backup ../stolen", "forbidden");
    assert_eq!(setup.fleet.admin.json("backup saved")["requests"], 3);
    assert_eq!(fs::metadata(lab.path("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    controlled_run.let_pass();
    // The request that is queued in the backup is running when the coordinator's disk is lost.
    let survivor = setup.controlled.next_run();

    setup.fleet.admin.assert_fails_with("backup restore saved", "state_locked");
    setup.fleet.kill_coordinator();
    fs::remove_dir_all(&setup.fleet.admin.path).unwrap();
    assert_eq!(setup.fleet.admin.json("backup restore saved")["indeterminate"], 2);
    setup.restart_coordinator();
    survivor.wait_until_gone();

    assert_eq!(setup.user.run("--json --key k cargo test").exited(123).json()["request"], queued);
    setup.assert_nothing_else_runs();
    setup.assert_state(&running, RESTORED, 1);
    setup.assert_state(&queued, RESTORED, 0);
    setup.user.run(&format!("wait {queued}")).exited(123);
    let trail = setup.fleet.admin.json("audit");
    assert_eq!([0, 1, 2].map(|at| &trail[at]["action"]), ["token", "restore", "backup"]);
    assert_run_is_intact(&lab, &setup, &finished);
    let retry = || text(&setup.user.json(&format!("retry {queued}")), "request");
    let successor = retry();
    setup.controlled.next_run().let_pass();
    setup.assert_passes(&successor, &["finished"]);
    assert_eq!(retry(), successor);
    assert!(setup.payloads(&queued).is_empty());
}

#[test]
fn a_stopped_coordinators_state_is_found_where_it_last_was() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let admin = setup.fleet.admin.clone();
    admin.run("backup early").succeeded();
    // This leaves a ledger behind in the home.
    let state = "--database moved --blobs blobs";
    setup.fleet.kill_coordinator();
    admin.run(&format!("backup restore early {state}")).succeeded();
    setup.fleet.start(&format!("{LONG_LEASE} {state}"));
    setup.repo.write("large", incompressible_bytes(100_000));
    setup.user.run("cargo -vV").succeeded();
    setup.fleet.kill_coordinator();

    let saved = admin.within(&setup.repo).json("backup ../saved");
    assert_eq!(["requests", "blobs", "missingBlobs"].map(|field| &saved[field]), [1, 1, 0]);
    let restored = admin.json("backup restore --in-place");
    assert!(text(&restored, "database").ends_with("moved"), "{restored}");
    fs::write(lab.path("silent.toml"), "").unwrap();
    admin.assert_fails_with(
        "backup restore --in-place --config silent.toml",
        "invalid_configuration",
    );

    let good = fs::read(lab.path("saved")).unwrap();
    admin.assert_fails_with("backup saved --blobs elsewhere", "invalid_backup");
    lab.home("cron").assert_fails_with("backup saved", "not_found");
    lab.fleet_in(lab.home("other"), "").admin.assert_fails_with("backup saved", "invalid_backup");
    assert!(fs::read(lab.path("saved")).unwrap() == good);
    let in_unused_home = lab.home("root").run("backup restore saved").succeeded();
    assert!(
        in_unused_home.stderr.contains("no coordinator has run in the home"),
        "{in_unused_home}"
    );

    let aside = text(&admin.json("backup restore early"), "setAside");
    for entry in WalkDir::new(lab.path("blobs")).into_iter().flatten() {
        fs::File::open(entry.path()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    setup.fleet.start(&format!("{LONG_LEASE} {state}"));
    admin.run("gc").succeeded();
    assert_eq!(admin.json(&format!("backup aside --database {aside}"))["blobs"], 1);
}

#[test]
fn a_ledger_that_was_copied_back_is_restored_in_place() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let (_, controlled_run) = setup.start_run();
    let queued = setup.user.detach("cargo test");
    let files = ["sqlite", "sqlite-wal"].map(|suffix| setup.ledger().with_extension(suffix));
    setup.fleet.kill_coordinator();
    let copies = files.each_ref().map(|file| fs::read(file).unwrap());
    setup.restart_coordinator();
    controlled_run.let_pass();
    setup.controlled.next_run().let_pass();
    setup.user.await_state(&queued, "completed");

    setup.fleet.kill_coordinator();
    for (file, copy) in files.iter().zip(copies) {
        fs::write(file, copy).unwrap();
    }
    fs::write(lab.path("server.toml"), format!("database = {:?}", setup.ledger())).unwrap();
    let restored = lab.home("other").json("backup restore --in-place --config server.toml");
    assert_eq!(restored["indeterminate"], 2);
    setup.restart_coordinator();
    setup.assert_nothing_else_runs();
    setup.assert_state(&queued, RESTORED, 0);
}

#[test]
fn a_bad_backup_changes_nothing_and_a_good_one_destroys_nothing() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library(""));
    let earlier = text(&toki.json("cargo -vV"), "request");
    let saved = text(&toki.json("backup"), "path");
    let later = text(&toki.json("cargo -vV"), "request");
    toki.assert_fails_with("backup Cargo.toml", "invalid_backup");
    toki.assert_fails_with(&format!("backup restore {saved}"), "state_locked");
    toki.run("down").succeeded();

    let whole = fs::read(&saved).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bad in [&whole[..whole.len() - 1], &flipped, b""] {
        fs::write(lab.path("bad"), bad).unwrap();
        toki.assert_fails_with("backup restore ../bad", "invalid_backup");
    }
    assert_eq!(toki.json("show last")["request"], later);

    toki.run("down").succeeded();
    let aside = text(&toki.json(&format!("backup restore {saved}")), "setAside");
    assert_eq!(toki.json("show last")["request"], earlier);
    assert_eq!(toki.json(&format!("backup ../aside --database {aside}"))["requests"], 2);
}

#[test]
#[ignore = "needs SeaweedFS and PostgreSQL"]
fn a_fleet_moves_from_one_disk_to_postgresql_and_s3() {
    let (postgres, lab) = (Server::start(), Lab::new());
    let s3 = lab.s3();
    let mut setup = FaultSetup::new(&lab);
    let finished = finish_a_run(&setup);
    let history = setup.user.json("tests history visits");

    setup.fleet.kill_coordinator();
    setup.fleet.admin.run("backup saved").succeeded();
    let state = format!("--database {} {}", postgres.url(), S3::OPTION);
    setup.fleet.admin = s3.configure(&lab.home("new"));
    let restored = setup.fleet.admin.json(&format!("backup restore saved {state}"));
    assert_eq!((&restored["indeterminate"], &restored["missingBlobs"]), (&0.into(), &0.into()));
    setup.fleet.start(&format!("{LONG_LEASE} {state}"));

    assert_run_is_intact(&lab, &setup, &finished);
    assert_eq!(setup.user.json("tests history visits"), history);
    setup.assert_nothing_else_runs();

    setup.fleet.start(&format!("{LONG_LEASE} {state} --keep-artifacts 1ms"));
    assert_eq!(setup.fleet.admin.json("gc")["artifacts"]["deleted"]["bytes"], 100_000);
    setup
        .user
        .assert_fails_with(&format!("artifacts {} --out ../out", finished.0), "artifact_expired");
    assert_eq!(setup.fleet.admin.json("backup saved")["missingBlobs"], 0);
    setup.fleet.kill_coordinator();
    setup.fleet.admin.assert_fails_with("backup restore --in-place", "invalid_configuration");
}
