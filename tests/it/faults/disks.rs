//! Tests on full disks, which are small file systems in a mount namespace of the test's own.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
    process::Command,
    thread,
};

use super::setup::{ExpectedOutput, FaultSetup, LONG_LEASE, WORKER, text};
use crate::fixture::{Lab, Process};

const INSIDE: &str = "TOKI_TEST_IN_NAMESPACE";

/// Runs the calling test again in a namespace where it may mount, and there runs `test`.
fn in_namespace(test: impl FnOnce(&Lab)) {
    if env::var_os(INSIDE).is_some() {
        return test(&Lab::new());
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--mount"]).arg(env::current_exe().unwrap());
    again.args(["--ignored", "--exact", thread::current().name().unwrap()]).env(INSIDE, "1");
    let output = again.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
}

/// A mounted `tmpfs` that a test can fill and free.
struct Disk(PathBuf);

impl Disk {
    fn mount(at: PathBuf, size: &str) -> Self {
        fs::create_dir_all(&at).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"]).arg(&at);
        Process::start(mount).finish().succeeded();
        Self(at)
    }

    fn fill(&self) {
        let mut filler = File::create(self.0.join("filler")).unwrap();
        let stopped = io::copy(&mut io::repeat(0), &mut filler).unwrap_err();
        assert_eq!(stopped.kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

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
