//! Branches that thrash one workspace get one each, and worktrees that are near go on sharing.

use toki_source::Tree;

use crate::fixture::{Repository, Worker};

/// Two commits that differ in so many files.
fn branches(worker: &Worker, files: usize) -> [Box<dyn Tree>; 2] {
    ["main", "branch"].map(|text| {
        let repository = Repository::new();
        (0..files).for_each(|file| _ = repository.write(&file.to_string(), text));
        repository.commit();
        worker.receive(&repository)
    })
}

#[test]
fn far_branches_share_at_first_and_part_once_the_switching_has_paid_for_it() {
    let worker = Worker::new();
    let trees = branches(&worker, 10);
    let root =
        |run: usize| worker.prepare_tree("shop", &*trees[run % 2]).unwrap().root().to_owned();
    let first = root(0);
    assert_eq!(root(1), first);
    assert!((0..10_000).any(|run| root(run) != first));
    assert_ne!(root(0), root(1));
    assert_eq!(worker.workspaces.warm().len(), 2);
}

#[test]
fn near_branches_always_share() {
    let worker = Worker::new();
    let trees = branches(&worker, 9);
    (0..40).for_each(|run| _ = worker.prepare_tree("shop", &*trees[run % 2]).unwrap());
    assert_eq!(worker.workspaces.warm().len(), 1);
}
