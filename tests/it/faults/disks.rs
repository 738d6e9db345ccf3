//! Tests on full disks, which are small file systems in a mount namespace of the test's own.

use std::fs;

use super::setup::{ExpectedOutput, FaultSetup, LONG_LEASE, WORKER, text};
use crate::fixture::{Disk, in_namespace, incompressible_bytes, until};

#[test]
#[ignore = "needs namespaces"]
fn a_workers_full_disk_blames_no_test_and_pauses_it_until_there_is_room() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.home(WORKER).path, "192m");
        let setup = FaultSetup::new(lab);
        let (id, mut controlled_run) = setup.start_run();
        disk.fill();
        controlled_run.instruct("write snapshot");

        let summary = setup.user.run(&format!("--json wait {id}")).exited(125).json();
        setup.assert_state(&id, "failed disk_full", 1);
        assert!(
            summary["verdict"].is_null() && !summary.to_string().contains("visits"),
            "{summary}"
        );
        assert_eq!(setup.payloads(&id).len(), 0);
        setup.worker().wait_for_stderr("paused until there is space");
        let fault = || setup.user.json("workers")[0]["outOfService"]["code"].take();
        until("the fault is listed", || (fault() == "disk_full").then_some(()));
        setup.user.run(&format!("retry {id}")).succeeded();
        setup.assert_state(&id, "queued", 1);

        disk.free();
        setup.controlled.next_run().instruct("pass");
        setup.assert_passes(&id, &["failed", "finished"]);
    });
}

#[test]
#[ignore = "needs namespaces"]
fn tests_that_go_unreported_on_a_full_disk_are_not_blamed() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.home(WORKER).path, "192m");
        let setup = FaultSetup::new(lab);
        let (id, mut controlled_run) = setup.start_run();
        disk.fill();
        controlled_run.instruct("quit");

        setup.user.run(&format!("wait {id}")).exited(125);
        setup.assert_state(&id, "failed disk_full", 1);
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_linker_that_briefly_fills_the_disk_is_not_reported_as_a_failed_build() {
    in_namespace(|lab| {
        let _disk = Disk::mount(lab.home(WORKER).path, "8m");
        let setup = FaultSetup::new(lab);
        setup.repo.write("build.rs", "fn main() {}");
        setup.user.run("cargo test").exited(125);
        setup.assert_state("last", "failed disk_full", 1);
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_source_that_does_not_fit_on_the_worker_fails_before_it_runs() {
    in_namespace(|lab| {
        let _disk = Disk::mount(lab.home(WORKER).path, "8m");
        let setup = FaultSetup::new(lab);
        setup.repo.write("large", vec![1; 16 << 20]);
        setup.user.run("cargo test").exited(125);
        setup.assert_state("last", "failed disk_full", 1);

        fs::remove_file(setup.repo.0.join("large")).unwrap();
        setup.assert_nothing_else_runs();
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_coordinators_full_disk_refuses_work_and_loses_none() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.home("server").path, "32m");
        let setup = FaultSetup::new(lab);
        let client = setup.user.spawn("cargo test");
        let (mut controlled_run, mut output) =
            (setup.controlled.next_run(), ExpectedOutput::default());
        disk.fill();
        setup.user.assert_fails_with("--key k cargo -vV", "disk_full");
        output.print_more(&mut controlled_run, "all");
        controlled_run.let_pass();
        setup.worker().wait_for_stderr("ended");
        setup.coordinator().wait_for_stderr("worker disconnected");
        setup.assert_state("last", "running", 1);

        disk.free();
        output.assert_printed_by(&client.finish().succeeded());
        setup.assert_passes(&text(&setup.user.json("show last"), "request"), &["finished"]);
        setup.user.run("--key k cargo -vV").succeeded();
        assert!(setup.controlled.waiting().is_none());
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_receipt_waits_until_the_coordinator_has_room_for_the_files_that_it_names() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.path("blobs"), "1m");
        let setup = FaultSetup::with_fleet(lab, lab.fleet(&format!("{LONG_LEASE} --blobs blobs")));
        let (id, mut controlled_run) = setup.start_run();
        disk.fill();
        controlled_run.instruct("write snapshot").instruct("pass");
        setup.worker().wait_for_stderr("disk_full");

        disk.free();
        setup.assert_passes(&id, &["finished"]);
        setup.user.run(&format!("apply {id}")).succeeded();
        assert_eq!(setup.repo.read("snapshot"), "written by the run\n");
    });
}

#[test]
#[ignore = "needs namespaces"]
fn garbage_collection_frees_a_full_disk() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.home("server").path, "32m");
        let brief = format!("{LONG_LEASE} --keep-sources 1ms");
        let mut setup = FaultSetup::with_fleet(lab, lab.fleet(&brief));
        for restarts in [false, true] {
            setup.repo.write("large", incompressible_bytes((4 << 20) + usize::from(restarts)));
            setup.user.run("cargo -vV").succeeded();
            disk.fill();
            if restarts {
                setup.fleet.start(&brief);
            } else {
                setup.user.assert_fails_with("cargo -vV", "disk_full");
            }
            let collection = setup.fleet.admin.run("--json gc").succeeded().json();
            assert!(collection["sources"]["deleted"]["bytes"].as_u64() > Some(4 << 20));
            fs::remove_file(setup.repo.0.join("large")).unwrap();
            setup.assert_nothing_else_runs();
            disk.free();
        }
    });
}

#[test]
#[ignore = "needs namespaces"]
fn the_background_process_starts_on_a_full_disk_to_collect_garbage() {
    in_namespace(|lab| {
        let toki = lab.home("user").within(lab.library(""));
        let disk = Disk::mount(toki.path.clone(), "64m");
        toki.run("cargo -vV").succeeded();
        toki.run("down").succeeded();
        disk.fill();
        toki.run("gc").succeeded();
        toki.run("down").succeeded();
    });
}
