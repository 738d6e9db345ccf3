//! Toki rebuilds only what Cargo would, and the packages that used something which changed.

use std::{fs, path::Path};

use crate::fixture::{HEAD, PRINTS_VALUE, Repository, Worker, manifest, script, set_mode};

/// A chain of five packages: `app`, `facade`, `embed`, `base` with a script, and `leaf`. The macro
/// reads `data` in `app`.
fn chain() -> Repository {
    let repository = Repository::with_macro(r#"fs::read_to_string("data").unwrap()"#);
    let embed = fs::read_to_string(repository.path("crates/embed/src/lib.rs")).unwrap();
    repository
        .member("leaf", ("lib.rs", "mod cart;"), &[])
        .member("base", ("lib.rs", ""), &["leaf"])
        .member("embed", ("lib.rs", &embed), &["base"])
        .write("crates/leaf/src/cart.rs", "")
        .write("crates/base/build.rs", &script("String::new()"))
        .write("data", "1")
        .write("README.md", "Shop")
        .commit();
    repository
}

const ROOT: &str = "[workspace]\nmembers = ['crates/*']\nresolver = '2'\n";

/// Changes that no build of [`chain`] can notice.
const IDLE_CHANGES: [fn(&Repository); 10] = [
    |it| _ = it.write("NOTES.md", "").write("crates/base/src/.lib.rs.swp", ""),
    |it| _ = it.write("README.md", "The shop"),
    |it| set_mode(&it.path("README.md"), 0o755),
    |it| _ = it.remove("NOTES.md"),
    |it| _ = it.write("crates/leaf/tests/new.rs", ""),
    |it| _ = it.write("crates/leaf/src/cart/snapshots/one.snap", ""),
    |it| {
        _ = it.write(
            "crates/base/Cargo.toml",
            &manifest("base", "# Why.\n[dependencies]\nleaf.path = '../leaf'"),
        )
    },
    |it| _ = it.write("Cargo.toml", &format!("{ROOT}[workspace.dependencies]\nunused = '1'")),
    |it| _ = it.git(&["stash", "-q", "--include-untracked"]),
    |it| _ = it.write("run.log", "").commit(),
];

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_change_that_no_build_used_compiles_nothing() {
    let (worker, repository) = (Worker::observing(), chain());
    assert_eq!(worker.run(&repository).summary(), ("1", 5, ""));
    for (index, change) in IDLE_CHANGES.iter().enumerate() {
        change(&repository);
        assert_eq!(worker.run(&repository).summary(), ("1", 0, ""), "change {index}");
    }
    let run = worker.run(repository.write("data", "2"));
    assert_eq!(run.summary(), ("2", 1, "app: data changed"));
    repository.write("crates/facade/src/lib.rs", "pub use embed::value; // Edited.");
    assert_eq!(worker.run(&repository).summary(), ("2", 2, ""));
}

#[test]
fn without_observation_a_package_that_cannot_read_behind_cargos_back_is_spared() {
    let (worker, repository) = (Worker::new().conservative(), chain());
    assert_eq!(worker.run(&repository).summary(), ("1", 5, ""));
    assert_eq!(worker.run(&repository).summary(), ("1", 0, ""));
    let run = worker.run(repository.write("NOTES.md", ""));
    let reason = "app and 2 more: NOTES.md was added, and its reads were not observed: it is off";
    assert_eq!(run.summary(), ("1", 4, reason));
    assert!(!run.stderr.contains("Compiling leaf"), "{}", run.stderr);
}

#[test]
fn a_mode_changes_without_making_cargo_run_a_script_that_watches_its_whole_package() {
    let (worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    worker.run(repository.write("build.rs", "fn main() {}").write("tool.sh", ""));
    set_mode(&repository.path("tool.sh"), 0o755);
    let run = worker.run(&repository);
    assert_eq!(run.changes.compiled == 0, worker.observes());
    let mode = |root: &Path| root.join("tool.sh").metadata().unwrap().permissions();
    assert_eq!(mode(&run.root), mode(&repository.path("")));
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_commit_reruns_only_the_script_that_asked_git_and_a_tests_reads_count_for_nothing() {
    let (worker, repository) = (Worker::observing(), Repository::workspace());
    let starts_rustc = r#"Command::new("rustc").arg("-V").status().unwrap().to_string()"#;
    repository
        .member("base", ("lib.rs", ""), &[])
        .write("crates/base/build.rs", &script(starts_rustc))
        .member("app", ("main.rs", PRINTS_VALUE), &["base"])
        .write("crates/app/build.rs", &script(HEAD))
        .write("expected", "1");
    let first = repository.commit();
    worker.run_then(&repository, |root| _ = fs::read(root.join("expected")).unwrap());
    assert_eq!(worker.run(repository.write("expected", "2")).summary(), (&*first, 0, ""));
    let second = repository.commit();
    assert_eq!(worker.run(&repository).summary(), (&*second, 1, "app: .git/HEAD changed"));
}

#[test]
fn a_script_that_watches_or_refreshes_files_of_git_does_not_run_every_time() {
    let expression = r#"
        for path in ["", "/logs/HEAD", "/refs/heads/main", "/index"] {
            println!("cargo::rerun-if-changed=.git{path}");
        }
        Command::new("git").args(["status", "--short"]).output().unwrap().status.to_string()"#;
    let repository = Repository::scripted(expression);
    repository.write(".gitignore", "/target\nCargo.lock\n").commit();
    for worker in Worker::of_both_modes() {
        assert_eq!(worker.run(&repository).changes.compiled, 1);
        assert_eq!(worker.run(&repository).summary(), ("exit status: 0", 0, ""));
    }
}
