//! Checkouts share a workspace while nothing conflicts, and otherwise each gets a clone.

use std::{
    cell::Cell,
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use toki_model::Start;
use toki_workspace::Workspace;

use crate::fixture::{Repository, Worker, manifest, script, wait_for_tick, write};

/// `app` prints `base::VALUE`, and `other` is a library that it does not depend on.
fn chain() -> Repository {
    let repository = Repository::workspace();
    repository.member("app", ("main.rs", r#"fn main() { print!("{}", base::VALUE) }"#), &["base"]);
    set_value(repository.member("other", ("lib.rs", ""), &[]), "one");
    repository
}

fn set_value<'a>(repository: &'a Repository, value: &str) -> &'a Repository {
    repository.member("base", ("lib.rs", &format!("pub const VALUE: &str = {value:?};")), &[])
}

fn library(root: &Path, name: &str) -> PathBuf {
    let files = fs::read_dir(root.join("target/debug/deps")).unwrap().map(|it| it.unwrap().path());
    let mut own = files.filter(|it| it.to_str().unwrap().contains(&format!("/lib{name}-")));
    own.find(|it| it.extension().is_some_and(|it| it == "rlib")).unwrap()
}

#[test]
fn two_checkouts_that_differ_in_a_base_crate_stop_undoing_each_others_builds() {
    for worker in Worker::of_both_paths() {
        let repository = chain();
        let first = worker.run_as("a", &repository);
        assert_eq!((first.start, first.summary()), (Start::Empty, ("one", 3, "")));

        let second = worker.run_as("b", set_value(&repository, "two"));
        let expected = match worker.has_fixed_path {
            true => ("two", 2, ""),
            false => ("two", 3, "app and 2 more: it was built at another path"),
        };
        assert_eq!((second.start, second.summary()), (Start::Cloned, expected));
        assert_ne!(first.root, second.root);
        assert_eq!(second.seed, None);

        for (checkout, value) in [("a", "one"), ("b", "two"), ("a", "one")] {
            let run = worker.run_as(checkout, set_value(&repository, value));
            assert_eq!((run.start, run.summary()), (Start::Kept, (value, 0, "")));
        }
    }
}

#[test]
fn checkouts_share_until_one_changes_a_file_that_a_build_used() {
    let (worker, repository) = (Worker::new().with_fixed_path(), chain());
    let first = worker.run_as("a", &repository).root;
    let shared = worker.run_as("b", repository.write("NOTES.md", "b"));
    assert_eq!(
        (shared.start, shared.summary(), &shared.root),
        (Start::Kept, ("one", 0, ""), &first)
    );

    let own = worker.run_as("b", set_value(&repository, "two"));
    assert_eq!((own.start, own.output()), (Start::Cloned, "two"));
    // The first is now the only one's, which builds in it again.
    let alone = worker.run_as("a", set_value(&repository, "three"));
    assert_eq!((alone.start, alone.output(), &alone.root), (Start::Kept, "three", &first));
    assert_eq!(worker.workspaces.warm().len(), 2);
}

#[test]
fn a_program_finds_its_own_fixtures_through_the_paths_that_were_compiled_into_it() {
    let main = r#"fn main() {
        for folder in [env!("CARGO_MANIFEST_DIR"), env!("OUT_DIR")] {
            print!("{} ", std::fs::read_to_string(format!("{folder}/value")).unwrap());
        }
    }"#;
    for worker in Worker::of_both_paths() {
        let repository = Repository::scripted(r#""built".into()"#);
        repository.write("src/main.rs", main).write("value", "a");
        let first = worker.run_as("a", &repository);
        assert_eq!(first.output(), "a built ");

        let tree = worker.receive(repository.write("value", "b"));
        let workspace = worker.prepare_for("b", "shop", &*tree, &|| true).unwrap();
        write(&out_dir(&first.root).join("value"), "another's");
        let second = worker.run_in(workspace, &*tree, |_| {});
        assert_eq!((second.start, second.output()), (Start::Cloned, "b built "));
        assert_eq!(second.changes.compiled, u32::from(!worker.has_fixed_path));
    }
}

fn out_dir(root: &Path) -> PathBuf {
    let units = fs::read_dir(root.join("target/debug/build")).unwrap();
    units.map(|unit| unit.unwrap().path().join("out")).find(|out| out.exists()).unwrap()
}

#[test]
fn without_the_fixed_path_a_clone_keeps_the_dependencies_that_do_not_name_the_old_path() {
    let (worker, folder) = (Worker::new(), tempfile::tempdir().unwrap());
    let named = r#"pub const FOLDER: &str = env!("OUT_DIR");"#;
    for (name, code) in [("plain", ""), ("named", named)] {
        write(&folder.path().join(name).join("Cargo.toml"), &manifest(name, ""));
        write(&folder.path().join(name).join("src/lib.rs"), code);
    }
    write(&folder.path().join("named/build.rs"), &script("String::new()"));
    let uses = format!(
        "[dependencies]\nplain.path = '{0}/plain'\nnamed.path = '{0}/named'",
        folder.path().display()
    );
    let repository = Repository::program(r#"fn main() { print!("{}", named::FOLDER) }"#);
    worker.run_as("a", repository.write("Cargo.toml", &manifest("app", &uses))).output();

    let main = r#"fn main() { print!("{}", &named::FOLDER) }"#;
    let run = worker.run_as("b", repository.write("src/main.rs", main));
    assert!(Path::new(run.output()).starts_with(&run.root), "{run:?}");
    assert_eq!((run.start, run.changes.compiled), (Start::Cloned, 2));
    assert!(!run.stderr.contains("Compiling plain"), "{}", run.stderr);
}

#[test]
fn a_clone_takes_nothing_that_a_test_wrote_or_altered() {
    let worker = Worker::new().with_fixed_path();
    let repository = Repository::scripted(r#""built".into()"#);
    let tree = worker.receive(&repository);
    worker.run_in(worker.prepare(&repository).unwrap(), &*tree, |root| {
        write(&out_dir(root).join("value"), "altered");
        for stray in ["stray", "target/tmp/stray", "target/debug/deps/stray"] {
            write(&root.join(stray), "");
        }
    });
    let run = worker.run_as("b", repository.write("other", ""));
    assert_eq!((run.start, run.output()), (Start::Cloned, "built"));
    let strays = walkdir::WalkDir::new(&run.root).into_iter().map(|entry| entry.unwrap());
    assert_eq!(strays.filter(|entry| entry.file_name() == "stray").count(), 0);
}

#[test]
fn a_shared_library_is_never_rebuilt_in_place_and_is_dropped_by_all_if_a_test_alters_it() {
    let (worker, repository) = (Worker::new().with_fixed_path(), chain());
    let first = worker.run_as("a", &repository).root;
    let before = fs::read(library(&first, "base")).unwrap();
    let second = worker.run_as("b", set_value(&repository, "two")).root;
    assert_eq!(fs::read(library(&first, "base")).unwrap(), before);
    let inode = |root| library(root, "other").metadata().unwrap().ino();
    assert_eq!(inode(&first) == inode(&second), worker.has_fixed_path);

    fs::write(library(&second, "other"), "altered").unwrap();
    for (checkout, value) in [("b", "two"), ("a", "one")] {
        let run = worker.run_as(checkout, set_value(&repository, value));
        assert_eq!(run.output(), value);
        assert_ne!(fs::read(library(&run.root, "other")).unwrap(), b"altered");
    }
}

/// A build whose script of `app` has begun, and waits to be released.
struct HeldBuild {
    cargo: Child,
    pipe: fs::File,
}

impl HeldBuild {
    /// Adds a script to `app` that reads a pipe if the worker's home has one.
    fn add_script(repository: &Repository) {
        let waits = r#"
            let pipe = env::var("HOME").unwrap() + "/pipe";
            if let Ok(mut file) = fs::File::open(&pipe) {
                fs::write(out.join("value"), "half").unwrap();
                fs::remove_file(pipe).unwrap();
                std::io::Read::read_exact(&mut file, &mut [0]).unwrap();
            }
            "whole".into()"#;
        let main = r#"fn main() {
            print!("{} {}", base::VALUE, include_str!(concat!(env!("OUT_DIR"), "/value")))
        }"#;
        let uses = "[dependencies]\nbase.path = '../base'\n\
            [build-dependencies]\nbase.path = '../base'\nother.path = '../other'";
        repository
            .write("crates/app/build.rs", &script(waits))
            .write("crates/app/src/main.rs", main);
        repository.write("crates/app/Cargo.toml", &manifest("app", uses));
    }

    fn start(worker: &Worker, workspace: &Workspace) -> Self {
        let path = worker.folder.join("home/pipe");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let cargo = worker.cargo(workspace).stderr(Stdio::piped()).spawn().unwrap();
        // Opening it waits for the script, which removes it once it has written half.
        let pipe = fs::File::options().write(true).open(&path).unwrap();
        while path.exists() {
            wait_for_tick(&worker.folder);
        }
        Self { cargo, pipe }
    }

    fn release(mut self) {
        self.pipe.write_all(b"\n").unwrap();
        let said = Vec::from_iter(BufReader::new(self.cargo.stderr.take().unwrap()).lines());
        assert!(self.cargo.wait().unwrap().success(), "{said:?}");
    }
}

#[test]
fn a_workspace_is_cloned_in_the_middle_of_a_build_without_the_unfinished_unit() {
    let (worker, repository) = (Worker::new().with_fixed_path(), chain());
    HeldBuild::add_script(&repository);
    let tree = worker.receive(&repository);
    let busy = worker.prepare(&repository).unwrap();
    let build = HeldBuild::start(&worker, &busy);

    let clone = worker.prepare_for("b", "shop", &*tree, &|| false).unwrap();
    let run = worker.run_in(clone, &*tree, |_| {});
    build.release();
    assert_eq!((run.start, run.output()), (Start::Cloned, "one whole"));
    assert_eq!(run.changes.compiled, if worker.has_fixed_path { 1 } else { 3 });
}

#[test]
fn a_command_waits_for_anothers_first_build_of_the_same_and_not_for_its_tests() {
    let (worker, repository) = (Worker::new().with_fixed_path(), chain());
    HeldBuild::add_script(&repository);
    let tree = worker.receive(&repository);
    let busy = worker.prepare(&repository).unwrap();
    let build = Cell::new(Some(HeldBuild::start(&worker, &busy)));

    let release = || {
        if let Some(build) = build.take() {
            build.release();
        }
        true
    };
    let clone = worker.prepare_for("b", "shop", &*tree, &release).unwrap();
    assert!(build.take().map(HeldBuild::release).is_none(), "it did not wait");
    let run = worker.run_in(clone, &*tree, |_| {});
    assert_eq!((run.start, run.output()), (Start::Cloned, "one whole"));
    assert_eq!(run.changes.compiled, if worker.has_fixed_path { 0 } else { 3 });
}

#[test]
fn a_new_value_of_a_variable_keeps_the_libraries_that_cannot_have_read_it_unseen() {
    let (mut worker, repository) = (Worker::new().with_fixed_path(), chain());
    let declared = r#"pub const VALUE: &str = env!("GREETING");"#;
    repository.member("base", ("lib.rs", declared), &[]);
    worker.set("GREETING", "hello");
    assert_eq!(worker.run(&repository).summary(), ("hello", 3, ""));

    worker.set("GREETING", "bye");
    let run = worker.run(&repository);
    let compiled = if worker.has_fixed_path { 2 } else { 3 };
    let expected = ("bye", compiled, "app: the variable GREETING changed");
    assert_eq!((run.start, run.summary()), (Start::Cloned, expected));

    worker.set("RUSTC_BOOTSTRAP", "1");
    assert_eq!(worker.run(&repository).start, Start::Empty);
}

#[test]
fn a_clone_gets_the_kept_paths() {
    let (mut worker, repository) = (Worker::new(), chain());
    worker.keep = &["target/baselines"];
    worker.run_then(&repository, |root| write(&root.join("target/baselines/a/b"), "fast"));
    let run = worker.run_as("b", set_value(&repository, "two"));
    assert_eq!(run.start, Start::Cloned);
    assert_eq!(fs::read_to_string(run.root.join("target/baselines/a/b")).unwrap(), "fast");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn a_clone_that_fills_the_disk_is_discarded_and_the_checkouts_share() {
    const FOLDER: &str = "TOKI_TEST_SMALL_DISK";
    let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) else {
        let folder = tempfile::tempdir().unwrap();
        let launcher = ["unshare", "--map-root-user", "--mount"];
        let output = crate::fixture::rerun_test(&launcher, FOLDER, folder.path());
        return assert!(output.status.success(), "{output:?}");
    };
    let mount = |options: &str| {
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", options, "none"]).arg(&folder);
        assert!(mount.status().unwrap().success());
    };
    mount("size=64m");
    let repository = Repository::scripted(
        r#"fs::write(out.join("large"), vec![1; 36 << 20]).unwrap(); "built".into()"#,
    );
    let worker = Worker::at(&folder);
    let first = worker.run_as("a", &repository);
    let second = worker.run_as("b", repository.write("other", ""));
    assert_eq!((second.start, second.output(), &second.root), (Start::Kept, "built", &first.root));
    assert_eq!(worker.workspaces.warm().len(), 1);
}
