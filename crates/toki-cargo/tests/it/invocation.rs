//! Resolving a command: what it does, where it builds, and how it is sent.

use std::{fs, path::Path};

use toki_cargo::{Invocation, SentFiles, SentSource, StartingPoint};
use toki_model::{Code, Environment, Operation};

use crate::fixture::{Folder, cargo, folder_with, real_cargo, resolve, resolve_with};

const ALIASES: &str = r#"
[alias]
plain = "check"
deep = "--config build.target-dir='dropped' plain"
early = ["--config", "build.target-dir='early'", "check"]
moved = "-Zunstable-options -C sub check"
other = "check --manifest-path sub/Cargo.toml"
joined = ["check"]
t = "test --lib"
b = "run"
check = "run"
ping = "pong"
pong = "ping"
"#;

fn project() -> Folder {
    folder_with(&[
        (".cargo/config.toml", ALIASES),
        ("Cargo.toml", "package = { name = 'top', edition = '2021' }"),
        ("src/lib.rs", ""),
        ("ci/settings.toml", "build.target-dir = 'from-file'"),
        ("sub/.cargo/config.toml", "alias.joined = ['--target-dir=joined']\nalias.near = 'c'"),
        ("sub/Cargo.toml", "package = { name = 'sub', edition = '2021' }"),
        ("sub/src/lib.rs", ""),
    ])
}

#[test]
fn the_target_folder_is_the_one_that_cargo_uses_for_the_command_and_for_its_expansion() {
    let folder = project();
    let (a, quiet) = ("--config build.target-dir='a'", "--config term.quiet=true");
    for (variable, line) in [
        (None, format!("{a} check")),
        (None, format!("{a} check {quiet}")),
        (None, format!("{a} c {quiet}")),
        (None, format!("{a} plain {quiet}")),
        (None, format!("{a} early")),
        (None, format!("early {quiet}")),
        (None, "-q deep".to_owned()),
        (None, "moved".to_owned()),
        (None, "other".to_owned()),
        (None, "check --config ci/settings.toml".to_owned()),
        (None, "check --config include=['ci/settings.toml']".to_owned()),
        (None, "--config alias.plain='other' plain".to_owned()),
        (None, format!("-qZunstable-options -Csub {a} near")),
        (None, "-Zunstable-options -C sub joined -Zunstable-options".to_owned()),
        (Some(("CARGO_TARGET_DIR", "variable")), format!("check {a}")),
        (Some(("CARGO_ALIAS_PLAIN", "other")), "plain".to_owned()),
        (Some(("CARGO_ALIAS_JOINED", "--target-dir added")), "joined".to_owned()),
    ] {
        let invocation = resolve_with(folder.path(), &Environment::from_iter(variable), &line);
        assert_eq!(invocation.operation(), Ok(Operation::CargoCheck), "{line}");
        let resolved = invocation.cargo().unwrap();
        let target = resolved.target_directory(resolved.workspace().unwrap().root().folder()).path;
        for command in [&cargo(&line), invocation.command()] {
            let output = real_cargo(folder.path(), command).envs(variable).output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert!(target.join("debug").is_dir(), "{line}: {command}: {target:?}\n{stderr}");
            fs::remove_dir_all(&target).unwrap();
        }
    }
}

#[test]
#[ignore = "needs Clippy"]
fn a_config_before_an_external_subcommand_has_no_effect() {
    let (folder, line) = (project(), "--config build.target-dir='a' clippy");
    let target = resolve(folder.path(), line).cargo().unwrap().target_directory(folder.path()).path;
    assert!(real_cargo(folder.path(), &cargo(line)).output().unwrap().status.success());
    assert!(target.join("debug").is_dir(), "{target:?}");
}

#[test]
fn a_request_may_use_an_alias_only_for_what_its_name_says() {
    let folder = project();
    for line in ["t", "c", "check"] {
        assert_eq!(resolve(folder.path(), line).check_alias(), Ok(()), "{line}");
    }
    for line in ["b", "plain", "ping"] {
        let problem = resolve(folder.path(), line).check_alias().unwrap_err();
        assert_eq!(problem.code, Code::CommandNotAllowed, "{line}");
    }
}

fn sent(root: &Path, start: &str, variable: Option<(&str, &str)>, line: &str) -> String {
    let (environment, declared) = (&Environment::from_iter(variable), &Environment::default());
    let start = StartingPoint { directory: &root.join(start), environment, declared };
    let source = SentSource { root, files: SentFiles::WorkingTree(&|_| false) };
    Invocation::resolve_for_sending(&cargo(line), start, source).requested_command().args.join(" ")
}

#[test]
fn an_alias_is_expanded_for_sending_unless_the_worker_will_read_it_alike() {
    let folder = project();
    for (variable, line, expected) in [
        (None, "+beta -q plain --lib", "+beta -q check --lib"),
        (None, "t name", "t name"),
        (None, "c", "c"),
        (Some(("CARGO_ALIAS_T", "test --doc")), "t", "test --doc"),
    ] {
        assert_eq!(sent(folder.path(), "", variable, line), expected);
    }
}

#[test]
fn an_absolute_path_inside_the_checkout_is_sent_as_a_relative_one() {
    let folder = project();
    let (root, path) = (folder.path(), folder.path().display());
    for (start, line, expected) in [
        (
            "",
            format!("t --manifest-path {path}/Cargo.toml"),
            "test --lib --manifest-path Cargo.toml",
        ),
        ("src", format!("test -qm{path}/sub/Cargo.toml"), "test -qm../sub/Cargo.toml"),
        ("", format!("-C {path}/sub c --config={path}/ci/x"), "-C sub c --config=../ci/x"),
        ("", format!("-C {path} c"), "-C ./ c"),
        ("", format!("test -m {path}/../Cargo.toml"), &format!("test -m {path}/../Cargo.toml")),
    ] {
        assert_eq!(sent(root, start, None, &line), expected);
    }
}

#[cfg(unix)]
#[test]
fn a_path_may_reach_the_checkout_through_a_link() {
    let (folder, elsewhere) = (project(), folder_with(&[]));
    let link = elsewhere.path().join("link");
    std::os::unix::fs::symlink(folder.path(), &link).unwrap();
    let line = format!("test -m {}/sub/Cargo.toml", link.display());
    assert_eq!(sent(folder.path(), "", None, &line), "test -m sub/Cargo.toml");
}

#[test]
fn the_command_line_names_the_toolchain_before_a_declared_variable_does() {
    let (folder, declared) = (project(), Environment::from_iter([("RUSTUP_TOOLCHAIN", "beta")]));
    assert_eq!(resolve_with(folder.path(), &declared, "+nightly t").toolchain(), Some("nightly"));
    assert_eq!(resolve_with(folder.path(), &declared, "t").toolchain(), Some("beta"));
    assert_eq!(resolve(folder.path(), "t").toolchain(), None);
}
