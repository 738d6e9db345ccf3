//! A build sees a change to a file that it reaches by an unusual route, or that Cargo or the kernel
//! reads for it.

use std::fs;

use crate::{
    fixture::{Repository, Worker, manifest, script, set_mode, write},
    hidden_inputs::{Step, check},
};

#[test]
fn a_vendored_crate_stops_building_when_a_file_in_its_checksums_goes() {
    const OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let (worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    let sources = "source.crates-io.replace-with = 'vendor'\nsource.vendor.directory = 'vendor'";
    repository
        .write("Cargo.toml", &manifest("app", "[dependencies]\ndep = '0.1'"))
        .write(".cargo/config.toml", sources)
        .write("vendor/dep/Cargo.toml", &manifest("dep", ""))
        .write("vendor/dep/src/lib.rs", "")
        .write("vendor/dep/docs/listed.md", "")
        .write(
            "vendor/dep/.cargo-checksum.json",
            &format!(r#"{{"files":{{"docs/listed.md":"{OF_NOTHING}"}}}}"#),
        );
    assert_eq!(worker.run(&repository).summary(), ("", 2, ""));
    assert_eq!(worker.run(repository.write("vendor/dep/unlisted.md", "")).summary(), ("", 0, ""));
    let run = worker.run(repository.remove("vendor/dep/docs/listed.md"));
    assert!(run.stderr.contains("failed to calculate checksum"), "{run:?}");
}

#[test]
fn rustc_reads_its_arguments_from_a_file() {
    let repository = Repository::program(r#"fn main() { print!("{}", cfg!(good)) }"#);
    repository.write(".cargo/config.toml", "build.rustflags = ['@flags']");
    let steps: &[Step] = &[
        (|it| _ = it.write("flags", "--cfg=good"), "true"),
        (|it| _ = it.write("flags", "--cfg=bad"), "false"),
    ];
    check(&repository, steps);
}

#[cfg(target_os = "linux")]
#[test]
fn a_crate_passes_a_directive_to_the_assembly_macro_of_another() {
    let assemble = "#[macro_export] macro_rules! assemble { ($text:literal) => { core::arch::global_asm!($text); } }";
    let main = r#"tools::assemble!(".data\n.globl N\nN: .incbin \"byte\"\n.text");
        extern "C" { static N: u8; }
        fn main() { print!("{}", unsafe { N }) }"#;
    let repository = Repository::workspace();
    repository.member("tools", ("lib.rs", assemble), &[]).member(
        "app",
        ("main.rs", main),
        &["tools"],
    );
    check(
        &repository,
        &[(|it| _ = it.write("byte", "a"), "97"), (|it| _ = it.write("byte", "b"), "98")],
    );
}

#[test]
fn a_script_looks_for_source_files_in_the_target_folder() {
    let reads = r#"format!("{} {}", fs::read_dir("target/cases").unwrap().count(), Path::new("target/flag").exists())"#;
    let repository = Repository::scripted(reads);
    repository.write(".gitignore", "");
    let steps: &[Step] = &[
        (|it| _ = it.write("target/cases/1", ""), "1 false"),
        (|it| _ = it.write("target/cases/2", ""), "2 false"),
        (|it| _ = it.write("target/flag", ""), "2 true"),
    ];
    check(&repository, steps);
}

#[test]
fn a_script_runs_a_program_whose_interpreter_is_in_the_source() {
    let runs = r#"String::from_utf8(Command::new("./generate").output().unwrap().stdout).unwrap()"#;
    let repository = Repository::scripted(runs);
    repository.write("generate", "#!tools/run\n");
    set_mode(&repository.path("generate"), 0o755);
    let steps: &[Step] = &[
        (|it| _ = it.write("tools/keep", "").link("tools/run", "/bin/echo"), "./generate\n"),
        (|it| _ = it.link("tools/run", "/usr/bin/true"), ""),
    ];
    check(&repository, steps);
}

#[cfg(target_os = "linux")]
#[test]
fn a_script_reads_through_proc_before_and_after_it_changes_its_folder() {
    let reads = r#"
        let first = fs::read_to_string("/proc/self/cwd/a").unwrap();
        env::set_current_dir("inner").unwrap();
        first + &fs::read_to_string("/proc/self/cwd/b").unwrap()"#;
    let steps: &[Step] = &[
        (|it| _ = it.write("a", "1").write("inner/b", "2"), "12"),
        (|it| _ = it.write("inner/b", "3"), "13"),
    ];
    check(&Repository::scripted(reads), steps);
}

#[test]
fn a_script_at_the_fixed_path_reads_the_source_by_its_real_one() {
    let reads = r#"
        let root = fs::read_to_string(env::var("HOME").unwrap() + "/root").unwrap();
        fs::read_to_string(root + "/data").unwrap()"#;
    let (worker, repository) = (Worker::new().with_fixed_path(), Repository::scripted(reads));
    let root = worker.prepare(repository.write("data", "1")).unwrap().root().to_owned();
    write(&worker.folder.join("home/root"), root.to_str().unwrap());
    assert_eq!(worker.run(&repository).output(), "1");
    assert_eq!(worker.run(repository.write("data", "2")).output(), "2");
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_macro_reads_what_it_kept_in_out_dir_for_another_unit() {
    let caches = r#"
        let cache = env::var("OUT_DIR").unwrap() + "/cache";
        fs::read_to_string(&cache).unwrap_or_else(|_| {
            let data = fs::read_to_string("data").unwrap();
            fs::write(cache, &data).unwrap();
            data
        })"#;
    let (mut worker, repository) = (Worker::observing(), Repository::with_macro(caches));
    repository.write("crates/app/build.rs", &script("String::new()"));
    repository.write("crates/app/src/bin/first.rs", "fn main() { facade::value!(); }");
    worker.args = "build --bin first";
    worker.run(repository.write("data", "1")).output();
    worker.args = "build --bin app";
    assert_eq!(worker.run(&repository).output(), "1");
    assert_eq!(worker.run(repository.write("data", "2")).output(), "2");
}

#[test]
fn a_script_sees_a_lock_file_that_a_test_wrote_and_the_user_then_took() {
    let reads = r##"fs::read_to_string("Cargo.lock").unwrap().contains("# note").to_string()"##;
    let (worker, repository) = (Worker::new(), Repository::scripted(reads));
    let lock = fs::read_to_string(worker.run(&repository).root.join("Cargo.lock")).unwrap();
    let noted = lock.replacen("version", "# note\nversion", 1);
    repository.write("Cargo.lock", &lock).write("build.rs", &script(&format!("{reads} + \"\"")));
    let first = worker.run_then(&repository, |root| write(&root.join("Cargo.lock"), &noted));
    assert_eq!(first.output(), "false");
    assert_eq!(worker.run(repository.write("Cargo.lock", &noted)).output(), "true");
}
