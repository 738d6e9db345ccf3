//! The workspace holds exactly the source.

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path};

use toki_model::{Code, WorkspaceMode};
use walkdir::WalkDir;

use crate::fixture::{Repository, Worker, manifest};

/// Every path but Git's and Cargo's own, with its kind and contents.
pub(crate) fn inventory(root: &Path) -> BTreeMap<String, String> {
    let is_source = |entry: &walkdir::DirEntry| {
        entry.depth() > 1 || !["target", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    let describe = |entry: walkdir::DirEntry| {
        let (path, mode) = (entry.path(), entry.metadata().unwrap().mode());
        let contents = match fs::read_link(path) {
            Ok(target) => target.display().to_string(),
            Err(_) => fs::read_to_string(path).unwrap_or_default(),
        };
        (format!("{:?}", path.strip_prefix(root).unwrap()), format!("{mode:o} {contents}"))
    };
    WalkDir::new(root)
        .min_depth(1)
        .into_iter()
        .filter_entry(is_source)
        .map(Result::unwrap)
        .map(describe)
        .collect()
}

#[test]
fn files_folders_and_links_can_take_each_others_places() {
    let (worker, repository) = (Worker::new(), Repository::new());
    let check = |repository: &Repository| {
        let workspace = worker.prepare(repository).unwrap();
        assert_eq!(inventory(workspace.root()), inventory(&repository.path("")));
        workspace.root().join("kept").metadata().unwrap().modified().unwrap()
    };
    let written =
        check(repository.write("kept", "").write("src/target/mod.rs", "").write("x", "file"));
    check(repository.remove("x").write("x/y/z", "deep"));
    check(repository.remove("x").link("x", "src"));
    check(repository.remove("x").write("x/target/mod.rs", "not through the link"));
    check(repository.remove("x").remove("src").write("x", "file again"));
    assert_eq!(check(repository.write("odd \"name\"\n", "")), written);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_unicode_survives_a_restart() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let (worker, repository) = (Worker::new(), Repository::new());
    let name = OsStr::from_bytes(b"caf\xe9");
    fs::write(repository.path("").join(name), "").unwrap();
    let date = |worker: &Worker| {
        let workspace = worker.prepare(&repository).unwrap();
        workspace.root().join(name).metadata().unwrap().modified().unwrap()
    };
    assert_eq!(date(&worker), date(&worker.restarted(u64::MAX)));
}

#[test]
fn a_cargo_workspace_below_the_root_is_warm_and_goes_with_its_output() {
    let (mut worker, repository) = (Worker::new(), Repository::new());
    repository.write("rust/Cargo.toml", &manifest("lib", "")).write("rust/src/lib.rs", "");
    (worker.directory, worker.args) = ("rust/src", "check");
    assert_eq!(worker.run(&repository).summary(), ("", 1, ""));
    assert_eq!(worker.run(&repository).summary(), ("", 0, ""));
    repository.write("rust/src/lib.rs", "// Edited.");
    assert_eq!(worker.run(&repository).summary(), ("", 1, ""));

    worker.directory = "";
    assert!(!worker.prepare(repository.remove("rust")).unwrap().root().join("rust").exists());
}

#[test]
fn a_dependency_beside_the_repository_is_current_and_never_a_leftover() {
    let (worker, mut repository) =
        (Worker::new(), Repository::program(r#"fn main() { print!("{}", dep::N) }"#));
    repository
        .write("Cargo.toml", &manifest("app", "[dependencies]\ndep.path = '../dep'"))
        .write("../dep/Cargo.toml", &manifest("dep", ""))
        .write("../dep/src/lib.rs", "pub const N: u8 = 1;");
    repository.outside = vec![repository.path("../dep").canonicalize().unwrap()];
    assert_eq!(worker.run(&repository).summary(), ("1", 2, ""));
    repository.write("../dep/src/lib.rs", "pub const N: u8 = 2;");
    assert_eq!(worker.run(&repository).summary(), ("2", 2, ""));
    repository.write("../dep/src/new.rs", "");
    assert_eq!(worker.run(&repository).summary(), ("2", 0, ""));

    repository.outside.clear();
    let run = worker.run(&repository);
    assert!(!run.succeeded && !run.root.join("../dep").exists());
}

#[test]
fn source_inside_the_target_folder_is_source() {
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    worker.args = "check";
    repository.write(".gitignore", "").write("target/spec.json", "1");
    assert_eq!(worker.run(&repository).summary(), ("", 1, ""));
    let run = worker.run(&repository);
    assert_eq!(run.summary(), ("", 0, ""));
    assert_eq!(fs::read_to_string(run.root.join("target/spec.json")).unwrap(), "1");
    assert!(run.changes.changed.iter().all(|file| file.path.as_str() == "Cargo.lock"));
    assert!(!worker.run(repository.remove("target")).root.join("target/spec.json").exists());
}

#[test]
fn a_missing_directory_is_refused_and_the_workspace_stays_warm() {
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    worker.args = "check";
    worker.run(&repository);
    for directory in ["absent", "Cargo.toml", "target"] {
        worker.directory = directory;
        assert_eq!(worker.prepare(&repository).unwrap_err().code, Code::DirectoryMissing);
    }
    worker.directory = "";
    assert_eq!(worker.run(&repository).summary(), ("", 0, ""));
}

#[test]
fn a_fresh_workspace_shares_nothing_and_is_thrown_away() {
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    worker.args = "check";
    let warm = worker.run(&repository);
    worker.mode = WorkspaceMode::Fresh;
    let fresh = worker.run(&repository);
    assert_eq!(fresh.summary(), ("", 1, ""));
    assert!(warm.root.exists() && !fresh.root.exists());
    assert_eq!(worker.workspaces.warm().len(), 1);

    let trash = worker.folder.join("home/toki/workspaces/trash");
    let _worker = worker.restarted(u64::MAX);
    assert_eq!(fs::read_dir(trash).unwrap().count(), 0);
}
