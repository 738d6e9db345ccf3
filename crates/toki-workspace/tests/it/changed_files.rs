//! The files that a run changed come back.

use std::fs;

use crate::fixture::{Repository, Run, Worker, set_mode, write};

/// Each changed file's path, whether the source had it, and what was kept of it.
fn changed(worker: &Worker, run: &Run) -> Vec<(String, bool, Option<String>)> {
    let kept = |digest| fs::read_to_string(worker.folder.join(format!("keep/{digest}"))).unwrap();
    let files = run.changes.changed.iter();
    files.map(|file| (file.path.to_string(), file.before.is_some(), file.after.map(kept))).collect()
}

#[test]
fn what_a_run_wrote_created_or_deleted_is_listed_unless_ignored() {
    let (mut worker, repository) = (Worker::new(), Repository::new());
    worker.args = "-V";
    repository.write(".gitignore", "*.log\ncache/\n");
    for path in ["deleted/a", "edited", "moded", "rewritten"] {
        repository.write(path, "old");
    }
    let run = worker.run_then(&repository, |root| {
        for path in ["edited", "new/deep/b.snap", "new/b.log", "a.log", "cache/c"] {
            write(&root.join(path), "new");
        }
        write(&root.join("rewritten"), "old");
        set_mode(&root.join("moded"), 0o755);
        fs::remove_dir_all(root.join("deleted")).unwrap();
    });
    let expected = [
        ("deleted/a", true, None),
        ("edited", true, Some("new")),
        ("moded", true, Some("old")),
        ("new/deep/b.snap", false, Some("new")),
    ];
    assert_eq!(
        changed(&worker, &run),
        expected.map(|(path, was, now)| (path.into(), was, now.map(Into::into)))
    );
    let executable: Vec<_> = run.changes.changed.iter().map(|file| file.executable).collect();
    assert_eq!(executable, [false, false, true, false]);
    assert_eq!(changed(&worker, &worker.run(&repository)), []);
}

#[test]
fn an_ignored_lock_file_comes_back_and_sending_it_then_costs_no_build() {
    let (worker, repository) = (Worker::new(), Repository::scripted(r#""built".into()"#));
    repository.write(".gitignore", "/target\nCargo.lock\n");
    let files = changed(&worker, &worker.run(&repository));
    let [(path, false, Some(lock))] = &files[..] else { panic!("{files:?}") };
    assert_eq!(path, "Cargo.lock");

    let run = worker.run(repository.write("Cargo.lock", lock));
    assert_eq!((run.summary(), changed(&worker, &run)), (("built", 0, ""), vec![]));
}

#[test]
fn too_many_or_too_large_files_are_counted_and_never_crowd_out_the_lock() {
    let (mut worker, repository) = (Worker::new(), Repository::new());
    worker.args = "-V";
    let run = worker.run_then(&repository, |root| {
        (0..1010).for_each(|n| write(&root.join(format!("A/{n}")), ""));
        fs::File::create(root.join("0-huge")).unwrap().set_len(17 << 20).unwrap();
        write(&root.join("Cargo.lock"), "");
    });
    let paths: Vec<_> = run.changes.changed.iter().map(|file| file.path.as_str()).collect();
    assert_eq!((paths.len(), run.changes.omitted), (1000, 12));
    assert!(paths.contains(&"Cargo.lock") && !paths.contains(&"0-huge"));
}
