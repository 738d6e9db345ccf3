//! Tests that Cargo's build output is left out of a snapshot even where Git does not ignore it.

use std::{fs, process::Command};

use toki_source::Snapshot;

use crate::fixture::{Fixture, GitFolder, listed};

const PACKAGE: [(&str, &str); 3] = [
    ("Cargo.toml", "[package]\nname = \"tool\"\nedition = \"2021\"\n[workspace]\n"),
    ("Cargo.lock", "version = 4\n\n[[package]]\nname = \"tool\"\nversion = \"0.0.0\"\n"),
    ("src/lib.rs", ""),
];
/// The files of a target folder that Cargo did not create, and so did not tag.
const TARGET: [(&str, &str); 2] = [("target/.rustc_info.json", ""), ("target/debug/tool", "")];

/// Builds the package with the real Cargo, into these target and build folders.
fn build(package: &GitFolder, target: &str, build: &str) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--frozen", "--target-dir", target]).current_dir(&package.0);
    package.run_with_input(cargo.env("CARGO_BUILD_BUILD_DIR", build), b"");
}

/// Returns the folders that the snapshot reports, relative to the fixture's own.
fn reported(fixture: &Fixture, snapshot: &Snapshot) -> Vec<String> {
    let folders = snapshot.unignored_build_output();
    let relative = folders.map(|folder| folder.strip_prefix(&fixture.top).unwrap());
    relative.map(|folder| folder.to_str().unwrap().replace('\\', "/")).collect()
}

#[test]
fn what_cargo_builds_is_left_out_as_if_it_were_ignored() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &PACKAGE);
    let clean = fixture.source(&app);
    fs::create_dir(app.0.join("existing")).unwrap();
    build(&app, "target", "target");
    build(&app, "existing", "existing");
    build(&app, "out/final [1]", "out/intermediate");
    // Neither the size of the output nor a repository that a test left in it matters.
    fs::File::create(app.0.join("target/huge")).unwrap().set_len(2 << 20).unwrap();
    fixture.repository("app/target/tmp/repository", &[("a", "")]);
    (fixture.options.max_files, fixture.options.max_bytes) = (5, 1 << 20);

    let snapshot = fixture.snapshot(&app);
    assert_eq!(*snapshot.source(), clean);
    assert_eq!(
        reported(&fixture, &snapshot),
        ["app/existing", "app/out/final [1]", "app/out/intermediate", "app/target"]
    );

    app.write(&[("out/final 1/new.rs", ""), ("target.rs", ""), ("src/lib.rs", "// edited")]);
    let unignored = fixture.source(&app);
    app.write(&[(".git/info/exclude", "/existing\n/out/final*]\n/out/intermediate\n/target\n")]);
    let ignored = fixture.snapshot(&app);
    assert_eq!((ignored.source(), ignored.unignored_build_output().count()), (&unignored, 0));
    assert_eq!(listed(&ignored).len(), 5);
}

#[test]
fn a_package_that_is_its_own_target_folder_stays_source() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    app.below("tool").write(&PACKAGE);
    build(&app.below("tool"), ".", ".");

    let snapshot = fixture.snapshot(&app);
    assert_eq!(reported(&fixture, &snapshot), ["app/tool/debug"]);
    assert!(listed(&snapshot).contains(&"tool/src/lib.rs".to_owned()));
}

#[test]
fn a_folder_is_known_by_cargos_files_even_if_they_are_ignored_and_never_by_its_name() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    app.write(&[
        (".git/info/exclude", ".*\n*.timestamp\n"),
        ("locked/.cargo-lock", ""),
        ("locked/tool", ""),
        ("build-locked/.cargo-build-lock", ""),
        ("build-locked/tool", ""),
        ("by-kind/.fingerprint/tool-1/lib-tool", ""),
        ("by-kind/deps/libtool.rlib", ""),
        ("by-unit/build/tool/1/fingerprint/invoked.timestamp", ""),
        ("by-unit/build/tool/1/out/libtool.rlib", ""),
        ("cache/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n# By pytest.\n"),
        ("target/debug/build/a/b/fingerprint/mod.rs", ""),
        ("target/debug/deps/mod.rs", ""),
    ]);

    let snapshot = fixture.snapshot(&app);
    assert_eq!(
        reported(&fixture, &snapshot),
        ["app/build-locked", "app/by-kind", "app/by-unit", "app/locked"]
    );
    assert_eq!(
        listed(&snapshot),
        [
            "cache/CACHEDIR.TAG",
            "target/debug/build/a/b/fingerprint/mod.rs",
            "target/debug/deps/mod.rs"
        ]
    );
}

#[test]
fn tracked_and_included_files_among_build_output_are_sent_as_they_are_on_disk() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &[("target/kept", "old"), ("target/gone", "")]);
    app.write(&TARGET);
    app.write(&[("target/kept", "edited"), ("target/wanted", ""), ("new.rs", "")]);
    app.remove("target/gone");
    fixture.options.include = vec!["target/wanted".to_owned()];

    let snapshot = fixture.snapshot(&app);
    assert_eq!(listed(&snapshot), ["new.rs", "target/kept", "+target/wanted"]);
    assert_eq!(fixture.send_snapshot(&snapshot).root.read("target/kept"), "edited");
}

#[test]
fn build_output_is_left_out_of_submodules_nested_repositories_and_outside_folders() {
    let mut fixture = Fixture::new();
    let (app, library) = (fixture.repository("app", &[]), fixture.repository("lib", &[("a", "")]));
    app.add_submodule(&library.url(), "module");
    let nested = fixture.repository("app/nested", &[("a", "")]);
    app.commit(&[]);
    let plain = fixture.folder("plain");
    plain.write(&[("a", "")]);
    library.commit(&[("deep/target/tracked", "")]);
    fixture.options.outside = vec![library.0.clone(), plain.0.clone()];
    let clean = fixture.source(&app);
    assert!(!clean.uncommitted);

    for folder in [app.below("module"), nested, library.below("deep"), plain] {
        folder.write(&TARGET);
    }
    let snapshot = fixture.snapshot(&app);
    assert_eq!(*snapshot.source(), clean);
    assert_eq!(
        reported(&fixture, &snapshot),
        ["app/module/target", "app/nested/target", "lib/deep/target", "plain/target"]
    );
}
