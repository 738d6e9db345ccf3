//! Disks that are really full: small file systems in a mount namespace of the test's own.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
    process::Command,
    thread,
};

use super::scene::{PATIENT, Recital, Scene, WORKER, text};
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
        let scene = Scene::new(lab);
        let (id, mut visit) = scene.running();
        disk.fill();
        visit.order("write snapshot");

        let summary = scene.user.run(&format!("--json wait {id}")).exited(125).json();
        scene.assert_stands(&id, "failed disk_full", 1);
        assert!(
            summary["verdict"].is_null() && !summary.to_string().contains("visits"),
            "{summary}"
        );
        assert_eq!(scene.payloads(&id).len(), 0);
        scene.worker().says("paused until there is space");
        scene.user.run(&format!("retry {id}")).succeeded();
        scene.assert_stands(&id, "queued", 1);

        disk.free();
        scene.witness.visit().order("pass");
        scene.assert_passes(&id, &["failed", "finished"]);
    });
}

#[test]
#[ignore = "needs namespaces"]
fn tests_that_go_unreported_on_a_full_disk_are_not_blamed_either() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.home(WORKER).path, "192m");
        let scene = Scene::new(lab);
        let (id, mut visit) = scene.running();
        disk.fill();
        visit.order("quit");

        scene.user.run(&format!("wait {id}")).exited(125);
        scene.assert_stands(&id, "failed disk_full", 1);
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_linker_that_runs_out_of_room_and_gives_it_back_is_no_failed_build() {
    in_namespace(|lab| {
        let _disk = Disk::mount(lab.home(WORKER).path, "8m");
        let scene = Scene::new(lab);
        scene.repo.write("build.rs", "fn main() {}");
        scene.user.run("cargo test").exited(125);
        scene.assert_stands("last", "failed disk_full", 1);
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_source_that_does_not_fit_on_the_worker_fails_before_it_runs() {
    in_namespace(|lab| {
        let _disk = Disk::mount(lab.home(WORKER).path, "8m");
        let scene = Scene::new(lab);
        scene.repo.write("large", vec![1; 16 << 20]);
        scene.user.run("cargo test").exited(125);
        scene.assert_stands("last", "failed disk_full", 1);

        fs::remove_file(scene.repo.0.join("large")).unwrap();
        scene.assert_nothing_else_runs();
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_coordinators_full_disk_refuses_work_and_loses_none() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.home("server").path, "32m");
        let scene = Scene::new(lab);
        let client = scene.user.spawn("cargo test");
        let (mut visit, mut recital) = (scene.witness.visit(), Recital::default());
        disk.fill();
        scene.user.refuses("--key k cargo -vV", "disk_full");
        recital.more(&mut visit, "all");
        drop(visit);
        scene.worker().says("ended");
        scene.coordinator().says("worker disconnected");
        scene.assert_stands("last", "running", 1);

        disk.free();
        recital.assert_heard_by(&client.finish().succeeded());
        scene.assert_passes(&text(&scene.user.json("show last"), "request"), &["finished"]);
        scene.user.run("--key k cargo -vV").succeeded();
        assert!(scene.witness.waiting().is_none());
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_receipt_waits_until_the_coordinator_has_room_for_the_files_that_it_names() {
    in_namespace(|lab| {
        let disk = Disk::mount(lab.path("blobs"), "1m");
        let scene = Scene::around(lab, lab.fleet(&format!("{PATIENT} --blobs blobs")));
        let (id, mut visit) = scene.running();
        disk.fill();
        visit.order("write snapshot").order("pass");
        scene.worker().says("disk_full");

        disk.free();
        scene.assert_passes(&id, &["finished"]);
        scene.user.run(&format!("apply {id}")).succeeded();
        assert_eq!(scene.repo.read("snapshot"), "written by the run\n");
    });
}
