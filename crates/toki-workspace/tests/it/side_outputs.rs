//! What a build writes beside Cargo's files stays for exactly as long as a fresh build would write it.

use crate::fixture::{Repository, Worker, manifest, script, write};

#[test]
fn what_a_script_writes_beside_its_outputs_stays_for_as_long_as_it_would_be_written() {
    let expression = r#"
        println!("cargo:rerun-if-env-changed=RUST_LOG");
        let name = fs::read_to_string("name").unwrap() + &env::var("RUST_LOG").unwrap();
        let folder = out.ancestors().nth(3).unwrap().join("made");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(name), "made").unwrap();
        String::new()"#;
    let main = r#"fn main() {
        for file in std::fs::read_dir("target/debug/made").unwrap().map(Result::unwrap) {
            print!("{:?} {}", file.file_name(), std::fs::read_to_string(file.path()).unwrap());
        }
    }"#;
    for mut worker in Worker::of_both_modes() {
        let repository = Repository::scripted(expression);
        repository.write("src/main.rs", main).write("name", "a");
        worker.set("RUST_LOG", "1");
        worker.run_then(&repository, |root| write(&root.join("target/debug/made/stray"), ""));
        assert_eq!(worker.run(&repository).summary(), (r#""a1" made"#, 0, ""));
        assert_eq!(worker.run(repository.write("name", "b")).output(), r#""b1" made"#);
        worker.set("RUST_LOG", "2");
        let run =
            worker.run_then(&repository, |root| write(&root.join("target/debug/made/b2"), ""));
        assert_eq!(run.summary(), (r#""b2" made"#, 1, ""));
        assert_eq!(worker.run(&repository).output(), r#""b2" made"#);

        repository.remove("build.rs").write("Cargo.toml", &manifest("app", "build = false"));
        assert!(!worker.prepare(&repository).unwrap().root().join("target/debug/made").exists());
    }
}

/// Returns the names in `target` that start with `made`, after a run.
fn made(worker: &Worker, repository: &Repository) -> Vec<String> {
    let run = worker.run(repository);
    assert!(run.succeeded, "{}", run.stderr);
    let names = run.root.join("target").read_dir().unwrap().map(|it| it.unwrap().file_name());
    names
        .filter_map(|name| name.into_string().ok())
        .filter(|name| name.starts_with("made"))
        .collect()
}

#[test]
fn it_goes_with_a_script_that_is_edited_replaced_by_another_version_or_removed() {
    let writes = |word: &str| {
        let name = format!(r#"concat!("target/made-{word}-", env!("CARGO_PKG_VERSION"))"#);
        script(&format!(r#"fs::write({name}, "").unwrap(); String::new()"#))
    };
    let (mut worker, repository) = (Worker::new(), Repository::program("fn main() {}"));
    repository.write("build.rs", &writes("a"));
    // A second run of the script, in another profile, writes the same file.
    for args in ["check --release", "build"] {
        worker.args = args;
        assert_eq!(made(&worker, &repository), ["made-a-0.1.0"]);
    }
    assert_eq!(made(&worker, repository.write("build.rs", &writes("b"))), ["made-b-0.1.0"]);
    repository.write("Cargo.toml", &manifest("app", "").replace("0.1.0", "0.2.0"));
    assert_eq!(made(&worker, &repository), ["made-b-0.2.0"]);
    assert!(made(&worker, repository.remove("build.rs")).is_empty());
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_macro_never_finds_what_it_wrote_in_an_earlier_compilation() {
    for folder in [r#""target".to_owned()"#, r#"env::var("OUT_DIR").unwrap()"#] {
        let appends = format!(
            r#"let path = {folder} + "/made";
            let text = fs::read_to_string(&path).unwrap_or_default() + "x";
            fs::write(path, &text).unwrap();
            text"#
        );
        let (worker, repository) = (Worker::observing(), Repository::with_macro(&appends));
        repository.write("crates/app/build.rs", &script("String::new()"));
        assert_eq!(worker.run(&repository).output(), "x");
        assert_eq!(worker.run(&repository).summary(), ("x", 0, ""));
        for path in ["crates/app/src/main.rs", "crates/facade/src/lib.rs"] {
            let code = std::fs::read_to_string(repository.path(path)).unwrap();
            assert_eq!(worker.run(repository.write(path, &(code + "// Edited."))).output(), "x");
        }
    }
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_folder_that_two_scripts_make_is_made_again_when_the_first_is_invalidated() {
    let (mut worker, repository) = (Worker::observing(), Repository::workspace());
    let makes =
        r#"fs::create_dir_all("../../target/made").unwrap(); fs::read_to_string("data").unwrap()"#;
    for name in ["a", "b"] {
        repository.member(name, ("lib.rs", ""), &[]).write(&format!("crates/{name}/data"), "1");
        repository.write(&format!("crates/{name}/build.rs"), &script(makes));
    }
    for args in ["build -p a", "build -p b"] {
        worker.args = args;
        worker.run(&repository);
    }
    assert_eq!(made(&worker, repository.write("crates/a/data", "2")), ["made"]);
}
