//! A ledger that goes back in time, and one that moves.

use std::{fs, os::unix::fs::PermissionsExt, time::SystemTime};

use toki_test_postgres::Server;
use walkdir::WalkDir;

use super::scene::{PATIENT, Recital, Scene, text};
use crate::fixture::{Lab, S3, noise};

const RESTORED: &str = "indeterminate ledger_restored";

/// Leaves a run whose source, log and artefact are all blobs.
fn finish_a_run(scene: &Scene) -> (String, Recital) {
    scene.repo.write("large", noise(100_000));
    let (id, mut recital) = (scene.user.detach("--artifact large cargo test"), Recital::default());
    recital.more(&mut scene.witness.visit(), "done");
    scene.user.await_state(&id, "completed");
    (id, recital)
}

fn assert_is_whole(lab: &Lab, scene: &Scene, (id, recital): &(String, Recital)) {
    scene.assert_passes(id, &["finished"]);
    recital.assert_heard_by(&scene.user.run(&format!("logs {id}")).succeeded());
    scene.user.run(&format!("artifacts {id} --out ../out")).succeeded();
    assert!(fs::read(lab.path("out/large")).unwrap() == noise(100_000));
}

#[test]
fn a_restored_coordinator_runs_nothing_again() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let finished = finish_a_run(&scene);
    let (running, visit) = scene.running();
    let queued = scene.user.detach("--key k cargo test");
    scene.user.refuses("backup ../stolen", "forbidden");
    assert_eq!(scene.fleet.admin.json("backup saved")["requests"], 3);
    assert_eq!(fs::metadata(lab.path("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    drop(visit);
    // What the backup has as queued is running when the coordinator's disk is lost.
    let survivor = scene.witness.visit();

    scene.fleet.admin.refuses("backup restore saved", "state_locked");
    scene.fleet.coordinator = None;
    fs::remove_dir_all(&scene.fleet.admin.path).unwrap();
    assert_eq!(scene.fleet.admin.json("backup restore saved")["indeterminate"], 2);
    scene.restart_coordinator();
    survivor.ended();

    assert_eq!(scene.user.run("--json --key k cargo test").exited(123).json()["request"], queued);
    scene.assert_nothing_else_runs();
    scene.assert_stands(&running, RESTORED, 1);
    scene.assert_stands(&queued, RESTORED, 0);
    scene.user.run(&format!("wait {queued}")).exited(123);
    let trail = scene.fleet.admin.json("audit");
    assert_eq!([0, 1, 2].map(|at| &trail[at]["action"]), ["token", "restore", "backup"]);
    assert_is_whole(&lab, &scene, &finished);
    let retry = || text(&scene.user.json(&format!("retry {queued}")), "request");
    let successor = retry();
    drop(scene.witness.visit());
    scene.assert_passes(&successor, &["finished"]);
    assert_eq!(retry(), successor);
    assert!(scene.payloads(&queued).is_empty());
}

#[test]
fn a_stopped_coordinators_state_is_found_where_it_last_was() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let admin = scene.fleet.admin.clone();
    admin.run("backup early").succeeded();
    // This leaves a ledger behind in the home.
    let state = "--database moved --blobs blobs";
    scene.fleet.coordinator = None;
    admin.run(&format!("backup restore early {state}")).succeeded();
    scene.fleet.start(&format!("{PATIENT} {state}"));
    scene.repo.write("large", noise(100_000));
    scene.user.run("cargo -vV").succeeded();
    scene.fleet.coordinator = None;

    let saved = admin.within(&scene.repo).json("backup ../saved");
    assert_eq!(["requests", "blobs", "missingBlobs"].map(|field| &saved[field]), [1, 1, 0]);
    let restored = admin.json("backup restore --in-place");
    assert!(text(&restored, "database").ends_with("moved"), "{restored}");
    fs::write(lab.path("silent.toml"), "").unwrap();
    admin.refuses("backup restore --in-place --config silent.toml", "invalid_configuration");

    let good = fs::read(lab.path("saved")).unwrap();
    admin.refuses("backup saved --blobs elsewhere", "invalid_backup");
    lab.home("cron").refuses("backup saved", "not_found");
    lab.fleet_in(lab.home("other"), "").admin.refuses("backup saved", "invalid_backup");
    assert!(fs::read(lab.path("saved")).unwrap() == good);
    let astray = lab.home("root").run("backup restore saved").succeeded();
    assert!(astray.stderr.contains("no coordinator has run in the home"), "{astray}");

    let aside = text(&admin.json("backup restore early"), "setAside");
    for entry in WalkDir::new(lab.path("blobs")).into_iter().flatten() {
        fs::File::open(entry.path()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    scene.fleet.start(&format!("{PATIENT} {state}"));
    admin.run("gc").succeeded();
    assert_eq!(admin.json(&format!("backup aside --database {aside}"))["blobs"], 1);
}

#[test]
fn a_ledger_that_was_copied_back_is_restored_in_place() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    let (_, visit) = scene.running();
    let queued = scene.user.detach("cargo test");
    let files = ["sqlite", "sqlite-wal"].map(|suffix| scene.ledger().with_extension(suffix));
    scene.fleet.coordinator = None;
    let copies = files.each_ref().map(|file| fs::read(file).unwrap());
    scene.restart_coordinator();
    drop(visit);
    drop(scene.witness.visit());
    scene.user.await_state(&queued, "completed");

    scene.fleet.coordinator = None;
    files.iter().zip(copies).for_each(|(file, copy)| fs::write(file, copy).unwrap());
    fs::write(lab.path("server.toml"), format!("database = {:?}", scene.ledger())).unwrap();
    let restored = lab.home("other").json("backup restore --in-place --config server.toml");
    assert_eq!(restored["indeterminate"], 2);
    scene.restart_coordinator();
    scene.assert_nothing_else_runs();
    scene.assert_stands(&queued, RESTORED, 0);
}

#[test]
fn a_bad_backup_changes_nothing_and_a_good_one_destroys_nothing() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library(""));
    let earlier = text(&toki.json("cargo -vV"), "request");
    let saved = text(&toki.json("backup"), "path");
    let later = text(&toki.json("cargo -vV"), "request");
    toki.refuses("backup Cargo.toml", "invalid_backup");
    toki.refuses(&format!("backup restore {saved}"), "state_locked");
    toki.run("down").succeeded();

    let whole = fs::read(&saved).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bad in [&whole[..whole.len() - 1], &flipped, b""] {
        fs::write(lab.path("bad"), bad).unwrap();
        toki.refuses("backup restore ../bad", "invalid_backup");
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
    let mut scene = Scene::new(&lab);
    let finished = finish_a_run(&scene);
    let history = scene.user.json("tests history visits");

    scene.fleet.coordinator = None;
    scene.fleet.admin.run("backup saved").succeeded();
    let state = format!("--database {} {}", postgres.url(), S3::OPTION);
    scene.fleet.admin = s3.admit(&lab.home("new"));
    let restored = scene.fleet.admin.json(&format!("backup restore saved {state}"));
    assert_eq!((&restored["indeterminate"], &restored["missingBlobs"]), (&0.into(), &0.into()));
    scene.fleet.start(&format!("{PATIENT} {state}"));

    assert_is_whole(&lab, &scene, &finished);
    assert_eq!(scene.user.json("tests history visits"), history);
    scene.assert_nothing_else_runs();

    scene.fleet.start(&format!("{PATIENT} {state} --keep-artifacts 1ms"));
    assert_eq!(scene.fleet.admin.json("gc")["artifacts"]["deleted"]["bytes"], 100_000);
    scene.user.refuses(&format!("artifacts {} --out ../out", finished.0), "artifact_expired");
    assert_eq!(scene.fleet.admin.json("backup saved")["missingBlobs"], 0);
    scene.fleet.coordinator = None;
    scene.fleet.admin.refuses("backup restore --in-place", "invalid_configuration");
}
