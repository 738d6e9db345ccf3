//! The everyday loop pays only for what changed.

use std::{fs::File, time::SystemTime};

use crate::fixture::{PRINTS_VALUE, Repository, Worker, script};

pub(crate) const HEAD: &str = r#"
    let head = Command::new("git").args(["rev-parse", "HEAD"]).output().unwrap().stdout;
    String::from_utf8(head).unwrap().trim().into()"#;

#[test]
fn the_same_source_compiles_nothing_and_an_edit_only_its_crate() {
    let (mut worker, repository) = (Worker::new(), Repository::workspace());
    repository.member("base", ("lib.rs", "pub const N: u8 = 1;"), &[]);
    repository.member("app", ("main.rs", r#"fn main() { print!("{}", base::N) }"#), &["base"]);
    let first = worker.run(&repository);
    assert_eq!(first.summary(), ("1", 2, ""));
    assert_eq!(worker.run(&repository).summary(), ("1", 0, ""));

    repository.write("crates/app/src/main.rs", r#"fn main() { print!("{}", base::N + 1) }"#);
    assert_eq!(worker.run(&repository).summary(), ("2", 1, ""));

    worker = worker.restarted(u64::MAX);
    let last = worker.run(&repository);
    assert_eq!((last.summary(), &last.root), (("2", 0, ""), &first.root));
}

#[test]
fn two_checkouts_share_a_workspace_and_never_each_others_results() {
    let test = |n| format!("fn main() {{}} #[test] fn t() {{ assert_eq!(1, {n}) }}");
    let (passing, failing) = (Repository::program(&test(1)), Repository::program(&test(2)));
    let edited = File::options().write(true).open(failing.path("src/main.rs")).unwrap();
    edited.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let mut worker = Worker::new();
    worker.args = "test";
    let runs = [&passing, &failing, &passing].map(|checkout| worker.run(checkout));
    assert_eq!(runs.each_ref().map(|run| run.succeeded), [true, false, true]);
    assert!(runs.iter().all(|run| run.root == runs[0].root && run.invalidated.is_none()));
}

#[test]
fn a_syntax_error_and_its_repair_leave_other_crates_alone() {
    let (mut worker, repository) = (Worker::new(), Repository::workspace());
    worker.args = "check";
    repository.member("base", ("lib.rs", ""), &[]).member("leaf", ("lib.rs", "fn ("), &["base"]);
    assert!(!worker.run(&repository).succeeded);
    repository.write("crates/leaf/src/lib.rs", "");
    assert_eq!(worker.run(&repository).summary().1, if worker.sees_first_reads() { 1 } else { 2 });

    repository.write("crates/leaf/src/lib.rs", "fn (");
    assert!(!worker.run(&repository).succeeded);
    repository.write("crates/leaf/src/lib.rs", "// Mended.");
    assert_eq!(worker.run(&repository).summary(), ("", 1, ""));
}

#[test]
fn documenting_and_editing_in_turn_leaves_other_crates_alone() {
    let (mut worker, repository) = (Worker::new(), Repository::workspace());
    worker.args = "doc --no-deps --package=leaf";
    repository.member("base", ("lib.rs", ""), &[]).member(
        "leaf",
        ("lib.rs", "pub struct Old;"),
        &["base"],
    );
    assert_eq!(worker.run(&repository).summary(), ("", 2, ""));
    let run = worker.run(repository.write("crates/leaf/src/lib.rs", "pub struct New;"));
    assert_eq!(run.summary().1, if worker.sees_first_reads() { 1 } else { 2 });
    let is_documented =
        |name| run.root.join(format!("target/doc/leaf/struct.{name}.html")).exists();
    assert_eq!(["Old", "New"].map(is_documented), [false, true]);
}

#[test]
fn among_fifty_crates_a_module_a_commit_or_a_readme_leaves_the_others_alone() {
    let (mut worker, repository) = (Worker::new(), Repository::workspace());
    worker.args = "check";
    repository.member("c0", ("lib.rs", "#![no_std]"), &[]).write("README.md", "Shop");
    for n in 1..49 {
        repository.member(
            &format!("c{n}"),
            ("lib.rs", "#![no_std]"),
            &[&format!("c{}", (n - 1) / 2)],
        );
    }
    repository.write("crates/c0/build.rs", &script("String::new()"));
    repository.write("crates/c47/README.md", "A leaf");
    repository.write("crates/c47/src/lib.rs", r#"#![doc = include_str!("../README.md")]"#);
    repository.member("app", ("main.rs", PRINTS_VALUE), &["c0"]);
    repository.write("crates/app/build.rs", &script(HEAD)).commit();
    repository.write("README.md", "The shop");
    assert_eq!(worker.run(&repository).summary(), ("", 50, ""));

    repository.write("crates/c48/src/lib.rs", "mod cart;").write("crates/c48/src/cart.rs", "");
    assert_eq!(worker.run(&repository).summary(), ("", 1, "c48: crates/c48/src/cart.rs was added"));

    repository.write("crates/c47/README.md", "A documented leaf");
    assert_eq!(worker.run(&repository).summary(), ("", 1, ""));

    repository.write("README.md", "Our shop");
    let expected = if worker.sees_first_reads() { 0 } else { 50 };
    assert_eq!(worker.run(&repository).summary().1, expected);

    repository.commit();
    let reason = "app: the commit or its uncommitted state changed";
    assert_eq!(worker.run(&repository).summary(), ("", 1, reason));
}

#[test]
fn a_commit_and_a_tests_data_cost_nothing_where_no_build_reads_them() {
    let (worker, repository) = (Worker::new(), Repository::scripted(r#""built".into()"#));
    repository.write("tests/expected.txt", "one");
    let read = |root: &std::path::Path| _ = std::fs::read(root.join("tests/expected.txt")).unwrap();
    assert_eq!(worker.run_then(&repository, read).summary(), ("built", 1, ""));
    repository.write("tests/expected.txt", "two").commit();
    let expected = if worker.sees_first_reads() { 0 } else { 1 };
    assert_eq!(worker.run(&repository).summary().1, expected);
}

#[test]
fn a_script_that_asks_git_for_the_status_does_not_seem_to_read_the_readme() {
    let status = r#"
        let status = Command::new("git").args(["status", "--porcelain"]).output().unwrap();
        (if status.stdout.is_empty() { "clean" } else { "dirty" }).into()"#;
    let (worker, repository) = (Worker::new(), Repository::scripted(status));
    repository.write("README.md", "Shop").write(".gitignore", "/target\nCargo.lock\n").commit();
    assert_eq!(worker.run(&repository).output(), "clean");
    repository.write("README.md", "The shop");
    let run = worker.run(&repository);
    assert_eq!(run.output(), "dirty");
    assert_eq!(run.summary().2.starts_with("app: "), worker.sees_first_reads(), "{run:?}");
}

#[test]
fn the_nearest_idle_workspace_is_taken_and_a_busy_one_never() {
    let source = |text: &str, more: &str| {
        let repository = Repository::new();
        repository.write("a", text).write("b", text).write("c", more);
        repository
    };
    let worker = Worker::new();
    let (one, two) =
        (worker.prepare(&source("1", "")).unwrap(), worker.prepare(&source("2", "")).unwrap());
    let roots = [&one, &two].map(|workspace| workspace.root().to_owned());
    assert_ne!(roots[0], roots[1]);
    assert_eq!(two.invalidated(), None);
    drop((one, two));

    let worker = worker.restarted(u64::MAX);
    assert_eq!(worker.prepare(&source("1", "more")).unwrap().root(), roots[0]);
    let last = source("2", "more");
    assert_eq!(worker.prepare(&last).unwrap().root(), roots[1]);
    let warm = worker.workspaces.warm();
    assert_eq!((warm.len(), warm[0].source), (2, Some(worker.receive(&last).placed().identity)));
}

#[test]
fn a_commit_reruns_a_script_that_starts_git_and_not_one_that_starts_another_program() {
    let starting = |program: &str, args: &str| {
        let output =
            format!("Command::new({program:?}).args({args:?}.split(' ')).output().unwrap()");
        let repository =
            Repository::scripted(&format!("String::from_utf8({output}.stdout).unwrap()"));
        let worker = Worker::new();
        repository.commit();
        worker.run(&repository).output();
        let commit = repository.commit();
        (worker.run(&repository), commit, worker.sees_first_reads())
    };
    let (run, commit, _) = starting("git", "rev-parse @");
    assert_eq!(run.output().trim(), commit);
    let (run, _, sees_first_reads) = starting("rustc", "--version");
    assert_eq!(run.aftermath.compiled, u32::from(!sees_first_reads), "{:?}", run.invalidated);
}
