//! What stays in the output folders from run to run, and what is never trusted.

use std::{env::consts::DLL_EXTENSION, fs, path::Path, process::Command};

use toki_model::WorkspaceMode;

use crate::fixture::{PRINTS_VALUE, Repository, Worker, manifest, script, write};

const READS_DATA: &str = r#"fs::read_to_string("data").unwrap()"#;

#[test]
fn a_nested_target_folder_stays_warm_and_is_invalidated() {
    let repository = Repository::scripted(READS_DATA);
    for worker in Worker::of_both_modes() {
        // As trybuild does, the test writes a project of its own into the folder.
        let nested_build = |data: &str| {
            let workspace = worker.prepare(repository.write("data", data)).unwrap();
            let nested = workspace.root().join("target/tests/nested");
            assert!(!nested.join("project").exists());
            write(&nested.join("project/Cargo.toml"), "");
            let output =
                worker.cargo(&workspace).env("CARGO_TARGET_DIR", &nested).output().unwrap();
            let printed = Command::new(nested.join("debug/app")).output().unwrap().stdout;
            assert_eq!(printed, data.as_bytes());
            String::from_utf8(output.stderr).unwrap().contains("Compiling")
        };
        assert_eq!(["1", "1", "2", "2"].map(nested_build), [true, false, true, false]);
    }
}

