//! `--changed` leaves out a suite only if nothing that it was seen to depend on has changed.

#![cfg(target_os = "linux")]

use std::{
    collections::BTreeSet,
    env, fs,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::{PermissionsExt, symlink},
            net::{SocketAddr, UnixListener},
        },
    },
};

use serde_json::{Value, json};

use crate::fixture::{Home, Lab, Repo};

/// Something that one suite depends on. The suite fails if the value is `bad`.
struct Input {
    suite: &'static str,
    /// The body of the suite's test.
    test: &'static str,
    set: fn(&Repo, &str),
}

const INPUTS: [Input; 11] = [
    Input {
        suite: "library",
        test: r#"assert_ne!(shop::value(), "bad")"#,
        set: |repo, value| {
            let docs = r#"assert_ne!(std::fs::read_to_string("fixtures/doc").unwrap(), "bad")"#;
            let function = format!("pub fn value() -> &'static str {{ {value:?} }}");
            repo.write("src/lib.rs", format!("/// ```\n/// {docs}\n/// ```\n{function}"));
        },
    },
    Input { suite: "doc/shop", test: "", set: |repo, value| repo.write("fixtures/doc", value) },
    Input {
        suite: "included",
        test: r#"assert_ne!(include_str!("../fixtures/included"), "bad")"#,
        set: |repo, value| repo.write("fixtures/included", value),
    },
    Input {
        suite: "fixture",
        test: r#"assert_ne!(std::fs::read("tests/../fixtures/file").unwrap(), b"bad")"#,
        set: |repo, value| repo.write("fixtures/file", value),
    },
    Input {
        suite: "folder",
        test: r#"assert!(std::fs::read_dir("cases").unwrap().all(|it| it.unwrap().file_name() != "bad"))"#,
        set: |repo, value| {
            _ = fs::remove_dir_all(repo.0.join("cases"));
            repo.write(&format!("cases/{value}"), "");
        },
    },
    Input {
        suite: "absent",
        test: r#"assert!(!std::path::Path::new("local/bad/settings").exists())"#,
        set: |repo, value| {
            _ = fs::remove_dir_all(repo.0.join("local"));
            repo.write(&format!("local/{value}/settings"), "");
        },
    },
    Input {
        suite: "temporary",
        test: r#"std::fs::write("out/file", "").unwrap(); std::fs::remove_file("out/file").unwrap()"#,
        set: |repo, value| {
            _ = fs::remove_dir_all(repo.0.join("out"));
            if value != "bad" {
                repo.write(&format!("out/{value}"), "");
            }
        },
    },
    Input {
        suite: "link",
        test: r#"let own = std::env::temp_dir().join(format!("link-{}", std::process::id()));
            std::os::unix::fs::symlink(std::path::absolute("current").unwrap(), &own).unwrap();
            let read = std::fs::read(own.join("file"));
            std::fs::remove_file(own).unwrap();
            assert_ne!(read.unwrap(), b"bad")"#,
        set: |repo, value| {
            repo.write(&format!("versions/{value}/file"), value);
            _ = fs::remove_file(repo.0.join("current"));
            symlink(format!("versions/{value}"), repo.0.join("current")).unwrap();
        },
    },
    Input {
        suite: "script",
        test: r#"assert!(std::process::Command::new("./check.sh").status().unwrap().success())"#,
        set: |repo, value| {
            repo.write("check.sh", "#!/bin/sh\n! grep -q bad fixtures/checked");
            fs::set_permissions(repo.0.join("check.sh"), PermissionsExt::from_mode(0o755)).unwrap();
            repo.write("fixtures/checked", value);
        },
    },
    Input {
        suite: "program",
        test: r#"assert_ne!(std::process::Command::new(env!("CARGO_BIN_EXE_shop")).output().unwrap().stdout, b"bad")"#,
        set: |repo, value| repo.write("src/main.rs", format!("fn main() {{ print!({value:?}) }}")),
    },
    Input {
        suite: "variable",
        test: r#"assert_ne!(std::env::var("MODE").unwrap(), "bad")"#,
        set: |repo, value| repo.write(".cargo/config.toml", format!("env.MODE = {value:?}")),
    },
];

fn add_suite(repo: &Repo, name: &str, test: &str) {
    repo.write(&format!("tests/{name}.rs"), format!("#[test] fn t() {{ {test} }}"));
}

fn suites_in(list: &Value) -> BTreeSet<&str> {
    let suites = list.as_array().into_iter().flatten().map(|it| it["suite"].as_str().unwrap());
    suites.map(|suite| suite.trim_start_matches("shop::")).collect()
}

/// Runs with `--changed`, and returns the suites of which a test ran.
fn run_changed(toki: &Home, options: &str) -> Vec<String> {
    toki.run(&format!("--changed {options} cargo test")).succeeded();
    toki.last_tests().iter().map(|test| test.split([':', ' ']).nth(2).unwrap().to_owned()).collect()
}

