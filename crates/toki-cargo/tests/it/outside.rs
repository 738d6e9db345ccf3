//! Finding the folders outside a repository that must be sent with it.

use std::path::Path;

use toki_cargo::outside_paths;
use toki_model::Code;

use crate::fixture::{folder_with, resolve};

fn package(rest: &str) -> String {
    format!("[package]\nname = \"p\"\n{rest}")
}

fn depending_on(path: &str) -> String {
    package(&format!("[dependencies]\ndep = {{ path = '{path}' }}"))
}

/// Returns the outside folders of the repository `app`, relative to the folder `top` that holds it.
fn reached(top: &Path) -> Vec<String> {
    let found = outside_paths(&top.join("app"), &top.join("app")).unwrap();
    let name = |path: &Path| path.strip_prefix(top).unwrap().to_str().unwrap().replace('\\', "/");
    found.iter().map(|path| name(path)).collect()
}

#[test]
fn dependencies_and_patches_are_followed_transitively() {
    let top = folder_with(&[
        (
            "app/Cargo.toml",
            "[workspace]\nmembers = ['crates/*']\n[patch.crates-io]\nx = { path = '../patched' }",
        ),
        ("app/.cargo/config.toml", "[patch.crates-io]\ny = { path = '../configured' }"),
        ("app/crates/a/Cargo.toml", &depending_on("../../../first")),
        ("first/Cargo.toml", &depending_on("../second")),
        ("second/Cargo.toml", &depending_on("../first")),
        ("patched/Cargo.toml", &package("")),
        ("configured/Cargo.toml", &package("")),
        ("unrelated/Cargo.toml", &package("")),
    ]);
    assert_eq!(reached(top.path()), ["configured", "first", "patched", "second"]);
}

#[test]
fn a_dependency_brings_its_workspace_and_what_it_inherits() {
    let top = folder_with(&[
        ("app/Cargo.toml", &depending_on("../libs/dep")),
        ("libs/Cargo.toml", "[workspace.dependencies]\nfar = { path = '../far' }"),
        ("libs/dep/Cargo.toml", &package("[dependencies]\nfar.workspace = true")),
        ("far/Cargo.toml", &package("")),
    ]);
    assert_eq!(reached(top.path()), ["far", "libs", "libs/dep"]);
}

#[test]
fn a_path_back_into_the_repository_lists_the_root() {
    let top = folder_with(&[
        ("app/Cargo.toml", &depending_on("../dep")),
        ("app/core/Cargo.toml", &package("")),
        ("dep/Cargo.toml", &depending_on("../app/core")),
    ]);
    assert_eq!(reached(top.path()), ["app", "dep"]);
}

#[test]
fn vendored_sources_beside_the_repository_are_reached() {
    let top = folder_with(&[
        ("app/Cargo.toml", &package("")),
        ("app/.cargo/config.toml", "source.vendored.directory = '../vendor'"),
        ("vendor/dep/Cargo.toml", &package("")),
    ]);
    assert_eq!(reached(top.path()), ["vendor"]);
}

#[cfg(unix)]
#[test]
fn a_member_that_is_a_link_brings_its_target() {
    let top = folder_with(&[
        ("app/Cargo.toml", "workspace.members = ['linked']"),
        ("dep/Cargo.toml", &package("")),
    ]);
    std::os::unix::fs::symlink("../dep", top.path().join("app/linked")).unwrap();
    assert_eq!(reached(top.path()), ["dep"]);
}

#[test]
fn what_cargo_cannot_read_is_left_for_cargo_to_report() {
    for manifest in ["not toml", &depending_on("../missing")] {
        assert_eq!(reached(folder_with(&[("app/Cargo.toml", manifest)]).path()), [""; 0]);
    }
}

#[test]
fn an_absolute_path_is_refused_by_name() {
    let dep = folder_with(&[("Cargo.toml", &package(""))]);
    let path = dep.path().to_str().unwrap();
    let app = folder_with(&[("Cargo.toml", &depending_on(path))]);
    let problem = outside_paths(app.path(), app.path()).unwrap_err();
    assert_eq!(problem.code, Code::SourceUnavailable);
    assert!(problem.message.contains(path), "{problem}");
}

#[test]
fn the_arguments_choose_the_workspace_and_add_patches() {
    let top = folder_with(&[
        ("app/Cargo.toml", &package("")),
        ("app/patch.toml", "patch.crates-io.dep.path = 'dep'"),
        ("app/rust/Cargo.toml", &depending_on("../../dep")),
        ("dep/Cargo.toml", &package("")),
        ("settings.toml", ""),
    ]);
    let app = top.path().join("app");
    for line in [
        "test --manifest-path=rust/Cargo.toml",
        "test -qmrust/Cargo.toml",
        "test -m ../dep/Cargo.toml",
        "-C rust test",
        "test --config patch.toml",
        "test --config paths=['../dep']",
    ] {
        assert_eq!(
            resolve(&app, line).outside_paths(&app),
            Ok(vec![top.path().join("dep")]),
            "{line}"
        );
    }
    let problem = resolve(&app, "test --config ../settings.toml").outside_paths(&app).unwrap_err();
    assert_eq!(problem.code, Code::SourceUnavailable);
}

#[cfg(unix)]
#[test]
fn a_dependency_behind_a_link_is_sent_from_where_the_link_leads() {
    let top = folder_with(&[
        ("app/Cargo.toml", &depending_on("vendor/dep")),
        ("shared/dep/Cargo.toml", &package("")),
    ]);
    std::os::unix::fs::symlink("../shared", top.path().join("app/vendor")).unwrap();
    assert_eq!(reached(top.path()), ["shared/dep"]);
}
