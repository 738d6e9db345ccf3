//! Builds and tests behave under the hooks as they do under plain Cargo.

use std::{os::unix::net::UnixListener, process::Command};

use toki_model::Observation;

use crate::fixture::{Repository, Worker, set_mode, write};

const SEES_WRAPPER: &str = r#"format!("{:?}", env::var("RUSTC_WRAPPER").ok())"#;

#[test]
fn neither_a_script_nor_a_macro_nor_a_test_sees_the_hooks() {
    let mut worker = Worker::new();
    assert_eq!(worker.run(&Repository::with_macro(SEES_WRAPPER)).output(), "None");
    let repository = Repository::scripted(SEES_WRAPPER);
    assert_eq!(worker.run(&repository).output(), "None");

    let test = r#"#[test] fn t() {
        assert!(std::env::vars().all(|(_, value)| !value.contains("toki-rustc")));
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        std::fs::write("status", status).unwrap();
    }"#;
    worker.args = "test --test it";
    let run = worker.run(repository.write("tests/it.rs", test));
    assert!(run.succeeded, "{}", run.stderr);
    let confinement = |path: &std::path::Path| {
        let status = std::fs::read_to_string(path).unwrap_or_default();
        let lines =
            status.lines().filter(|it| it.starts_with("Seccomp") || it.starts_with("NoNew"));
        lines.collect::<String>()
    };
    assert_eq!(confinement(&run.root.join("status")), confinement("/proc/self/status".as_ref()));
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_compilation_gets_the_preloaded_library_unless_the_user_has_a_wrapper_or_sets_the_variable() {
    let sees_library = r#"env::var("LD_PRELOAD").unwrap_or_default()"#;
    let repository = Repository::with_macro(sees_library);
    assert!(Worker::observing().run(&repository).output().ends_with("/preload.so"));
    assert_eq!(Worker::observing().run(&Repository::scripted(sees_library)).output(), "");
    for config in ["env.LD_PRELOAD = ''", "build.rustc-wrapper = 'env'"] {
        let run = Worker::observing().run(repository.write(".cargo/config.toml", config));
        assert_eq!((run.output(), &run.observation), ("", &Some(Observation::observed())));
    }
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_build_inside_a_script_hides_nothing_from_the_scripts_tracer() {
    let builds = r#"
        let target = env::var("OUT_DIR").unwrap() + "/inner";
        let mut cargo = Command::new(env::var("CARGO").unwrap());
        cargo.args(["run", "--offline", "--target-dir", &target]).current_dir("inner");
        let output = cargo.env("RUSTC_WORKSPACE_WRAPPER", "env").output().unwrap();
        String::from_utf8(output.stdout).unwrap()"#;
    let repository = Repository::scripted(builds);
    repository.write("inner/Cargo.toml", "package.name = 'inner'\n[workspace]");
    let main = r#"fn main() { print!("{:?}", option_env!("LD_PRELOAD")) }"#;
    assert_eq!(
        Worker::observing().run(repository.write("inner/src/main.rs", main)).output(),
        "None"
    );
}

#[test]
fn the_users_wrapper_still_wraps_rustc_and_what_it_reads_counts() {
    let repository = Repository::scripted(SEES_WRAPPER);
    let main = r#"fn main() {
        print!("{} {}", env!("WORD"), include_str!(concat!(env!("OUT_DIR"), "/value")))
    }"#;
    let wrapper = "#!/bin/sh\nWORD=$(cat \"${0%/*}/word\") exec \"$@\"\n";
    repository.write("src/main.rs", main).write("tools/wrap", wrapper);
    set_mode(&repository.path("tools/wrap"), 0o755);
    for by_variable in [false, true] {
        let mut worker = Worker::new();
        match by_variable {
            true => worker.set("RUSTC_WRAPPER", "tools/wrap"),
            false => {
                _ = repository.write(".cargo/config.toml", "build.rustc-wrapper = 'tools/wrap'")
            }
        }
        for word in ["one", "two"] {
            let run = worker.run(repository.write("tools/word", word));
            assert_eq!(run.output(), format!("{word} {:?}", Some(run.root.join("tools/wrap"))));
        }
    }
}

#[test]
fn a_script_that_fails_or_dies_is_reported_as_cargo_reports_it() {
    let worker = Worker::new();
    let run = worker.run(&Repository::scripted(r#"println!("why"); std::process::exit(7)"#));
    assert!(run.stderr.contains("(exit status: 7)") && run.stderr.contains("  why\n"), "{run:?}");
    let run = worker.run(&Repository::scripted("std::process::abort()"));
    assert!(run.stderr.contains("SIGABRT"), "{run:?}");
}

#[test]
fn a_process_that_outlives_its_script_can_still_open_files() {
    let starts = r#"
        use std::process::Stdio;
        let line = "cat ~/go; cp data ~/back";
        Command::new("sh").args(["-c", line]).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        String::new()"#;
    let (worker, repository) = (Worker::new(), Repository::scripted(starts));
    let [go, back] = ["home/go", "home/back"].map(|name| worker.folder.join(name));
    assert!(Command::new("mkfifo").args([&go, &back]).status().unwrap().success());
    assert!(worker.run(repository.write("data", "read late")).succeeded);
    write(&go, "");
    assert_eq!(std::fs::read_to_string(back).unwrap(), "read late");
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_script_that_talks_to_a_local_server_is_not_taken_for_observed() {
    let connects = r#"
        std::os::unix::net::UnixStream::connect(env::var("HOME").unwrap() + "/server").unwrap();
        String::new()"#;
    let (worker, repository) = (Worker::observing(), Repository::scripted("String::new()"));
    assert_eq!(worker.run(&repository).observation, Some(Observation::observed()));

    let _server = UnixListener::bind(worker.folder.join("home/server")).unwrap();
    let conservative = Some(Observation::conservative("app: it connected to a local server"));
    repository.write("build.rs", &crate::fixture::script(connects));
    assert_eq!(worker.run(&repository).observation, conservative);
    let run = worker.run(&repository);
    assert_eq!((run.summary(), &run.observation), (("", 0, ""), &conservative));
    assert_eq!(worker.run(repository.write("NOTES.md", "")).changes.compiled, 1);
}
