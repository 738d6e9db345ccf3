//! Tests of garbage collection beside running builds, and of the errors for data that has expired.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::SystemTime,
};

use walkdir::WalkDir;

use super::setup::{ExpectedOutput, FaultSetup, LONG_LEASE};
use crate::fixture::{Lab, incompressible_bytes, until};

/// Returns the files in the coordinator's blob store.
fn objects(setup: &FaultSetup) -> Vec<PathBuf> {
    let all = WalkDir::new(setup.fleet.admin.path.join("coordinator/blobs/v1")).sort_by_file_name();
    all.into_iter().flatten().map(|entry| entry.into_path()).filter(|path| path.is_file()).collect()
}

#[test]
fn expired_data_is_reported_as_expired_and_a_source_is_sent_again() {
    let lab = Lab::new();
    let brief = format!("{LONG_LEASE} --keep-sources 1ms --keep-logs 1ms --keep-artifacts 1ms");
    let setup = FaultSetup::with_fleet(&lab, lab.fleet(&brief));
    setup.repo.write("large", incompressible_bytes(100_000));
    let id = setup.user.detach("--artifact large cargo test");
    ExpectedOutput::default().print_more(&mut setup.controlled.next_run(), "done");
    setup.user.await_state(&id, "completed");

    let stored = objects(&setup);
    let mut dry_run = setup.fleet.admin.json("gc --dry-run");
    assert_eq!(objects(&setup), stored);
    assert_eq!(dry_run["artifacts"]["deleted"]["bytes"], 100_000);
    dry_run["dryRun"] = false.into();
    assert_eq!(setup.fleet.admin.json("gc"), dry_run);
    assert_eq!(objects(&setup), [] as [PathBuf; 0]);

    setup.user.assert_fails_with(&format!("logs {id}"), "log_expired");
    setup.user.assert_fails_with(&format!("artifacts {id}"), "artifact_expired");
    setup.user.assert_fails_with(&format!("retry {id}"), "source_expired");
    setup.user.run(&format!("wait {id}")).succeeded();
    setup.assert_passes(&id, &["finished"]);
    setup.assert_nothing_else_runs();
}

#[test]
fn a_coordinator_collects_by_itself_and_spares_active_requests() {
    let lab = Lab::new();
    let eager = format!("{LONG_LEASE} --keep-sources 1ms --gc-interval 50ms");
    let setup = FaultSetup::with_fleet(&lab, lab.fleet(&eager));
    let (first, controlled_run) = setup.start_run();
    setup.repo.write("large", incompressible_bytes(100_000));
    let queued = setup.user.detach("cargo test");
    until("both sources have expired", || {
        (setup.fleet.admin.json("gc --dry-run")["sources"]["deleted"]["count"] == 0).then_some(())
    });
    controlled_run.let_pass();
    setup.controlled.next_run().let_pass();
    setup.assert_passes(&first, &["finished"]);
    setup.assert_passes(&queued, &["finished"]);
    until("their packs are gone", || objects(&setup).is_empty().then_some(()));
}

#[test]
fn objects_left_by_a_killed_collection_are_deleted_later_but_never_another_ledgers() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    setup.repo.write("large", incompressible_bytes(100_000));
    setup.user.run("cargo -vV").succeeded();
    setup.fleet.admin = setup.fleet.admin.with("TOKI_KILL_AT", "discarding");
    setup.fleet.start(&format!("{LONG_LEASE} --keep-sources 1ms"));
    let collecting = setup.fleet.admin.spawn("gc");
    setup.wait_for_coordinator_crash();
    collecting.kill();
    let [stray] = &objects(&setup)[..] else { panic!("the pack is not all that is stored") };

    setup.restart_coordinator();
    setup.assert_nothing_else_runs();
    let foreign = stray.with_extension("").with_extension(format!("{0}.{0}", "0".repeat(16)));
    fs::write(&foreign, "another ledger's").unwrap();
    assert_eq!(setup.fleet.admin.json("gc")["leftovers"]["count"], 0);
    let stored = objects(&setup);
    for object in &stored {
        File::open(object).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    assert_eq!(setup.fleet.admin.json("gc")["leftovers"]["count"], 1);
    assert_eq!(objects(&setup), Vec::from_iter(stored.into_iter().filter(|path| path != stray)));
}
