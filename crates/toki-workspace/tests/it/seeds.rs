//! Build output that goes from one worker to another.

use std::{env, fs, os::unix::process::ExitStatusExt, sync::Arc, time::Duration};

use rustix::process::{Signal, getpid, kill_process};
use toki_model::Start;

use crate::{
    fixture::{Repository, Worker, rerun_test, write},
    seed_folder::SeedFolder,
};

fn repository() -> Repository {
    let repository = Repository::scripted(r#"fs::read_to_string("data").unwrap()"#);
    repository.write("data", "1");
    repository
}

fn new_worker() -> Worker {
    let mut worker = Worker::new();
    worker.has_fixed_path = true;
    worker
}

/// Runs the command, with a test that leaves a file, and then makes a seed.
fn seed_of(worker: &Worker, repository: &Repository) -> SeedFolder {
    let (tree, workspace) = (worker.receive(repository), worker.prepare(repository).unwrap());
    let maker = workspace.seed_maker().unwrap();
    worker.run_in(workspace, &*tree, |root| write(&root.join("target/debug/deps/stray"), ""));
    assert!(maker.wait_for_build().unwrap().unseeded > Duration::ZERO);
    SeedFolder::of(maker)
}

/// A worker on another machine that is set up in the same way.
fn like(other: &Worker, seeds: SeedFolder) -> Worker {
    let mut worker = new_worker();
    worker.environment.clone_from(&other.environment);
    worker.seeds = Some(Arc::new(seeds));
    worker
}

#[test]
#[ignore = "needs user namespaces"]
fn a_new_worker_compiles_nothing_and_still_knows_what_each_unit_read() {
    let (first, repository) = (new_worker(), repository());
    let seed = seed_of(&first, &repository);
    assert!(!seed.path().join("w/target/debug/deps/stray").exists());
    let worker = like(&first, seed);
    let run = worker.run(&repository);
    assert_eq!((run.start, run.seed), (Start::Downloaded, Some(SeedFolder::id())));
    assert_eq!(run.summary(), ("1", 0, ""));

    let clone = worker.run_as("b", repository.write("data", "2"));
    assert_eq!((clone.start, clone.seed), (Start::Cloned, Some(SeedFolder::id())));
    assert_eq!(clone.summary(), ("2", 1, "app: data changed"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_seed_with_other_variables_or_a_damaged_record_is_not_used() {
    let (first, repository) = (new_worker(), repository());
    let mut seed = seed_of(&first, &repository);
    seed.mishap = |folder| fs::write(folder.join("seed"), "toki.workspace/v3\n").unwrap();
    let damaged = like(&first, seed).run(&repository);
    assert_eq!((damaged.start, damaged.summary()), (Start::Empty, ("1", 1, "")));

    let mut worker = like(&first, seed_of(&first, repository.write("data", "2")));
    worker.set("GREETING", "hello");
    assert_eq!(worker.run(&repository).start, Start::Empty);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_worker_that_is_killed_during_a_download_keeps_none_of_it() {
    const FOLDER: &str = "TOKI_TEST_DOWNLOADER_TO_KILL";
    if let Some(folder) = env::var_os(FOLDER) {
        let (mut worker, repository) = (Worker::at(folder.as_ref()), repository());
        worker.has_fixed_path = true;
        let mut seed = seed_of(&worker, &repository);
        seed.mishap = |_| kill_process(getpid(), Signal::KILL).unwrap();
        worker.seeds = Some(Arc::new(seed));
        worker.workspaces.drop_idle(None).unwrap();
        worker.run(&repository);
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let temporary = format!("TMPDIR={}", folder.path().display());
    assert_eq!(rerun_test(&["env", &temporary], FOLDER, folder.path()).status.signal(), Some(9));
    let pool = folder.path().join("home/toki/workspaces");
    let slots =
        || fs::read_dir(&pool).unwrap().filter(|it| it.as_ref().unwrap().file_name() != "trash");
    assert_eq!(slots().count(), 1);
    assert!(Worker::at(folder.path()).workspaces.warm().is_empty());
    assert_eq!(slots().count(), 0);
}

#[test]
#[ignore = "needs user namespaces"]
fn output_that_a_build_with_a_secret_touched_makes_no_seed_even_once_the_secret_is_gone() {
    let (mut worker, repository) = (new_worker(), repository());
    let plain = worker.environment.clone();
    worker.set("HTTPS_PROXY", "http://proxy:3128");
    assert!(worker.prepare(&repository).unwrap().seed_maker().is_some());
    worker.set("API_TOKEN", "1");
    assert!(worker.prepare(&repository).unwrap().seed_maker().is_none());
    worker.run(&repository).output();
    worker.environment = plain;
    assert!(worker.prepare(&repository).unwrap().seed_maker().is_none());
}
