//! A command, a worker or a machine may stop at any moment.

use std::{
    env, fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::process::{Signal, getpid, kill_process};
use toki_model::{Digest, PlacedSource, Result, Start};
use toki_source::{Entry, Tree};

use crate::fixture::{Repository, Worker, rerun_test, write};

/// Kills the whole command half-way through a script that trusts what it finds in `OUT_DIR`.
const KILLED_ONCE: &str = r#"
    let value = fs::read_to_string(out.join("value")).unwrap_or("whole".into());
    if fs::remove_file(env::var("HOME").unwrap() + "/kill").is_ok() {
        fs::write(out.join("value"), "half").unwrap();
        Command::new("sh").args(["-c", "kill -9 0"]).status().unwrap();
    }
    value"#;

fn slot_of(root: &Path) -> &Path {
    root.ancestors().find(|folder| folder.join("label").exists()).unwrap()
}

#[test]
fn a_script_that_was_killed_starts_again_from_nothing_though_no_one_saw_the_end() {
    let (worker, repository) = (Worker::new(), Repository::scripted(KILLED_ONCE));
    write(&worker.folder.join("home/kill"), "");
    let workspace = worker.prepare(&repository).unwrap();
    assert_eq!(worker.cargo(&workspace).output().unwrap().status.signal(), Some(9));
    std::mem::forget(workspace);

    let worker = worker.restarted(u64::MAX);
    let reason = "app: its build script did not finish";
    assert_eq!(worker.run(&repository).summary(), ("whole", 1, reason));
}

#[test]
fn what_a_build_read_is_learnt_even_if_its_run_was_never_finished() {
    let (worker, repository) =
        (Worker::new(), Repository::scripted(r#"fs::read_to_string("data").unwrap()"#));
    let workspace = worker.prepare(repository.write("data", "1")).unwrap();
    assert!(worker.cargo(&workspace).output().unwrap().status.success());
    drop(workspace);
    assert_eq!(worker.run(repository.write("data", "2")).output(), "2");
}

/// Writes its files, and then kills the process.
struct Fatal(Box<dyn Tree>);

impl Tree for Fatal {
    fn write(&self, base: &Path, entries: &[&Entry]) -> Result<()> {
        self.0.write(base, entries)?;
        kill_process(getpid(), Signal::KILL).unwrap();
        unreachable!("the process was killed")
    }
    fn placed(&self) -> PlacedSource {
        self.0.placed()
    }
    fn root(&self) -> &Path {
        self.0.root()
    }
    fn entries(&self) -> Result<Vec<Entry>> {
        self.0.entries()
    }
    fn metadata_paths(&self) -> Vec<PathBuf> {
        self.0.metadata_paths()
    }
    fn metadata_key(&self) -> Digest {
        self.0.metadata_key()
    }
    fn write_metadata(&self, base: &Path, written: &[PathBuf]) -> Result<()> {
        self.0.write_metadata(base, written)
    }
    fn ignored(&self, base: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.0.ignored(base, paths)
    }
}

/// Builds the data "1", and then has another process on the same worker killed while it places the
/// data "2" for `checkout`.
fn kill_while_placing(checkout: &str) -> (Worker, Repository) {
    const FOLDER: &str = "TOKI_TEST_WORKER_TO_KILL";
    let repository = Repository::scripted(r#"fs::read_to_string("data").unwrap()"#);
    if let Some(folder) = env::var_os(FOLDER) {
        let worker = Worker::at(folder.as_ref());
        let tree = Fatal(worker.receive(repository.write("data", "2")));
        drop(repository);
        worker.prepare_for(checkout, "shop", &tree, &|| true).unwrap();
        unreachable!("the process was killed");
    }
    let worker = Worker::new();
    assert_eq!(worker.run(repository.write("data", "1")).output(), "1");
    assert_eq!(rerun_test(&[], FOLDER, &worker.folder).status.signal(), Some(9));
    (worker, repository)
}

#[test]
fn a_worker_killed_between_writing_and_invalidating_starts_empty() {
    let (worker, repository) = kill_while_placing("main");
    let (worker, reason) =
        (worker.restarted(u64::MAX), "everything: the last preparation did not finish");
    assert_eq!(worker.run(repository.write("data", "2")).summary(), ("2", 1, reason));
}

#[test]
fn a_worker_killed_before_a_clone_is_ready_keeps_only_the_origin() {
    let (worker, repository) = kill_while_placing("b");
    let worker = worker.restarted(u64::MAX);
    assert_eq!(worker.run(&repository).summary(), ("1", 0, ""));
    let run = worker.run_as("b", repository.write("data", "2"));
    assert_eq!((run.start, run.output()), (Start::Cloned, "2"));
}

#[test]
fn a_workspace_survives_a_reboot_only_if_it_was_synced_after_its_last_run() {
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    worker.args = "check";
    worker.run(&repository);
    worker.workspaces.sync_idle(Duration::ZERO);
    let worker = worker.rebooted().rebooted();
    assert_eq!(worker.run(&repository).summary(), ("", 0, ""));

    worker.workspaces.sync_idle(Duration::from_secs(3600));
    let busy = worker.prepare(&repository).unwrap();
    worker.workspaces.sync_idle(Duration::ZERO);
    drop(busy);
    let reason = "everything: the worker's machine restarted";
    assert_eq!(worker.rebooted().run(&repository).summary(), ("", 1, reason));
}

#[test]
fn a_damaged_record_or_label_costs_only_the_output() {
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    worker.args = "check";
    let mut root = worker.run(&repository).root;
    for name in ["record", "label"] {
        write(&slot_of(&root).join(name), "toki.workspace/v99\n");
        worker = worker.restarted(u64::MAX);
        let run = worker.run(&repository);
        assert_eq!(run.summary().1, 1);
        root = run.root;
    }
    assert_eq!(worker.workspaces.warm().len(), 1);
}

#[test]
fn a_clock_that_went_back_starts_empty() {
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    worker.args = "check";
    // Seen from now, that looks like files from the future.
    let clock = slot_of(&worker.run(&repository).root).join("clock");
    fs::File::open(clock)
        .unwrap()
        .set_modified(SystemTime::now() + Duration::from_secs(3600))
        .unwrap();
    assert_eq!(
        worker.run(&repository).summary(),
        ("", 1, "everything: the worker's clock went back")
    );
    assert_eq!(worker.run(&repository).summary(), ("", 0, ""));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn the_systems_own_boot_id_tells_of_a_reboot() {
    const FOLDER: &str = "TOKI_TEST_REBOOTED_WORKER";
    if let Some(folder) = env::var_os(FOLDER).map(PathBuf::from) {
        write(&folder.join("boot"), "another boot");
        let mut mount = std::process::Command::new("mount");
        mount.arg("--bind").arg(folder.join("boot")).arg("/proc/sys/kernel/random/boot_id");
        assert!(mount.status().unwrap().success());
        let workspace = Worker::at(&folder).prepare(&Repository::new()).unwrap();
        return assert_eq!(
            workspace.invalidated(),
            Some("everything: the worker's machine restarted")
        );
    }
    let worker = Worker::new();
    let root = worker.prepare(&Repository::new()).unwrap().root().to_owned();
    let output = rerun_test(&["unshare", "--map-root-user", "--mount"], FOLDER, &worker.folder);
    assert!(output.status.success() && !root.exists(), "{output:?}");
}
