//! Nothing that a test or a build script leaves behind reaches the next run.

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::{
    fixture::{Repository, Worker, manifest, script, set_mode, write},
    source::inventory,
};

const HELLO: &str = r#"fn main() { print!("hello") }"#;

#[test]
fn what_a_test_leaves_is_removed_and_costs_no_build() {
    const STRAYS: [&str; 8] = [
        "stray.txt",
        "src/new/deep/stray.txt",
        "target/stray.txt",
        "target/cache/stray.txt",
        "target/tmp/stray.txt",
        "target/debug/stray.txt",
        "target/debug/deps/stray.txt",
        "target/debug/build/stray/stray.txt",
    ];
    let (worker, repository) = (Worker::new(), Repository::program(HELLO));
    worker.run_then(&repository, |root| STRAYS.iter().for_each(|path| write(&root.join(path), "")));
    let run = worker.run(&repository);
    assert_eq!(run.summary(), ("hello", 0, ""));
    for path in STRAYS.iter().chain(&["src/new", "target/cache"]) {
        assert!(!run.root.join(path).exists(), "{path}");
    }
    assert!(run.root.join("target/tmp").is_dir());
}

#[test]
fn a_failed_build_does_not_hide_what_was_left_after_it() {
    let (worker, repository) = (Worker::new(), Repository::program("fn ("));
    worker.run_then(&repository, |root| write(&root.join("target/debug/deps/stray"), ""));
    assert!(!worker.prepare(&repository).unwrap().root().join("target/debug/deps/stray").exists());
}

#[test]
fn files_that_a_test_spoils_are_restored_without_following_its_links() {
    let (worker, repository) = (Worker::new(), Repository::new());
    for path in ["edited", "moded", "deleted", "replaced", "linked/file", "locked/file"] {
        repository.write(path, "source");
    }
    let elsewhere = worker.folder.join("elsewhere");
    write(&elsewhere.join("file"), "precious");

    let workspace = worker.prepare(&repository).unwrap();
    let path = |path: &str| workspace.root().join(path);
    let date = path("edited").metadata().unwrap().modified().unwrap();
    fs::write(path("edited"), "SOURCE").unwrap();
    fs::File::open(path("edited")).unwrap().set_modified(date).unwrap();
    set_mode(&path("moded"), 0o755);
    fs::remove_file(path("deleted")).unwrap();
    fs::remove_file(path("replaced")).unwrap();
    write(&path("replaced/sealed/file"), "");
    set_mode(&path("replaced/sealed"), 0o000);
    fs::remove_dir_all(path("linked")).unwrap();
    symlink(&elsewhere, path("linked")).unwrap();
    set_mode(&path("locked"), 0o000);
    write(&path(".git/HEAD"), "spoilt");
    drop(workspace);

    let workspace = worker.prepare(&repository).unwrap();
    let path = |path: &str| workspace.root().join(path);
    assert_eq!(workspace.invalidated(), None);
    for name in ["edited", "moded", "deleted", "replaced", "linked/file", "locked/file"] {
        assert_eq!(fs::read_to_string(path(name)).unwrap(), "source", "{name}");
    }
    let permissions = |name| path(name).metadata().unwrap().permissions();
    assert_eq!(
        (permissions("moded"), permissions("locked")),
        (permissions("edited"), permissions("linked"))
    );
    assert_ne!(fs::read_to_string(path(".git/HEAD")).unwrap(), "spoilt");
    assert_eq!(fs::read_to_string(elsewhere.join("file")).unwrap(), "precious");
}

