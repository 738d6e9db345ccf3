//! The changes after which local Cargo goes stale, and how far each one reaches.

use crate::{
    everyday::HEAD,
    fixture::{PRINTS_VALUE, Repository, Worker, manifest, script, set_mode},
};

/// A workspace in which `app` prints what a macro's `expression` gave.
fn with_macro(expression: &str) -> Repository {
    let code = format!(
        r#"#![allow(unused)] use std::{{fs, process::Command}}; use proc_macro::TokenStream;
        #[proc_macro] pub fn value(_: TokenStream) -> TokenStream {{
            let value: String = {{ {expression} }};
            format!("{{value:?}}").parse().unwrap()
        }}"#
    );
    let repository = Repository::workspace();
    repository.member("embed", ("lib.rs", &code), &[]);
    repository.member(
        "app",
        ("main.rs", r#"fn main() { print!("{}", embed::value!()) }"#),
        &["embed"],
    );
    repository
}

fn contents_of(folder: &str) -> String {
    format!(
        r#"let mut paths: Vec<_> = fs::read_dir("{folder}").unwrap().map(|e| e.unwrap().path()).collect();
        paths.sort();
        paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()"#
    )
}

#[test]
fn a_macro_sees_a_migration_that_is_added_edited_or_removed() {
    let (worker, repository) = (Worker::new(), with_macro(&contents_of("migrations")));
    repository.write("migrations/1.sql", "a");
    assert_eq!(worker.run(&repository).output(), "a");
    repository.write("migrations/2.sql", "b");
    let reason = "all local packages: migrations/2.sql was added";
    assert_eq!(worker.run(&repository).summary(), ("ab", 2, reason));
    repository.write("migrations/1.sql", "c");
    let reason = "all local packages: migrations/1.sql changed";
    assert_eq!(worker.run(&repository).summary(), ("cb", 2, reason));
    repository.remove("migrations/2.sql");
    assert_eq!(worker.run(&repository).output(), "c");
}

#[test]
fn a_macro_sees_a_rust_file_added_to_a_folder_that_it_reads() {
    let (worker, repository) = (Worker::new(), with_macro(&contents_of("cases")));
    repository.write("cases/1.rs", "a");
    assert_eq!(worker.run(&repository).output(), "a");
    repository.write("cases/2.rs", "b");
    assert_eq!(worker.run(&repository).output() == "ab", worker.sees_first_reads());
}

#[test]
fn two_commits_with_one_tree_each_embed_their_own_name() {
    let (worker, repository) = (Worker::new(), Repository::scripted(HEAD));
    let first = repository.commit();
    assert_eq!(worker.run(&repository).output(), first);
    let second = repository.commit();
    let reason = "app: the commit or its uncommitted state changed";
    assert_eq!(worker.run(&repository).summary(), (&*second, 1, reason));
    assert_eq!(worker.run(&repository).summary(), (&*second, 0, ""));
}

#[test]
fn a_macro_embeds_the_current_commit_even_if_a_script_asked_first() {
    let (worker, repository) = (Worker::new(), with_macro(HEAD));
    for step in 0..4 {
        if step == 2 {
            repository.write("crates/embed/build.rs", &script(HEAD)).write("wide", "");
        }
        let commit = repository.commit();
        assert_eq!(worker.run(&repository).output(), commit);
    }
}

#[test]
fn a_script_sees_a_retargeted_link_a_mode_and_a_file_that_appears() {
    let expression = r#"
        use std::os::unix::fs::PermissionsExt;
        let mode = fs::metadata("one").unwrap().permissions().mode() & 0o100;
        format!("{} {mode:o} {}", fs::read_to_string("link").unwrap(), Path::new("flag").exists())"#;
    let (worker, repository) = (Worker::new(), Repository::scripted(expression));
    repository.write("one", "1").write("two", "2").link("link", "one");
    assert_eq!(worker.run(&repository).output(), "1 0 false");
    repository.link("link", "two");
    assert_eq!(
        worker.run(&repository).summary(),
        ("2 0 false", 1, "all local packages: link changed")
    );
    repository.write("two", "3");
    assert_eq!(worker.run(&repository).output(), "3 0 false");
    set_mode(&repository.path("one"), 0o755);
    assert_eq!(worker.run(&repository).output(), "3 100 false");
    repository.write("flag", "");
    assert_eq!(worker.run(&repository).output(), "3 100 true");
}

#[test]
fn a_script_that_parses_its_own_crate_sees_an_edit() {
    let expression = r#"fs::read_to_string("src/api.rs").unwrap()"#;
    let (worker, repository) = (Worker::new(), Repository::scripted(expression));
    repository
        .write("src/main.rs", &format!("mod api; {PRINTS_VALUE}"))
        .write("src/api.rs", "// 1");
    assert_eq!(worker.run(&repository).output(), "// 1");
    repository.write("src/api.rs", "// 2");
    let run = worker.run(&repository);
    assert_eq!(run.summary() == ("// 2", 1, "app: src/api.rs changed"), worker.sees_first_reads());
}

