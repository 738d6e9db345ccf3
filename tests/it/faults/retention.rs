//! Collections beside running builds, and what users are told of what has gone.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::SystemTime,
};

use walkdir::WalkDir;

use super::scene::{PATIENT, Recital, Scene};
use crate::fixture::{Lab, noise, until};

fn objects(scene: &Scene) -> Vec<PathBuf> {
    let all = WalkDir::new(scene.fleet.admin.path.join("coordinator/blobs/v1")).sort_by_file_name();
    all.into_iter().flatten().map(|entry| entry.into_path()).filter(|path| path.is_file()).collect()
}

#[test]
fn what_has_expired_says_so_and_a_source_is_sent_again() {
    let lab = Lab::new();
    let brief = format!("{PATIENT} --keep-sources 1ms --keep-logs 1ms --keep-artifacts 1ms");
    let scene = Scene::around(&lab, lab.fleet(&brief));
    scene.repo.write("large", noise(100_000));
    let id = scene.user.detach("--artifact large cargo test");
    Recital::default().more(&mut scene.witness.visit(), "done");
    scene.user.await_state(&id, "completed");

    let stored = objects(&scene);
    let mut forecast = scene.fleet.admin.json("gc --dry-run");
    assert_eq!(objects(&scene), stored);
    assert_eq!(forecast["artifacts"]["deleted"]["bytes"], 100_000);
    forecast["dryRun"] = false.into();
    assert_eq!(scene.fleet.admin.json("gc"), forecast);
    assert_eq!(objects(&scene), [] as [PathBuf; 0]);

    scene.user.refuses(&format!("logs {id}"), "log_expired");
    scene.user.refuses(&format!("artifacts {id}"), "artifact_expired");
    scene.user.refuses(&format!("retry {id}"), "source_expired");
    scene.user.run(&format!("wait {id}")).succeeded();
    scene.assert_passes(&id, &["finished"]);
    scene.assert_nothing_else_runs();
}

#[test]
fn a_coordinator_collects_by_itself_and_spares_work_in_hand() {
    let lab = Lab::new();
    let eager = format!("{PATIENT} --keep-sources 1ms --gc-interval 50ms");
    let scene = Scene::around(&lab, lab.fleet(&eager));
    let (first, visit) = scene.running();
    scene.repo.write("large", noise(100_000));
    let queued = scene.user.detach("cargo test");
    until("both sources have expired", || {
        (scene.fleet.admin.json("gc --dry-run")["sources"]["deleted"]["count"] == 0).then_some(())
    });
    drop(visit);
    drop(scene.witness.visit());
    scene.assert_passes(&first, &["finished"]);
    scene.assert_passes(&queued, &["finished"]);
    until("their packs are gone", || objects(&scene).is_empty().then_some(()));
}

#[test]
fn what_a_killed_collection_left_goes_later_and_another_ledgers_objects_never() {
    let lab = Lab::new();
    let mut scene = Scene::new(&lab);
    scene.repo.write("large", noise(100_000));
    scene.user.run("cargo -vV").succeeded();
    scene.fleet.admin = scene.fleet.admin.with("TOKI_KILL_AT", "discarding");
    scene.fleet.start(&format!("{PATIENT} --keep-sources 1ms"));
    let collecting = scene.fleet.admin.spawn("gc");
    scene.await_coordinators_death();
    drop(collecting);
    let [stray] = &objects(&scene)[..] else { panic!("the pack is not all that is stored") };

    scene.restart_coordinator();
    scene.assert_nothing_else_runs();
    let foreign = stray.with_extension("").with_extension(format!("{0}.{0}", "0".repeat(16)));
    fs::write(&foreign, "another ledger's").unwrap();
    assert_eq!(scene.fleet.admin.json("gc")["leftovers"]["count"], 0);
    let stored = objects(&scene);
    for object in &stored {
        File::open(object).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    assert_eq!(scene.fleet.admin.json("gc")["leftovers"]["count"], 1);
    assert_eq!(objects(&scene), Vec::from_iter(stored.into_iter().filter(|path| path != stray)));
}
