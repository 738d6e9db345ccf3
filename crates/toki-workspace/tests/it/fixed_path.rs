//! When a command sees its workspace at the fixed path, and what a change of path rebuilds.

use toki_model::{ArtifactFilter, FixedPath, RunDetails};

use crate::fixture::{Repository, Worker};

const PRINTS_FOLDER: &str = r#"fn main() { print!("{}", env!("CARGO_MANIFEST_DIR")) }"#;
const NEEDS_DOCKER: &str =
    "version = 4\n[[package]]\nname = \"testcontainers\"\nversion = \"1.0.0\"\n";

#[test]
#[ignore = "needs user namespaces"]
fn output_that_was_built_at_one_path_is_not_used_at_the_other() {
    let mut worker = Worker::new();
    worker.has_fixed_path = true;
    let repository = Repository::program(PRINTS_FOLDER);
    let real = worker.run(repository.write("Cargo.lock", NEEDS_DOCKER));
    assert_eq!(real.output(), real.root.to_str().unwrap());

    let fixed = worker.run(repository.remove("Cargo.lock"));
    let (path, compiled, reason) = fixed.summary();
    assert!(path.starts_with("/toki-") && path.ends_with("/w/checkout"), "{path}");
    assert_eq!(
        (compiled, reason, &fixed.root),
        (1, "app: it was built at another path", &real.root)
    );

    assert_eq!(worker.run(repository.write("Cargo.lock", NEEDS_DOCKER)).output(), real.output());
}

#[test]
#[ignore = "needs user namespaces"]
fn requests_with_and_without_the_fixed_path_do_not_undo_each_others_builds() {
    let (mut worker, repository) = (Worker::new(), Repository::program(PRINTS_FOLDER));
    for (is_fixed, compiled) in [(true, 1), (false, 1), (true, 0), (false, 0)] {
        worker.has_fixed_path = is_fixed;
        let run = worker.run(&repository);
        assert_eq!(
            (run.output().starts_with("/toki-"), run.changes.compiled),
            (is_fixed, compiled)
        );
    }
}

#[test]
fn a_command_that_needs_a_daemon_or_another_user_keeps_the_real_path() {
    let cases = [
        (".cargo/config.toml", "build.rustc-wrapper = 'cachier'", "a wrapper of rustc"),
        (".cargo/config.toml", "env.CC = '/usr/bin/sccache cc'", "the daemon of sccache"),
        (".cargo/config.toml", "target.'cfg(unix)'.runner = 'sudo -E'", "the runner uses sudo"),
        (
            ".cargo/config.toml",
            "build.rustc-workspace-wrapper = 'sccache'",
            "the daemon of sccache",
        ),
        ("Cargo.lock", NEEDS_DOCKER, "the project uses \"testcontainers\""),
    ];
    let mut worker = Worker::new();
    worker.has_fixed_path = true;
    for (path, text, expected) in cases {
        let workspace = worker.prepare(Repository::program("").write(path, text)).unwrap();
        let mut details = RunDetails::default();
        workspace.describe(&mut details);
        let FixedPath { enabled, reason, .. } = details.fixed_path.unwrap();
        assert!(!enabled && workspace.mount().is_none());
        assert!(reason.as_ref().unwrap().starts_with(expected), "{reason:?}");
    }
    assert!(worker.prepare(&Repository::program("")).unwrap().mount().is_some());
}

#[test]
#[ignore = "needs user namespaces"]
fn an_artefact_is_found_through_a_link_that_names_the_fixed_path() {
    let mut worker = Worker::new();
    worker.has_fixed_path = true;
    let workspace = worker.prepare(&Repository::program("")).unwrap();
    let make = r#"mkdir made out && echo 1 > made/a && ln -s "$(pwd)/made/a" out/b && ln -s "$(pwd)/made" latest"#;
    assert!(worker.command("sh", &workspace).args(["-c", make]).status().unwrap().success());
    assert!(
        workspace
            .root()
            .join("latest")
            .read_link()
            .unwrap()
            .starts_with(&workspace.mount().unwrap().path)
    );

    let wanted = ArtifactFilter { globs: vec!["out/*".into(), "latest/*".into()], pull: false };
    let found = workspace.artifacts(&wanted).unwrap().files;
    assert_eq!(Vec::from_iter(found.keys().map(|name| name.as_str())), ["latest/a", "out/b"]);
    assert!(found.values().all(|(path, _)| *path == workspace.root().join("made/a")));
}
