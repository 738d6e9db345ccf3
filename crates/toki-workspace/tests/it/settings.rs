//! Variables, tools and configuration, which even dependencies' build scripts see.

use std::{fs, os::unix::fs::PermissionsExt};

use toki_model::Code;

use crate::fixture::{Repository, Worker, write};

const GREETING: &str = r#"env::var("GREETING").unwrap_or_default()"#;

#[test]
fn each_value_of_a_variable_has_its_own_warm_workspace() {
    let (mut worker, repository) = (Worker::new(), Repository::scripted(GREETING));
    worker.set("GREETING", "hello");
    assert_eq!(worker.run(&repository).summary(), ("hello", 1, ""));
    worker.set("GREETING", "bye");
    let reason = "everything: the variable GREETING changed";
    assert_eq!(worker.run(&repository).summary(), ("bye", 1, reason));
    worker.set("GREETING", "hello");
    worker.set("RUST_LOG", "debug");
    assert_eq!(worker.run(&repository).summary(), ("hello", 0, ""));
}

#[test]
fn a_change_of_cargos_configuration_starts_empty_wherever_it_is_made() {
    let (worker, repository) = (Worker::new(), Repository::scripted(GREETING));
    let (own, reason) = (
        worker.folder.join("home/.cargo/config.toml"),
        "everything: Cargo's configuration changed",
    );
    write(&own, "env.GREETING = 'one'");
    assert_eq!(worker.run(&repository).summary(), ("one", 1, ""));
    write(&own, "env.GREETING = 'one' # As before.\nalias.x = 'check'");
    assert_eq!(worker.run(&repository).summary(), ("one", 0, ""));
    write(&own, "env.GREETING = 'two'");
    assert_eq!(worker.run(&repository).summary(), ("two", 1, reason));
    repository.write(".cargo/config.toml", "env.GREETING = 'three'");
    assert_eq!(worker.run(&repository).summary(), ("three", 1, reason));
}

#[test]
fn a_member_with_flags_of_its_own_does_not_empty_the_target_folder() {
    let (mut worker, repository) = (Worker::new(), Repository::workspace());
    repository.member("host", ("lib.rs", ""), &[]).member("firmware", ("lib.rs", ""), &[]);
    let settings = "[target.'cfg(all())']\nrustflags = ['--cfg=small']\nrunner = 'flash'";
    repository.write("crates/firmware/.cargo/config.toml", settings);
    worker.args = "check";
    for (member, compiled) in [("crates/host", 1), ("crates/firmware", 1), ("crates/host", 0)] {
        worker.directory = member;
        assert_eq!(worker.run(&repository).summary(), ("", compiled, ""));
    }
}

#[test]
fn an_updated_compiler_gets_another_workspace_and_one_more_toolchain_does_not() {
    let (mut worker, repository) = (Worker::new(), Repository::new());
    let (bin, toolchains) =
        (worker.folder.join("bin"), worker.folder.join("home/.rustup/toolchains"));
    worker.set("PATH", &bin);
    let reason = || worker.prepare(&repository).unwrap().invalidated().map(str::to_owned);
    write(&bin.join("cc"), "1");
    fs::set_permissions(bin.join("cc"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(reason(), None);
    write(&toolchains.join("stable/bin/rustc"), "1");
    assert_eq!(reason(), None);
    write(&toolchains.join("stable/bin/rustc"), "1.1");
    assert_eq!(reason().unwrap(), "everything: the toolchain stable changed");
    write(&bin.join("cc"), "1.1");
    assert_eq!(reason().unwrap(), "everything: the worker's cc changed");
}

#[test]
fn a_stray_configuration_above_the_workspaces_is_refused_by_name() {
    let (worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    let stray = worker.folder.join("home/toki/.cargo/config.toml");
    write(&stray, "alias.x = 'check'");
    worker.prepare(&repository).unwrap();
    write(&stray, "target.'cfg(all())'.runner = 'true'");
    let problem = worker.prepare(&repository).unwrap_err();
    assert_eq!(problem.code, Code::OutsideConfiguration);
    assert!(problem.message.contains(stray.to_str().unwrap()), "{problem}");
}

#[test]
fn a_manifest_above_the_workspaces_is_refused_only_if_cargo_would_use_it() {
    let (worker, repository) = (Worker::new(), Repository::new());
    write(&worker.folder.join("Cargo.toml"), "[workspace]");
    assert_eq!(worker.prepare(&repository).unwrap_err().code, Code::OutsideConfiguration);
    let member = Repository::program("fn main() {}");
    assert_eq!(worker.prepare(&member).unwrap_err().code, Code::OutsideConfiguration);
    worker.prepare(&Repository::workspace()).unwrap();
}

#[test]
fn output_never_goes_to_a_folder_that_workspaces_would_share() {
    let (mut worker, repository) =
        (Worker::new(), Repository::program(r#"fn main() { print!("hello") }"#));
    let shared = "build.target-dir = 'shared'\nbuild.build-dir = '{cargo-cache-home}/shared'";
    write(&worker.folder.join("home/.cargo/config.toml"), shared);
    assert_eq!(worker.run(&repository).summary(), ("hello", 1, ""));
    assert_eq!(worker.run(&repository).summary(), ("hello", 0, ""));
    assert!(
        !worker.folder.join("home/shared").exists()
            && !worker.folder.join("home/.cargo/shared").exists()
    );

    for args in ["build --target-dir ../../shared", "build --config build.build-dir='../../shared'"]
    {
        worker.args = args;
        assert_eq!(worker.prepare(&repository).unwrap_err().code, Code::OutsideConfiguration);
    }
}

#[test]
fn an_unknown_option_gets_no_earlier_output_and_no_shared_folder() {
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    write(&worker.folder.join("home/.cargo/config.toml"), "build.target-dir = 'shared'");
    repository.write(".cargo/config.toml", "alias.b = 'build --unknown'");
    let warm = worker.run(&repository).root;
    for args in ["build --unknown", "b", "build -ym elsewhere/Cargo.toml"] {
        worker.args = args;
        let workspace = worker.prepare(&repository).unwrap();
        let target = workspace.root().join("target");
        assert!(workspace.root() != warm && !target.exists(), "{args}");
        assert_eq!(workspace.variables(), [("CARGO_TARGET_DIR".into(), target.into())]);
        assert!(workspace.invalidated().unwrap().contains("does not know the option -"));
    }
    worker.args = "build";
    assert_eq!(worker.run(&repository).summary().1, 0);
}

#[test]
fn other_output_folders_inside_the_source_are_kept_warm_and_invalidated() {
    let (mut worker, repository) =
        (Worker::new(), Repository::scripted(r#"fs::read_to_string("data").unwrap()"#));
    repository
        .write(".cargo/config.toml", "build.build-dir = '{workspace-root}/out/build'")
        .write("data", "1");
    let host = worker
        .command("rustc", &worker.prepare(&repository).unwrap())
        .arg("--print=host-tuple")
        .output();
    let host = String::from_utf8(host.unwrap().stdout).unwrap();
    worker.set("CARGO_BUILD_TARGET", host.trim());
    let printed = |run: &crate::fixture::Run| {
        let app = run.root.join(format!("target/{}/debug/app", host.trim()));
        (std::process::Command::new(app).output().unwrap().stdout, run.summary().1)
    };
    assert_eq!(printed(&worker.run(&repository)), (b"1".into(), 1));
    assert_eq!(printed(&worker.run(&repository)), (b"1".into(), 0));
    assert_eq!(printed(&worker.run(repository.write("data", "2"))), (b"2".into(), 1));
}
