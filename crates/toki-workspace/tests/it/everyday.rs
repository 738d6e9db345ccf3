//! The everyday loop pays only for what changed.

use std::{fs::File, time::SystemTime};

use crate::fixture::{Repository, Worker};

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
    assert_eq!(worker.run(&repository).summary().1, 1);

    repository.write("crates/leaf/src/lib.rs", "fn (");
    assert!(!worker.run(&repository).succeeded);
    repository.write("crates/leaf/src/lib.rs", "// Mended.");
    assert_eq!(worker.run(&repository).summary(), ("", 1, ""));
}

#[test]
fn a_unit_that_a_failed_build_never_started_is_not_invalidated() {
    let (mut worker, repository) = (Worker::new(), Repository::workspace());
    worker.args = "check";
    repository.member("base", ("lib.rs", "fn ("), &[]).member("leaf", ("lib.rs", ""), &["base"]);
    assert!(!worker.run(&repository).succeeded);
    assert_eq!(worker.run(repository.write("crates/base/src/lib.rs", "")).summary(), ("", 2, ""));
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
    assert_eq!(run.summary().1, 1);
    let is_documented =
        |name| run.root.join(format!("target/doc/leaf/struct.{name}.html")).exists();
    assert_eq!(["Old", "New"].map(is_documented), [false, true]);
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
