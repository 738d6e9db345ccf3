//! Reading manifests, workspaces and targets.

use std::collections::BTreeSet;

use toki_cargo::{Manifest, TargetKind};
use toki_model::Code;

use crate::fixture::{cargo, cargo_metadata, folder_with, real_cargo, resolve};

const WORKSPACE: &[(&str, &str)] = &[
    (
        "Cargo.toml",
        "\u{feff}[workspace]\r\nmembers = ['crates/*']\r\nexclude = ['crates/apart']\r\n\
         dependencies.shared.path = 'shared'",
    ),
    (
        "crates/my-app/Cargo.toml",
        "package = { name = 'my-app', edition = '2021', autoexamples = false }
         dependencies.shared.workspace = true
         target.'cfg(unix)'.dev-dependencies.old.path = '../../old'
         test = [{ name = 'own', harness = false }, { name = 'moved', path = 'tests/was.rs' }]",
    ),
    ("crates/my-app/src/lib.rs", ""),
    ("crates/my-app/src/main.rs", ""),
    ("crates/my-app/src/bin/a-tool/main.rs", ""),
    ("crates/my-app/tests/own.rs", ""),
    ("crates/my-app/tests/was.rs", ""),
    ("crates/my-app/tests/found.rs", ""),
    ("crates/my-app/tests/support/mod.rs", ""),
    ("crates/my-app/examples/off.rs", ""),
    ("crates/apart/Cargo.toml", "package.name = 'apart'"),
    ("shared/Cargo.toml", "package.name = 'shared'\nlib = { name = 'other', path = 'x.rs' }"),
    ("old/Cargo.toml", "package.name = 'old'\nbench = [{ name = 'one' }]"),
    ("old/src/lib.rs", ""),
    ("old/benches/one.rs", ""),
    ("old/benches/two.rs", ""),
];

#[test]
fn members_and_targets_are_those_that_cargo_reports() {
    let folder = folder_with(WORKSPACE);
    let directory = folder.path().join("crates/my-app/src");
    let invocation = resolve(&directory, "test");
    let workspace = invocation.cargo().unwrap().workspace().unwrap();
    let mut ours = BTreeSet::new();
    for member in workspace.members().unwrap() {
        for target in member.targets() {
            let package = member.package_name().unwrap();
            ours.insert(format!("{package} {:?} {}", target.kind, target.name).to_lowercase());
        }
    }

    let mut reported = BTreeSet::new();
    for package in cargo_metadata(&directory)["packages"].as_array().unwrap() {
        for target in package["targets"].as_array().unwrap() {
            let words = [&package["name"], &target["kind"][0], &target["name"]];
            reported.insert(words.map(|word| word.as_str().unwrap()).join(" "));
        }
    }
    assert_eq!(ours, reported);
}

#[test]
fn a_target_with_its_own_harness_is_recognised() {
    let folder = folder_with(WORKSPACE);
    let targets = Manifest::read(&folder.path().join("crates/my-app")).unwrap().targets();
    let own: Vec<_> = targets.iter().filter(|target| !target.harness).collect();
    assert!(matches!(own[..], [only] if only.kind == TargetKind::Test && only.name == "own"));
}

#[test]
fn an_excluded_package_is_its_own_workspace() {
    let folder = folder_with(WORKSPACE);
    let invocation = resolve(folder.path(), "test --manifest-path=crates/apart/Cargo.toml");
    let workspace = invocation.cargo().unwrap().workspace().unwrap();
    assert_eq!(workspace.root().folder(), folder.path().join("crates/apart"));
}

#[test]
fn a_broken_manifest_is_named() {
    let folder = folder_with(&[("Cargo.toml", "[package")]);
    let problem = Manifest::read(folder.path()).unwrap_err();
    assert_eq!(problem.code, Code::InvalidConfiguration);
    assert!(problem.message.contains("Cargo.toml"));
}

#[test]
fn the_selected_packages_are_those_that_cargo_selects() {
    let members = "[workspace]\nresolver = '2'\nmembers = ['a', 'b-*']\n";
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    for root in [
        members.to_owned(),
        format!("{members}default-members = ['b-*']"),
        package("top") + members,
    ] {
        let folder = folder_with(&[
            ("Cargo.toml", &root),
            ("src/lib.rs", ""),
            ("a/Cargo.toml", &package("a")),
            ("a/src/lib.rs", ""),
            ("b-1/Cargo.toml", &package("b-1")),
            ("b-1/src/lib.rs", ""),
            ("b-2/Cargo.toml", &package("b-2")),
            ("b-2/src/lib.rs", ""),
        ]);
        for (start, options) in [
            ("", ""),
            ("a/src", ""),
            ("", "--manifest-path b-1/Cargo.toml"),
            ("a", "-p b-* -p a@0.0.0"),
            ("a", "--workspace --exclude b-?"),
        ] {
            let directory = folder.path().join(start);
            let invocation = resolve(&directory, &format!("test {options}"));
            let ours = invocation.cargo().unwrap().packages().unwrap().names().unwrap();
            let tree = cargo(&format!("tree --offline --depth 0 {options}"));
            let tree = String::from_utf8(real_cargo(&directory, &tree).output().unwrap().stdout);
            let tree = tree.unwrap();
            let roots = tree.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned()));
            assert_eq!(ours, roots.collect(), "{options} in {start:?} with {root}");
        }
    }
}
