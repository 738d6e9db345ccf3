//! A large source is watched instead of walked, and is as exact as a small one.

use std::{fs, path::Path};

use crate::fixture::{Repository, Worker, write};

fn large() -> (Worker, Repository) {
    let repository = Repository::scripted(r#"fs::read_to_string("data/value").unwrap()"#);
    (0..2500).for_each(|n| _ = repository.write(&format!("bulk/{}/{n}", n % 5), "bulk"));
    repository.write("data/value", "first");
    (Worker::new(), repository)
}

/// Runs as a worker does, which rests in between. Gives the paths that the run is said to have changed.
fn run(worker: &Worker, repository: &Repository, test: impl FnOnce(&Path)) -> Vec<String> {
    worker.workspaces.make_room().unwrap();
    let run = worker.run_then(repository, test);
    assert_eq!(run.output(), fs::read_to_string(repository.path("data/value")).unwrap());
    let changed = run.changes.changed.iter().map(|file| file.path.to_string());
    changed.filter(|path| path != "Cargo.lock").collect()
}

#[test]
fn whatever_happens_in_or_between_runs_is_undone() {
    let (worker, repository) = large();
    let root = worker.run(&repository).root;
    let is_pristine = |root: &Path| {
        (1..5).for_each(|n| {
            assert_eq!(fs::read(root.join(format!("bulk/{n}/{n}"))).unwrap(), b"bulk")
        });
        assert!(!root.join("bulk/new").exists());
    };

    let changed = run(&worker, &repository, |root| {
        write(&root.join("bulk/1/1"), "test");
        write(&root.join("bulk/new/deep/file"), "");
        fs::remove_file(root.join("bulk/2/2")).unwrap();
    });
    assert_eq!(changed, ["bulk/1/1", "bulk/2/2", "bulk/new/deep/file"]);
    run(&worker, repository.write("data/value", "edited"), |root| {
        is_pristine(root);
        fs::hard_link(root.join("bulk/3/3"), root.join("target/alias")).unwrap();
        write(&root.join("target/alias"), "through a link");
    });
    run(&worker, &repository, is_pristine);

    worker.workspaces.make_room().unwrap();
    write(&root.join("bulk/4/4"), "idle");
    let changed = run(&worker, repository.write("data/value", "again"), |root| {
        is_pristine(root);
        fs::rename(root.join("bulk/1"), root.join("bulk/new")).unwrap();
    });
    assert!(["bulk/1/1", "bulk/new/1"].iter().all(|path| changed.contains(&path.to_string())));
    run(&worker, &repository, is_pristine);
}

#[test]
fn its_record_outlasts_the_worker() {
    let (worker, repository) = large();
    run(&worker, &repository, |_| ());
    worker.workspaces.make_room().unwrap();
    assert_eq!(worker.restarted(u64::MAX).run(&repository).summary(), ("first", 0, ""));
}
