//! A build sees every change to what it reads behind Cargo's back, whether or not it is observed.

use crate::fixture::{HEAD, PRINTS_VALUE, Repository, Worker, manifest, script, set_mode};

/// A change to a repository, and what the program must print after it.
pub(crate) type Step = (fn(&Repository), &'static str);

/// Runs each step on a worker of each mode.
#[track_caller]
pub(crate) fn check(repository: &Repository, steps: &[Step]) {
    let workers = Worker::of_both_modes();
    for (index, (change, expected)) in steps.iter().enumerate() {
        change(repository);
        for worker in &workers {
            let observes = worker.observes();
            assert_eq!(worker.run(repository).output(), *expected, "step {index}, {observes}");
        }
    }
}

/// Checks a build script and a macro that evaluate `expression` in the repository's root.
#[track_caller]
fn check_readers(expression: &str, steps: &[Step]) {
    check(&Repository::scripted(expression), steps);
    check(&Repository::with_macro(expression), steps);
}

#[test]
fn a_listed_folder_gains_loses_and_changes_files() {
    let contents = r#"
        let paths = fs::read_dir("cases").into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut texts: Vec<_> = paths.map(|path| fs::read_to_string(path).unwrap_or("/".into())).collect();
        texts.sort();
        texts.concat()"#;
    let steps: &[Step] = &[
        (|_| (), ""),
        (|it| _ = it.write("cases/1.rs", "a"), "a"),
        (|it| _ = it.write("cases/2.rs", "b"), "ab"),
        (|it| _ = it.write("cases/1.rs", "c"), "bc"),
        (|it| _ = it.write("cases/deep/3.rs", "d"), "/bc"),
        (|it| _ = it.remove("cases/2.rs"), "/c"),
    ];
    check_readers(contents, steps);
}

#[test]
fn a_file_that_is_never_opened_appears_grows_and_changes_its_mode() {
    let examine = r#"
        use std::os::unix::fs::PermissionsExt;
        let file = fs::metadata("a/b").map(|it| (it.len(), it.permissions().mode() & 0o100)).ok();
        format!("{file:?} {}", fs::canonicalize("flag").is_ok())"#;
    let steps: &[Step] = &[
        (|_| (), "None false"),
        (|it| _ = it.write("a/b", ""), "Some((0, 0)) false"),
        (|it| _ = it.write("a/b", "12"), "Some((2, 0)) false"),
        (|it| set_mode(&it.path("a/b"), 0o755), "Some((2, 64)) false"),
        (|it| _ = it.write("flag", ""), "Some((2, 64)) true"),
    ];
    check_readers(examine, steps);
}

#[test]
fn a_link_on_the_way_to_a_file_appears_and_is_retargeted() {
    let steps: &[Step] = &[
        (|it| _ = it.write("one/file", "1").write("two/file", "2"), ""),
        (|it| _ = it.link("link", "one"), "1"),
        (|it| _ = it.link("link", "two"), "2"),
        (|it| _ = it.write("two/file", "3"), "3"),
    ];
    check_readers(r#"fs::read_to_string("link/file").unwrap_or_default()"#, steps);
}

#[test]
fn a_macro_uses_absolute_paths_and_a_link_from_outside_the_workspace() {
    let examine = r#"
        let (root, link) = (env::current_dir().unwrap(), env::var("HOME").unwrap() + "/link");
        _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(&root, &link).unwrap();
        let found = fs::canonicalize(root.join("a/flag")).ok();
        let found = found.as_ref().map(|it| it.strip_prefix(&root).unwrap());
        let size = fs::metadata(root.join("sized")).map_or(0, |it| it.len());
        format!("{found:?} {size} {}", fs::read_to_string(link + "/text").unwrap_or_default())"#;
    let steps: &[Step] = &[
        (|it| _ = it.write("b/flag", ""), "None 0 "),
        (|it| _ = it.write("a/flag", ""), r#"Some("a/flag") 0 "#),
        (|it| _ = it.remove("a").link("a", "b"), r#"Some("b/flag") 0 "#),
        (|it| _ = it.remove("b"), "None 0 "),
        (|it| _ = it.write("sized", "12"), "None 2 "),
        (|it| _ = it.write("text", "new"), "None 2 new"),
    ];
    check(&Repository::with_macro(examine), steps);
}

#[test]
fn rustc_follows_a_link_that_is_retargeted_to_an_older_file() {
    let repository = Repository::program(r#"fn main() { print!(include_str!("../data/text")) }"#);
    let steps: &[Step] = &[
        (|it| _ = it.write("data/text", "0").write("one/text", "1").write("two/text", "2"), "0"),
        (|it| _ = it.remove("data").link("data", "one"), "1"),
        (|it| _ = it.link("data", "two"), "2"),
    ];
    check(&repository, steps);
}

#[test]
fn a_module_with_two_files_stops_compiling() {
    let (worker, repository) = (Worker::new(), Repository::program("mod cart; fn main() {}"));
    assert!(worker.run(repository.write("src/cart.rs", "")).succeeded);
    let run = worker.run(repository.write("src/cart/mod.rs", ""));
    assert!(run.stderr.contains("E0761"), "{run:?}");
}

#[test]
fn a_script_copies_a_file_and_compiles_c_with_an_empty_header() {
    let expression = r#"
        fs::copy("data", out.join("copy")).unwrap();
        let text = Command::new("cc").args(["-E", "-P", "a.c"]).output().unwrap().stdout;
        fs::read_to_string(out.join("copy")).unwrap() + String::from_utf8(text).unwrap().trim()"#;
    let steps: &[Step] = &[
        (|it| _ = it.write("data", "1").write("a.c", "#include \"a.h\"\n").write("a.h", ""), "1"),
        (|it| _ = it.write("data", "2"), "2"),
        (|it| _ = it.write("a.h", "c"), "2c"),
    ];
    check(&Repository::scripted(expression), steps);
}

#[test]
fn another_packages_code_and_a_manifests_comment_are_read_as_data() {
    let expression = r#"
        let last_line = |path| fs::read_to_string(path).unwrap().lines().last().unwrap().to_owned();
        last_line("crates/other/src/lib.rs") + &last_line("crates/other/Cargo.toml")"#;
    let repository = Repository::with_macro(expression);
    repository.member("other", ("lib.rs", "// 1"), &[]);
    let steps: &[Step] = &[
        (|it| _ = it.write("crates/other/Cargo.toml", &manifest("other", "# a")), "// 1# a"),
        (|it| _ = it.write("crates/other/src/lib.rs", "// 2"), "// 2# a"),
        (|it| _ = it.write("crates/other/Cargo.toml", &manifest("other", "# b")), "// 2# b"),
    ];
    check(&repository, steps);
}

#[test]
fn a_field_of_the_manifest_reaches_a_script_through_its_variable() {
    fn root(license: &str) -> String {
        manifest(
            "app",
            &format!("license.workspace = true\n[workspace.package]\nlicense = '{license}'"),
        )
    }
    let steps: &[Step] = &[
        (|it| _ = it.write("Cargo.toml", &root("MIT")), "MIT"),
        (|it| _ = it.write("Cargo.toml", &root("ISC")), "ISC"),
        (|it| _ = it.write("real.toml", &root("ISC")).link("Cargo.toml", "real.toml"), "ISC"),
        (|it| _ = it.write("real.toml", &root("Zlib")), "Zlib"),
    ];
    check(&Repository::scripted(r#"env::var("CARGO_PKG_LICENSE").unwrap()"#), steps);
}

#[test]
fn a_script_sees_the_lock_file_that_cargo_writes_for_a_new_member() {
    let count =
        r#"fs::read_to_string("Cargo.lock").unwrap().matches("[[package]]").count().to_string()"#;
    let steps: &[Step] = &[
        (|_| (), "1"),
        (
            |it| {
                it.write("Cargo.toml", &manifest("app", "[workspace]\nmembers = ['crates/*']"));
                it.member("other", ("lib.rs", ""), &[]);
            },
            "2",
        ),
    ];
    check(&Repository::scripted(count), steps);
}

#[test]
fn two_commits_with_one_tree_each_embed_their_own_name() {
    for repository in [Repository::scripted(HEAD), Repository::with_macro(HEAD)] {
        let workers = Worker::of_both_modes();
        for _ in 0..2 {
            let commit = repository.commit();
            workers.iter().for_each(|worker| assert_eq!(worker.run(&repository).output(), commit));
        }
    }
}

#[test]
fn a_script_sees_which_files_git_finds_edited() {
    let edited = r#"
        let names = Command::new("git").args(["diff", "HEAD", "--name-only"]).output().unwrap().stdout;
        String::from_utf8(names).unwrap().replace('\n', "")"#;
    let steps: &[Step] = &[
        (|it| _ = it.write("a", "0").write("b", "0").commit(), ""),
        (|it| _ = it.write("a", "1"), "a"),
        (|it| _ = it.write("b", "1"), "ab"),
    ];
    check(&Repository::scripted(edited), steps);
}

#[cfg(target_os = "linux")]
#[test]
fn the_assembler_and_the_linker_read_files_of_their_own() {
    const MAIN: &str = r#"extern "C" { static N: u8; } fn main() { print!("{}", unsafe { N }) }"#;
    // The directive is in a dependency's macro, and the file is read where that is used.
    let repository = Repository::workspace();
    let include = r#"#[macro_export] macro_rules! data { ($path:literal) => {
        core::arch::global_asm!(concat!(".data\n.globl N\nN: .incbin \"", $path, "\"\n.text"));
    } }"#;
    let main = format!(r#"bytes::data!("byte"); mod more; {MAIN}"#);
    repository.member("bytes", ("lib.rs", include), &[]).member(
        "app",
        ("main.rs", &main),
        &["bytes"],
    );
    let steps: &[Step] = &[
        (|it| _ = it.write("byte", "a").write("crates/app/src/more.rs", "// 1"), "97"),
        (|it| _ = it.write("byte", "b"), "98"),
        // With its incremental state, rustc would not open the file again.
        (|it| _ = it.write("crates/app/src/more.rs", "// 2"), "98"),
        (|it| _ = it.write("byte", "c"), "99"),
    ];
    check(&repository, steps);

    let repository =
        Repository::program(&format!("#[no_mangle] static BYTES: [u8; 2] = [4, 5]; {MAIN}"));
    repository.write(".cargo/config.toml", "build.rustflags = ['-Clink-arg=n.ld']");
    let steps: &[Step] = &[
        (|it| _ = it.write("n.ld", "N = BYTES;"), "4"),
        (|it| _ = it.write("n.ld", "N = BYTES + 1;"), "5"),
        (
            |it| {
                let main = std::fs::read_to_string(it.path("src/main.rs")).unwrap();
                it.write("src/main.rs", &format!("#[link(name = \"n\")] extern \"C\" {{}} {main}"));
                it.write(
                    ".cargo/config.toml",
                    "env.LIBRARY_PATH = { value = 'lib', relative = true }",
                );
                it.write("lib/libn.so", "N = BYTES;");
            },
            "4",
        ),
        (|it| _ = it.write("lib/libn.so", "N = BYTES + 1;"), "5"),
    ];
    check(&repository, steps);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_assembly_includes_is_read_again_after_a_failed_link() {
    let main = r#"mod data { core::arch::global_asm!(".data\n.globl N\nN: .incbin \"byte\"\n.text"); }
        extern "C" { static N: u8; static BASE: u8; }
        mod base;
        fn main() { print!("{}", unsafe { BASE + N }) }"#;
    let (worker, repository) = (Worker::new(), Repository::program(main));
    let run = worker.run(repository.write("byte", "a").write("src/base.rs", ""));
    assert!(run.stderr.contains("linking with"), "{run:?}");
    repository.write("byte", "b").write("src/base.rs", "#[no_mangle] static BASE: u8 = 0;");
    assert_eq!(worker.run(&repository).output(), "98");
    assert_eq!(worker.run(repository.write("byte", "c")).output(), "99");
}

#[test]
fn a_script_that_cargo_runs_again_finds_an_empty_out_dir() {
    // The variable is not in the workspace's key, so only Cargo knows why `sys` runs again. That
    // makes it run the script of `app` too.
    let sys = r#"
        println!("cargo:rerun-if-env-changed=RUST_LOG");
        println!("cargo:word={}", env::var("RUST_LOG").unwrap());
        String::new()"#;
    let appends = r#"
        fs::read_to_string(out.join("value")).unwrap_or_default() + &env::var("DEP_Z_WORD").unwrap()"#;
    let repository = Repository::workspace();
    repository
        .member("sys", ("lib.rs", ""), &[])
        .write("crates/sys/Cargo.toml", &manifest("sys", "links = 'z'"))
        .write("crates/sys/build.rs", &script(sys))
        .member("app", ("main.rs", PRINTS_VALUE), &["sys"])
        .write("crates/app/build.rs", &script(appends));
    for mut worker in Worker::of_both_modes() {
        for word in ["a", "b"] {
            worker.set("RUST_LOG", word);
            assert_eq!(worker.run(&repository).summary(), (word, 2, ""));
        }
    }
}

#[test]
fn a_vendored_crate_is_rebuilt_when_it_is_edited_and_only_then() {
    let repository = Repository::program(r#"fn main() { print!("{}", dep::N) }"#);
    let sources = "source.crates-io.replace-with = 'vendor'\nsource.vendor.directory = 'vendor'";
    repository
        .write("Cargo.toml", &manifest("app", "[dependencies]\ndep = '0.1'"))
        .write(".cargo/config.toml", sources)
        .write("vendor/dep/Cargo.toml", &manifest("dep", ""))
        .write("vendor/dep/build.rs", &script("String::new()"))
        .write("vendor/dep/.cargo-checksum.json", r#"{"files":{}}"#);
    for worker in Worker::of_both_modes() {
        repository.write("vendor/dep/src/lib.rs", "pub const N: u8 = 1;").write("data", "1");
        assert_eq!(worker.run(&repository).summary(), ("1", 2, ""));
        repository.write("vendor/dep/src/lib.rs", "pub const N: u8 = 2;");
        let run = worker.run(&repository);
        assert_eq!(run.output(), "2");
        assert!(run.summary().2.starts_with("dep: vendor/dep/src/lib.rs changed"), "{run:?}");
        assert_eq!(worker.run(repository.write("data", "2")).summary(), ("2", 0, ""));
    }
}

#[test]
fn a_library_whose_files_have_no_hash_is_invalidated() {
    let repository = Repository::with_macro(r#"fs::read_to_string("data").unwrap()"#);
    let kinds = "[lib]\ncrate-type = ['cdylib', 'rlib']\n[dependencies]\nembed.path = '../embed'";
    repository
        .write("crates/facade/Cargo.toml", &manifest("facade", kinds))
        .write("crates/facade/src/lib.rs", "pub const VALUE: &str = embed::value!();")
        .write("crates/app/src/main.rs", r#"fn main() { print!("{}", facade::VALUE) }"#);
    let worker = Worker::new();
    assert_eq!(worker.run(repository.write("data", "1")).output(), "1");
    assert_eq!(worker.run(repository.write("data", "2")).output(), "2");
    let compiled = worker.run(repository.write("NOTES.md", "")).changes.compiled;
    assert_eq!(compiled == 0, worker.observes());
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