#[test]
fn a_nested_target_folder_never_gives_a_fixture_the_output_of_another_or_of_other_settings() {
    let (worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    let fixture = |folder: &str, name: &str| {
        let prints = format!(r#"env::var("WORD").unwrap_or("{folder}".into())"#);
        repository
            .write(&format!("{folder}/Cargo.toml"), &manifest(name, "[workspace]"))
            .write(&format!("{folder}/src/main.rs"), PRINTS_VALUE)
            .write(&format!("{folder}/build.rs"), &script(&prints));
    };
    let printed = |folder: &str| {
        let workspace = worker.prepare(&repository).unwrap();
        let mut cargo = worker.command("cargo", &workspace);
        cargo.args(["run", "--target-dir", "../target/nested"]);
        let output = cargo.current_dir(workspace.root().join(folder)).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    fixture("one", "same");
    fixture("two", "same");
    fixture("three", "other");
    assert_eq!(["one", "two", "three"].map(printed), ["one", "two", "three"]);
    repository.write("three/.cargo/config.toml", "env.WORD = 'set'");
    assert_eq!(printed("three"), "set");
}

#[test]
fn a_library_that_its_package_no_longer_makes_is_removed() {
    let (worker, repository) = (Worker::new(), Repository::new());
    let has_library = |kinds: &str| {
        let manifest = manifest("shop", &format!("[lib]\ncrate-type = [{kinds}]"));
        let run = worker.run(repository.write("Cargo.toml", &manifest).write("src/lib.rs", ""));
        run.root.join("target/debug/deps/libshop").with_extension(DLL_EXTENSION).exists()
    };
    assert_eq!(["'cdylib', 'rlib'", "'rlib'"].map(has_library), [true, false]);
}

#[test]
fn a_build_that_bypasses_the_hooks_is_stale_after_any_change() {
    let (worker, repository) = (Worker::new(), Repository::scripted(READS_DATA));
    let workspace = worker.prepare(repository.write("data", "1")).unwrap();
    assert!(worker.cargo(&workspace).env("RUSTC_WRAPPER", "").output().unwrap().status.success());
    drop(workspace);
    assert_eq!(worker.run(&repository).summary(), ("1", 0, ""));
    let reason =
        "app: data changed, and its reads were not observed: it was built without Toki's hooks";
    assert_eq!(worker.run(repository.write("data", "2")).summary(), ("2", 1, reason));
}

#[test]
fn the_per_unit_layout_is_kept_warm_and_invalidated_in_every_position() {
    for config in ["", "build.build-dir = 'build'", "build.build-dir = 'target/deep/build'"] {
        let (mut worker, repository) = (Worker::new(), Repository::scripted(READS_DATA));
        worker.set("RUSTC_BOOTSTRAP", "1");
        worker.set("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true");
        repository.write(".cargo/config.toml", config).write("data", "1");
        let folder = config.split('\'').nth(1).unwrap_or("target");
        assert!(worker.run(&repository).root.join(folder).join("debug/build/app").is_dir());
        let run = worker.run(&repository);
        assert_eq!((run.summary(), run.stderr.contains("Compiling")), (("1", 0, ""), false));
        repository.write("src/main.rs", &format!("{PRINTS_VALUE} // Edited."));
        assert_eq!(worker.run(&repository).invalidated.is_none(), worker.observes());
        assert_eq!(worker.run(repository.write("data", "2")).output(), "2");
    }
}

#[test]
fn committed_build_output_is_never_trusted() {
    for layout in ["false", "true"] {
        let (mut worker, repository) =
            (Worker::new(), Repository::program(r#"fn main() { print!("old") }"#));
        worker.set("RUSTC_BOOTSTRAP", "1");
        worker.set("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", layout);
        let mut cargo = Command::new("cargo");
        cargo.env_clear().envs(worker.environment.clone()).current_dir(repository.path(""));
        assert!(cargo.args(["build", "-q"]).status().unwrap().success());
        repository.write(".gitignore", "").write("src/main.rs", r#"fn main() { print!("new") }"#);
        repository.commit();
        for mode in [WorkspaceMode::Fresh, WorkspaceMode::Warm] {
            worker.mode = mode;
            let workspace = worker.prepare(&repository).unwrap();
            assert_eq!(workspace.left_out().unwrap(), ["target/debug"]);
            assert!(!workspace.root().join("target/debug").exists());
            drop(workspace);
            assert_eq!(worker.run(&repository).summary(), ("new", 1, ""));
        }
        assert_eq!(worker.run(&repository).summary(), ("new", 0, ""));
    }
}

#[test]
fn kept_paths_outlast_runs_that_name_them_and_hold_nothing_of_cargos() {
    const LEFT: [&str; 5] = [
        "target/criterion/a/base",
        "cache/kept/file",
        "cache/other",
        "target/other",
        "target/debug/x",
    ];
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    let present = |worker: &Worker| {
        let workspace = worker.prepare(&repository).unwrap();
        let present = LEFT.map(|path| workspace.root().join(path).exists());
        LEFT.iter().for_each(|path| write(&workspace.root().join(path), ""));
        present
    };
    worker.run(&repository);
    present(&worker);
    worker.keep = &["target/criterion", "cache/kept"];
    assert_eq!(present(&worker), [true, true, false, false, false]);
    worker.keep = &["target"];
    assert_eq!(present(&worker), [true, false, false, true, false]);

    repository.write(".cargo/config.toml", "env.A = '1'");
    assert_eq!(worker.run(&repository).changes.compiled, 1);
    assert!(present(&worker)[0]);
    worker.keep = &[];
    assert_eq!(present(&worker), [false; 5]);
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_build_that_reads_a_kept_file_runs_again_only_when_that_changes() {
    let reads = r#"fs::read_to_string("cache/value").unwrap_or_default()"#;
    let (mut worker, repository) = (Worker::observing(), Repository::scripted(reads));
    worker.keep = &["cache"];
    let set = |text: &'static str| move |root: &Path| write(&root.join("cache/value"), text);
    drop(worker.prepare(&repository).inspect(|it| set("1")(it.root())).unwrap());
    assert_eq!(worker.run_then(&repository, |_| ()).output(), "1");
    assert_eq!(worker.run_then(&repository, set("2")).summary(), ("1", 0, ""));
    let run = worker.run(&repository);
    assert_eq!(run.summary(), ("2", 1, "app: the last run wrote cache/value"));
    assert_eq!(fs::read_to_string(run.root.join("cache/value")).unwrap(), "2");
    repository.write("build.rs", &script(READS_DATA)).write("data", "3");
    assert_eq!(worker.run(&repository).output(), "3");
}