/// `TOKI_MUTATIONS` and `TOKI_MUTATION_SEED` make it longer, or another.
#[test]
#[ignore = "needs Linux with seccomp"]
fn whatever_is_mutated_exactly_the_suites_that_a_whole_run_fails_do_fail() {
    let setting = |name, default| env::var(name).map_or(default, |it| it.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("TOKI_MUTATION_SEED", 1));
    let lab = Lab::new();
    let repo = lab.library("");
    repo.enable_doctests();
    for Input { suite, test, set } in INPUTS {
        set(&repo, "good");
        if !test.is_empty() {
            add_suite(&repo, suite, test);
        }
    }
    let toki = lab.home("user").within(&repo);
    assert_eq!(run_changed(&toki, "").len(), INPUTS.len());

    let (mut bad, mut left_out) = (BTreeSet::new(), 0);
    let steps = setting("TOKI_MUTATIONS", 20) as usize;
    for step in 0..steps {
        // Each input is first broken once, straight after a pass.
        let input = INPUTS.get(step).unwrap_or_else(|| &INPUTS[random.usize(..INPUTS.len())]);
        let values = ["bad", "bad", "good", "fine", "other"];
        let value = if step < INPUTS.len() { "bad" } else { values[random.usize(..values.len())] };
        (input.set)(&repo, value);
        _ = if value == "bad" { bad.insert(input.suite) } else { bad.remove(input.suite) };

        let option = if random.bool() { "--parallel" } else { "" };
        let ran = toki.run(&format!("--json --changed {option} cargo test --no-fail-fast"));
        let summary = ran.exited(if bad.is_empty() { 0 } else { 101 }).json();
        assert_eq!(suites_in(&summary["failedTests"]), bad, "step {step}: {summary}");
        left_out += suites_in(&summary["notRun"]).len();
    }
    assert!(left_out > steps, "only {left_out} suites were left out");
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn only_what_used_a_changed_file_runs_in_any_worktree_and_on_any_worker() {
    let lab = Lab::new();
    let repo = lab.library("/// ```\n/// ```\npub fn f() {}");
    repo.enable_doctests();
    for name in ["a", "b"] {
        repo.write(&format!("{name}.txt"), "1");
        add_suite(&repo, name, &format!("std::fs::read(\"{name}.txt\").unwrap();"));
    }
    repo.commit();
    let fleet = lab.fleet("");
    let _workers = ["one", "two"].map(|name| fleet.worker(name, ""));
    let toki = fleet.login("client", "ada").within(&repo);

    assert_eq!(run_changed(&toki, "--worker one"), ["a", "b", "doc/shop"]);
    let receipt = toki.json("show last")["receipt"].take();
    repo.write("NOTES.md", "");
    let summary = toki.run("--json --changed --worker one cargo test").succeeded().json();
    assert_eq!((&summary["verdict"], &summary["partial"]), (&json!("no-tests"), &json!(true)));
    let entry =
        json!({ "suite": "shop::a", "reason": "unchanged", "receipt": receipt, "tests": 1 });
    assert!(summary["notRun"].as_array().unwrap().contains(&entry), "{summary}");

    repo.write("b.txt", "2");
    let ran = toki.run("--changed --worker one cargo test").succeeded();
    assert!(ran.stderr.contains("note: shop::b runs because \"b.txt\" changed"), "{ran}");
    assert_eq!(ran.stderr.matches("Running").count(), 1, "{ran}");
    assert_eq!(toki.json("receipt last")["suites"]["shop::b"]["whyRan"], "\"b.txt\" changed");
    // What `--changed` left out has passed, as far as `--failed` is concerned.
    toki.run("--failed --worker one cargo test").succeeded();
    assert_eq!(toki.last_tests(), [""; 0]);

    repo.git("worktree add -q ../other");
    let other = toki.within(lab.path("other"));
    let has_fixed_path = summary["fixedPath"]["enabled"] == true;
    assert_eq!(run_changed(&other, "--worker two").is_empty(), has_fixed_path);

    assert_eq!(run_changed(&toki, "--worker one --runtime-env MODE=1").len(), 3);
    repo.write("required.json", r#"{"tests":[{"suite":"shop::a","name":"t"}]}"#);
    assert_eq!(run_changed(&toki, "--worker one --require-tests required.json"), ["a"]);
    for _ in 0..2 {
        toki.run("--changed cargo test no_such").exited(4);
    }
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_suite_that_reaches_anothers_socket_or_leaves_something_behind_always_runs() {
    let lab = Lab::new();
    let repo = lab.library("");
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
    let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
    let (server, peer) = (tcp.local_addr().unwrap(), udp.local_addr().unwrap());
    let send = r#"std::net::UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"x""#;
    let (outside, lock) = (lab.path("outside"), lab.path("lock"));
    let taken = outside.to_str().unwrap();
    let _taken = UnixListener::bind_addr(&SocketAddr::from_abstract_name(taken).unwrap()).unwrap();
    let bind_or_connect = |name: &str| {
        format!(
            "use std::os::{{linux::net::SocketAddrExt, unix::net::*}};
            let address = SocketAddr::from_abstract_name({name:?}).unwrap();
            let _own = UnixListener::bind_addr(&address);
            for _ in 0..2 {{ UnixStream::connect_addr(&address).unwrap(); }}"
        )
    };
    for (name, test) in [
        ("abstract", bind_or_connect(taken)),
        ("own_abstract", bind_or_connect(lock.to_str().unwrap())),
        (
            "leaks",
            r#"std::process::Command::new("sleep").arg("1000").spawn().unwrap();"#.to_owned(),
        ),
        (
            "locks",
            format!(
                "std::fs::File::create_new({lock:?}).unwrap(); std::fs::remove_file({lock:?}).unwrap()"
            ),
        ),
        ("tcp", format!("std::net::TcpStream::connect(\"{server}\").unwrap();")),
        ("udp", format!("{send}, \"{peer}\").unwrap();")),
        ("writes", format!("std::fs::write({outside:?}, std::process::id().to_string()).unwrap()")),
        (
            "own_udp",
            format!(
                r#"let own = std::net::UdpSocket::bind("0.0.0.0:0").unwrap();
            {send}, ("127.0.0.1", own.local_addr().unwrap().port())).unwrap();"#
            ),
        ),
        (
            "own_tcp",
            r#"let own = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            std::net::TcpStream::connect(own.local_addr().unwrap()).unwrap();"#
                .to_owned(),
        ),
        (
            "own_unix",
            r#"let path = std::env::temp_dir().join(format!("socket-{}", std::process::id()));
            let _own = std::os::unix::net::UnixListener::bind(&path).unwrap();
            std::os::unix::net::UnixStream::connect(&path).unwrap();
            std::fs::remove_file(path).unwrap()"#
                .to_owned(),
        ),
    ] {
        add_suite(&repo, name, &test);
    }
    let toki = lab.home("user").within(&repo);
    let ran = toki.run("--changed cargo test").succeeded();
    let note = format!("--changed cannot leave out shop::tcp, since it reached {server}");
    assert!(ran.stderr.contains(&note), "{ran}");
    assert_eq!(run_changed(&toki, ""), ["abstract", "leaks", "tcp", "udp", "writes"]);
    fs::write(lock, "").unwrap();
    assert_eq!(toki.json("--changed cargo test")["failedTests"][0]["suite"], "shop::locks");
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_suite_that_sends_to_an_unused_udp_port_runs_once_that_is_used() {
    let lab = Lab::new();
    let repo = lab.library("");
    // The system hands out no port below 32768 by itself.
    let address = (20_000..30_000).find_map(|port| UdpSocket::bind(("127.0.0.1", port)).ok());
    let address = address.unwrap().local_addr().unwrap();
    let connect = r#"std::net::UdpSocket::bind("127.0.0.1:0").unwrap().connect"#;
    add_suite(&repo, "udp", &format!("{connect}(\"{address}\").unwrap();"));
    add_suite(&repo, "tcp", &format!("std::net::TcpStream::connect(\"{address}\").unwrap_err();"));
    let toki = lab.home("user").within(&repo);
    run_changed(&toki, "");
    assert_eq!(run_changed(&toki, ""), ["tcp"]);
    let _server = UdpSocket::bind(address).unwrap();
    assert_eq!(run_changed(&toki, ""), ["tcp", "udp"]);
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_suite_that_has_failed_since_or_is_flaky_runs() {
    let lab = Lab::new();
    // The system's state is not among a suite's inputs, so this fails with none of them changed.
    let repo = lab.library("");
    let switch = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = switch.local_addr().unwrap();
    add_suite(&repo, "port", &format!("std::net::TcpListener::bind(\"{address}\").unwrap_err();"));
    let toki = lab.home("user").within(&repo);
    assert_eq!(run_changed(&toki, ""), ["port"]);
    assert_eq!(run_changed(&toki, ""), [""; 0]);

    drop(switch);
    toki.run("cargo test").exited(101);
    toki.run("--changed cargo test").exited(101);
    let _switch = TcpListener::bind(address).unwrap();
    for _ in 0..2 {
        assert_eq!(run_changed(&toki, ""), ["port"]);
    }
}

#[test]
fn where_nothing_is_observed_everything_runs_and_the_reason_is_given() {
    let lab = Lab::new();
    let repo = lab.library("");
    add_suite(&repo, "a", "");
    let toki = lab.home("user").within(&repo).with("TOKI_OBSERVE", "off");
    for _ in 0..2 {
        assert_eq!(run_changed(&toki, ""), ["a"]);
    }
    let warning = toki.json("show last")["warnings"][0].take();
    assert!(warning.as_str().unwrap().ends_with("observation is turned off"), "{warning}");
}
