//! The worker's check that a command takes its code from the source alone.

use toki_model::Code;

use crate::fixture::{folder_with, resolve};

#[test]
fn no_spelling_reaches_code_outside_the_source() {
    let depending = "package.name = 'p'\ndependencies.dep.path = '../../outside'";
    let top = folder_with(&[
        ("outside/Cargo.toml", "package.name = 'dep'"),
        ("outside/settings.toml", ""),
        ("source/Cargo.toml", "package.name = 'p'"),
        ("source/.cargo/config.toml", "alias.t = 'test -m ../outside/Cargo.toml'"),
        ("source/inside/Cargo.toml", "package.name = 'inside'"),
        ("source/leaky/Cargo.toml", depending),
        ("source/leaky/script.rs", &format!("#!/usr/bin/env cargo\n--- cargo\n{depending}\n---\n")),
        ("source/user/Cargo.toml", "package.name = 'p'\ndependencies.a.path = '../nested/a'"),
        ("source/nested/Cargo.toml", "workspace.dependencies.dep.path = '../../outside'"),
        ("source/nested/a/Cargo.toml", "package.name = 'a'\ndependencies.dep.workspace = true"),
        ("source/ci/patch.toml", "patch.crates-io.dep.path = '../outside'"),
        ("source/ci/include.toml", "include = ['patch.toml']"),
        ("source/patched/.cargo/config.toml", "paths = ['../../outside']"),
        ("source/vendored/.cargo/config.toml", "source.vendor.directory = '../../outside'"),
        ("source/library/Cargo.toml", "package.name = 'p'\nlib.path = '../../outside/lib.rs'"),
        ("source/built/Cargo.toml", "package = { name = 'p', build = '../../outside/lib.rs' }"),
        ("outside/lib.rs", ""),
    ]);
    let source = top.path().join("source");
    let check = |line: &str| resolve(&source, line).check_confined_to(&source);
    let assert_refused = |line: &str| {
        assert_eq!(check(line).map_err(|it| it.code), Err(Code::SourceUnavailable), "{line}");
    };
    for line in [
        "test --manifest-path ../outside/Cargo.toml",
        "test -qm../outside/Cargo.toml",
        "t",
        "-C ../outside test",
        "-C patched test",
        "-C vendored test",
        "test --config source.local.local-registry='../outside'",
        "test --config include=['../outside/settings.toml']",
        "test -m library/Cargo.toml",
        "test -m built/Cargo.toml",
        "test -m leaky/Cargo.toml",
        "test -m user/Cargo.toml",
        "test -Zscript -m leaky/script.rs",
        "test --config ../outside/settings.toml",
        "--config ci/patch.toml test",
        "test --config ci/include.toml",
        "test --config patch.crates-io.dep.path='../outside'",
        "nextest run --workspace-remap ../outside",
        "test --unknown ../not-there-yet",
        "test --unknown=leaky/Cargo.toml",
        &format!("test --config paths=['{}']", top.path().join("outside").display()),
    ] {
        assert_refused(line);
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(top.path().join("outside"), source.join("link")).unwrap();
        for line in ["test -m link/Cargo.toml", "-C link test", "test --config paths=['link']"] {
            assert_refused(line);
        }
    }
    for line in [
        "test -m inside/Cargo.toml -- ../outside",
        "-C inside test -m ../Cargo.toml",
        "test --config patch.crates-io.dep.path='inside'",
        "test -m ../missing/Cargo.toml",
        "test --unknown name",
    ] {
        assert_eq!(check(line), Ok(()), "{line}");
    }
}