#[test]
fn what_a_build_read_is_not_forgotten_when_a_test_deletes_or_replaces_it() {
    let spoilers: [fn(&Path); 2] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::rename(path.with_file_name("other"), path).unwrap(),
    ];
    for spoil in spoilers {
        let (worker, repository) = (Worker::new(), Repository::workspace());
        (repository.member(
            "app",
            (
                "main.rs",
                r#"fn main() { print!(include_str!(concat!(env!("OUT_DIR"), "/value"))) }"#,
            ),
            &[],
        ))
        .write("crates/app/build.rs", &script(r#"fs::read_to_string("../../data").unwrap()"#))
        .write("data", "old")
        .write("other", "");
        worker.run_then(&repository, |root| spoil(&root.join("data")));
        assert_eq!(worker.run(&repository).output(), "old");
        repository.write("data", "new");
        assert_eq!(worker.run(&repository).output(), "new");
    }
}

#[test]
fn code_that_a_test_overwrites_is_compiled_again_only_if_a_build_saw_it_so() {
    let (worker, repository) = (Worker::new(), Repository::program(HELLO));
    let spoil = |root: &Path| write(&root.join("src/main.rs"), "fn main() {}");
    worker.run_then(&repository, spoil);
    assert_eq!(worker.run(&repository).summary(), ("hello", 0, ""));

    for wrapper in [None, Some(("RUSTC_WRAPPER", ""))] {
        let workspace = worker.prepare(&repository).unwrap();
        spoil(workspace.root());
        assert!(worker.cargo(&workspace).envs(wrapper).output().unwrap().status.success());
        drop(workspace);
        let reason = "app: the last run wrote src/main.rs";
        assert_eq!(worker.run(&repository).summary(), ("hello", 1, reason));
    }
}

#[test]
fn a_tree_of_many_folders_is_restored_in_all_of_them() {
    let (worker, repository) = (Worker::new(), Repository::new());
    (0..200).for_each(|n| _ = repository.write(&format!("{n}/file"), "source"));
    let workspace = worker.prepare(&repository).unwrap();
    for n in 0..200 {
        write(&workspace.root().join(format!("{n}/{}", ["file", "stray"][n % 2])), "spoilt");
    }
    drop(workspace);
    assert_eq!(
        inventory(worker.prepare(&repository).unwrap().root()),
        inventory(&repository.path(""))
    );
}

#[test]
fn no_test_finds_a_program_whose_source_is_gone_or_that_another_overwrote() {
    let (worker, repository) = (Worker::new(), Repository::program(HELLO));
    repository.write("src/bin/old-tool.rs", HELLO);
    assert!(worker.run(&repository).root.join("target/debug/old-tool").exists());
    repository.remove("src/bin");
    let run = worker.run_then(&repository, |root| write(&root.join("target/debug/app"), "spoilt"));
    assert!(!run.root.join("target/debug/old-tool").exists());
    assert_eq!(worker.run(&repository).summary(), ("hello", 1, ""));
}

#[test]
fn a_test_that_writes_to_out_dir_gets_its_package_rebuilt() {
    let (worker, repository) = (Worker::new(), Repository::scripted(r#""built".into()"#));
    worker.run_then(&repository, spoil_out_dirs);
    let reason = "app: its OUT_DIR changed after the build";
    assert_eq!(worker.run(&repository).summary(), ("built", 1, reason));
}

#[test]
fn a_later_build_in_the_same_run_does_not_hide_a_tests_write_to_out_dir() {
    let (worker, repository) = (Worker::new(), Repository::scripted(r#""built".into()"#));
    worker.run(&repository);
    let workspace = worker.prepare(&repository).unwrap();
    spoil_out_dirs(workspace.root());
    assert!(worker.cargo(&workspace).arg("--tests").output().unwrap().status.success());
    drop(workspace);
    assert_eq!(worker.run(&repository).output(), "built");
}

fn spoil_out_dirs(root: &Path) {
    for unit in fs::read_dir(root.join("target/debug/build")).into_iter().flatten() {
        let value = unit.unwrap().path().join("out/value");
        if value.exists() {
            write(&value, "spoilt");
        }
    }
}

fn with_both_modes(path: &str) -> [(&str, Worker); 2] {
    Worker::of_both_modes().map(|worker| (path, worker))
}

#[test]
fn a_script_that_writes_among_the_source_writes_there_again() {
    for (path, worker) in ["made.txt", "committed.txt"].into_iter().flat_map(with_both_modes) {
        let expression = format!(r#"fs::write("{path}", "made").unwrap(); String::new()"#);
        let repository = Repository::scripted(&expression);
        let main = format!(
            r#"fn main() {{ print!("{{}}", std::fs::read_to_string("{path}").unwrap()) }}"#
        );
        repository.write("src/main.rs", &main).write("committed.txt", "old");
        assert_eq!(worker.run(&repository).output(), "made");
        let reason = format!("app: the last run wrote {path}");
        assert_eq!(worker.run(&repository).summary(), ("made", 1, &*reason));
    }
}

#[test]
fn a_script_that_rewrites_a_committed_file_as_it_was_costs_nothing() {
    let expression = r#"fs::write("api.h", "same").unwrap(); "built".into()"#;
    let (worker, repository) = (Worker::new(), Repository::scripted(expression));
    repository.write("api.h", "same");
    let first = worker.run(&repository);
    assert!(first.changes.changed.iter().all(|file| file.path.as_str() != "api.h"));
    assert_eq!(worker.run(&repository).summary(), ("built", 0, ""));

    repository.write("api.h", "other");
    let run = worker.run(&repository);
    assert_eq!(fs::read_to_string(run.root.join("api.h")).unwrap(), "same");
}

#[test]
fn examples_libraries_and_tests_stay_built_from_run_to_run() {
    let (mut worker, repository) = (Worker::new(), Repository::program(HELLO));
    let kinds = "[lib]\nname = 'shop'\ncrate-type = ['cdylib', 'rlib']\ndoctest = false";
    let uses_tmp = r#"#[test] fn t() {
        std::fs::File::create_new(concat!(env!("CARGO_TARGET_TMPDIR"), "/once")).unwrap();
    }"#;
    repository
        .write("Cargo.toml", &manifest("app", kinds))
        .write("src/lib.rs", "")
        .write("examples/first-steps.rs", HELLO)
        .write("tests/it.rs", uses_tmp);
    worker.args = "test";
    assert_eq!(worker.run(&repository).summary(), ("hello", 1, ""));
    let run = worker.run(&repository);
    assert_eq!(run.summary(), ("hello", 0, ""));
    assert!(run.root.join("target/debug/examples/first-steps").exists());
}