#[test]
fn a_script_that_cargo_runs_again_finds_an_empty_out_dir() {
    let appends = r#"
        println!("cargo:rerun-if-changed=watched");
        fs::read_to_string(out.join("value")).unwrap_or_default() + helper::WORD"#;
    let (worker, repository) = (Worker::new(), Repository::workspace());
    repository.member("helper", ("lib.rs", r#"pub const WORD: &str = "a";"#), &[]);
    repository.member("app", ("main.rs", PRINTS_VALUE), &[]).write("crates/app/watched", "1");
    let uses_helper = manifest("app", "[build-dependencies]\nhelper.path = '../helper'");
    repository
        .write("crates/app/Cargo.toml", &uses_helper)
        .write("crates/app/build.rs", &script(appends));
    assert_eq!(worker.run(&repository).output(), "a");

    repository.write("crates/helper/src/lib.rs", r#"pub const WORD: &str = "b";"#);
    assert_eq!(worker.run(&repository).summary(), ("b", 2, ""));
    repository.write("crates/app/build.rs", &(script(appends) + "// Edited."));
    assert_eq!(worker.run(&repository).summary(), ("b", 1, ""));
    repository.write("crates/app/watched", "2");
    assert_eq!(worker.run(&repository).output(), "b");
}

#[test]
fn a_manifest_reaches_its_package_and_the_workspaces_reaches_all() {
    let (mut worker, repository) = (Worker::new(), Repository::workspace());
    worker.args = "check";
    repository.member("base", ("lib.rs", ""), &[]).member("leaf", ("lib.rs", ""), &[]);
    assert_eq!(worker.run(&repository).summary().1, 2);
    repository.write("crates/leaf/Cargo.toml", &manifest("leaf", "[package.metadata]\nport = 1"));
    assert_eq!(worker.run(&repository).summary(), ("", 1, "leaf: crates/leaf/Cargo.toml changed"));
    repository.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['crates/*']\nresolver = '2'\nmetadata.port = 1",
    );
    assert_eq!(
        worker.run(&repository).summary(),
        ("", 2, "all local packages: Cargo.toml changed")
    );
}

#[test]
fn a_vendored_crate_is_rebuilt_when_it_is_edited_and_only_then() {
    let (worker, repository) =
        (Worker::new(), Repository::program(r#"fn main() { print!("{}", dep::N) }"#));
    let sources = "source.crates-io.replace-with = 'vendor'\nsource.vendor.directory = 'vendor'";
    repository
        .write("Cargo.toml", &manifest("app", "[dependencies]\ndep = '0.1'"))
        .write(".cargo/config.toml", sources)
        .write("vendor/dep/Cargo.toml", &manifest("dep", ""))
        .write("vendor/dep/.cargo-checksum.json", r#"{"files":{}}"#)
        .write("vendor/dep/src/lib.rs", "pub const N: u8 = 1;");
    assert_eq!(worker.run(&repository).summary(), ("1", 2, ""));
    repository.write("vendor/dep/src/lib.rs", "pub const N: u8 = 2;");
    assert_eq!(worker.run(&repository).summary(), ("2", 2, "dep: vendor/dep/src/lib.rs changed"));
    repository.write("data", "");
    assert_eq!(worker.run(&repository).summary(), ("2", 1, "all local packages: data was added"));
}

#[test]
fn invalidation_reaches_every_profile() {
    let (mut worker, repository) =
        (Worker::new(), Repository::scripted(r#"fs::read_to_string("data").unwrap()"#));
    repository.write("data", "1");
    assert_eq!(worker.run(&repository).output(), "1");
    repository.write("data", "2");
    worker.args = "check --release";
    assert!(worker.run(&repository).succeeded);
    worker.args = "build";
    assert_eq!(worker.run(&repository).summary(), ("2", 1, ""));
}

#[test]
fn the_per_unit_layout_of_the_build_folder_is_kept_warm_and_invalidated() {
    let (mut worker, repository) =
        (Worker::new(), Repository::scripted(r#"fs::read_to_string("data").unwrap()"#));
    worker.set("RUSTC_BOOTSTRAP", "1");
    worker.set("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true");
    repository.write("data", "1");
    let first = worker.run(&repository);
    assert!(first.root.join("target/debug/build/app").is_dir());
    assert_eq!(worker.run(&repository).summary(), ("1", 0, ""));
    repository.write("src/main.rs", &format!("{PRINTS_VALUE} // Edited."));
    assert_eq!(worker.run(&repository).summary(), ("1", 1, ""));
    repository.write("data", "2");
    assert_eq!(worker.run(&repository).summary(), ("2", 1, "all local packages: data changed"));
}
