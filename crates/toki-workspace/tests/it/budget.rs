//! Workspaces stay within the disk budget, and a full disk blames no test.

use crate::fixture::{Repository, Worker};

const MIB: u64 = 1 << 20;

/// A project whose workspace takes a little over a mebibyte.
fn project(name: &str) -> Repository {
    let mut repository = Repository::new();
    // Noise, for file systems that compress.
    let mut random = fastrand::Rng::with_seed(1);
    repository.write("ballast", &(0..MIB).map(|_| random.alphanumeric()).collect::<String>());
    repository.project = name.to_owned();
    repository
}

fn projects(worker: &Worker) -> Vec<String> {
    worker.workspaces.warm().iter().map(|warm| warm.project.to_string()).collect()
}

#[test]
fn the_least_recently_used_idle_workspace_goes_and_never_a_busy_one() {
    let worker = Worker::new().restarted(5 * MIB / 2);
    let [a, b, c] = ["a", "b", "c"].map(project);
    let evicted = [&a, &b, &a, &c]
        .map(|project| worker.prepare(project).unwrap().root().to_owned())[1]
        .clone();
    assert!(worker.workspaces.make_room().unwrap());
    assert_eq!(projects(&worker), ["c", "a"]);
    assert!(!evicted.exists());

    let worker = worker.restarted(1);
    let busy = worker.prepare(&a).unwrap();
    assert!(worker.workspaces.make_room().unwrap());
    assert_eq!(projects(&worker), ["a"]);
    assert!(busy.root().join("ballast").exists());

    let reason = "everything: its workspace was evicted to meet the disk budget";
    assert_eq!(worker.prepare(&c).unwrap().invalidated(), Some(reason));
}

#[test]
fn workers_that_share_the_workspaces_never_get_or_evict_each_others() {
    let worker = Worker::new().restarted(1);
    let names = ["a", "b", "c", "d"];
    let trees = names.map(|name| worker.receive(Repository::new().write("owner", name)));
    std::thread::scope(|scope| {
        for (name, tree) in names.iter().zip(&trees) {
            let worker = &worker;
            scope.spawn(move || {
                for _ in 0..10 {
                    let workspace = worker.prepare_tree("shop", &**tree).unwrap();
                    assert!(worker.workspaces.make_room().unwrap());
                    assert_eq!(
                        std::fs::read_to_string(workspace.root().join("owner")).unwrap(),
                        *name
                    );
                }
            });
        }
    });
}

#[test]
fn what_a_run_leaves_counts_towards_the_budget() {
    let mut worker = Worker::new().restarted(3 * MIB / 2);
    worker.args = "-V";
    let repository = project("a");
    worker.run(&repository);
    assert!(worker.workspaces.make_room().unwrap());
    assert_eq!(projects(&worker), ["a"]);
    worker.run_then(&repository, |root| {
        let ballast = std::fs::read(root.join("ballast")).unwrap();
        std::fs::write(root.join("more"), ballast).unwrap();
    });
    assert!(worker.workspaces.make_room().unwrap());
    assert!(projects(&worker).is_empty());
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn on_a_full_disk_a_worker_blames_no_test_evicts_and_then_pauses() {
    use std::{env, fs, process::Command};

    use crate::fixture::{observing_hooks, rerun_test};

    const DISK: &str = "TOKI_TEST_SMALL_DISK";
    let Some(disk) = env::var_os(DISK) else {
        let folder = tempfile::tempdir().unwrap();
        let output = rerun_test(&["unshare", "--map-root-user", "--mount"], DISK, folder.path());
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    };
    let mount =
        Command::new("mount").args(["-t", "tmpfs", "-o", "size=32m", "tmpfs"]).arg(&disk).status();
    assert!(mount.unwrap().success());
    let mut worker = Worker::new();
    worker.workspaces =
        toki_workspace::Workspaces::open(disk.as_ref(), u64::MAX, observing_hooks()).unwrap();

    let failing = worker.run(&Repository::program("fn ("));
    assert!(!failing.succeeded && !failing.changes.disk_full);
    let greedy = Repository::scripted(r#""x".repeat(66 << 20)"#);
    assert!(worker.run(&greedy).changes.disk_full);
    assert!(worker.workspaces.make_room().unwrap());
    let small = Repository::program("fn main() {}");
    small.write("ballast", &"x".repeat(6 << 20));
    assert_eq!(worker.run(&small).summary(), ("", 1, "everything: the disk was full"));

    let filler = std::path::Path::new(&disk).join("filler");
    fs::write(&filler, vec![0; 66 << 20]).unwrap_err();
    assert!(worker.workspaces.make_room().unwrap());
    assert!(projects(&worker).is_empty());
    fs::write(&filler, vec![0; 66 << 20]).unwrap_err();
    assert!(!worker.workspaces.make_room().unwrap());
    assert_eq!(worker.prepare(&small).unwrap_err().code, toki_model::Code::DiskFull);
    fs::remove_file(&filler).unwrap();
    assert!(worker.workspaces.make_room().unwrap());
}
