//! Sources that reach beyond one repository: path dependencies, links, submodules and remote
//! repositories.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    thread,
};

use crate::fixture::{Lab, Repo};

/// Returns a repository with the library `dep`.
fn dependency(lab: &Lab) -> Repo {
    lab.repo(
        "dep",
        &[("Cargo.toml", &Repo::manifest("dep", "")), ("src/lib.rs", "pub const N: u8 = 1;")],
    )
}

/// Returns a repository whose test needs `dep`, with `requirement` as its manifest entry.
fn dependent(lab: &Lab, requirement: &str) -> Repo {
    let manifest = Repo::manifest("shop", &format!("[dependencies]\ndep = {{ {requirement} }}"));
    lab.repo(
        "shop",
        &[
            ("Cargo.toml", &manifest),
            ("src/lib.rs", "#[test] fn reads() { assert_eq!(dep::N, 1); }"),
        ],
    )
}

#[test]
fn a_dependency_outside_the_repository_is_part_of_the_source() {
    let lab = Lab::new();
    let (dep, repo) = (dependency(&lab), dependent(&lab, "path = \"../dep\""));
    let toki = lab.home("user").within(&repo);
    let ran = toki.run("cargo test").succeeded();
    assert!(ran.stderr.contains(&format!("dep v0.1.0 ({})", dep.0.display())), "{ran}");

    let before = toki.run("source").stdout;
    dep.write("src/lib.rs", "pub const N: u8 = 2;");
    let summary = toki.json("cargo test");
    assert_eq!(summary["verdict"], "failed");
    assert_ne!(summary["source"], before.trim());
    assert_eq!(summary["source"], toki.run("source").stdout.trim());
}

#[test]
fn code_behind_a_link_that_leaves_the_source_is_refused_and_other_such_links_get_a_warning() {
    let lab = Lab::new();
    let (dep, repo) = (dependency(&lab), lab.library(""));
    let toki = lab.home("user").within(&repo);
    std::os::unix::fs::symlink(&dep, repo.0.join("data")).unwrap();
    assert!(
        toki.run("cargo -vV")
            .succeeded()
            .stderr
            .contains("\"data\" links to the worker's own files")
    );
    std::os::unix::fs::symlink(dep.0.join("src/lib.rs"), repo.0.join("src/shared.rs")).unwrap();
    toki.assert_fails_with("cargo test", "source_unavailable");
}

#[test]
fn cargo_configuration_that_is_not_sent_gets_a_warning() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write(".cargo/config.toml", "");
    let toki = lab.home("user").within(&repo);
    let is_warned_of = || {
        toki.run("cargo -vV").stderr.contains("shop/.cargo/config.toml here, and it is not sent")
    };
    assert!(!is_warned_of());
    repo.write(".gitignore", ".cargo\n");
    assert!(is_warned_of());
}

#[test]
fn a_dirty_submodule_and_the_tags_arrive() {
    let lab = Lab::new();
    let (_dep, repo) = (dependency(&lab), dependent(&lab, "path = \"dep\""));
    repo.git("-c protocol.file.allow=always submodule add -q ../dep");
    repo.write("toki.toml", "history = true");
    repo.write("build.rs", r#"fn main() {
        let described = std::process::Command::new("git").args(["describe", "--tags"]).output().unwrap();
        println!("cargo::warning={}", String::from_utf8(described.stdout).unwrap());
    }"#);
    repo.git("tag v1");
    repo.commit();
    repo.write("dep/src/lib.rs", "pub const N: u8 = 2;");
    let ran = lab.home("user").within(&repo).run("cargo test").exited(101);
    assert!(
        ran.stdout.contains("left: 2") && ran.stderr.contains(&repo.git("describe --tags")),
        "{ran}"
    );
}

#[test]
fn a_worker_reads_a_commit_from_its_operators_repository() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    let commit = repo.git("rev-parse HEAD");
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big1", "--repo mirror=shop");

    let summary = fleet.admin.json(&format!("--repo mirror --commit {commit} cargo test"));
    assert_eq!(summary["verdict"], "passed");
    assert_eq!(summary["source"], fleet.admin.within(&repo).run("source").stdout.trim());
    fleet.admin.assert_fails_with(
        &format!("--repo other --commit {commit} cargo test"),
        "unknown_repository",
    );
    fleet.admin.assert_fails_with(
        &format!("--repo mirror --commit {} cargo test", "1".repeat(40)),
        "unknown_commit",
    );
}

#[test]
fn a_source_that_the_coordinator_lost_is_sent_again() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let repo = lab.library("");
    repo.write("too-large-for-the-ledger", crate::fixture::incompressible_bytes(100_000));
    let toki = fleet.admin.within(repo);
    toki.assert_fails_with("cargo -vV", "no_matching_worker");
    for folder in fs::read_dir(fleet.admin.path.join("coordinator/blobs/v1")).unwrap() {
        fs::remove_dir_all(folder.unwrap().path()).unwrap();
    }
    let _worker = fleet.worker("big1", "");
    toki.assert_fails_with("cargo -vV", "source_corrupt");
    toki.run("cargo -vV").succeeded();
}

/// Serves a folder over HTTP to clients that send `secret`, until the tests end. Returns its URL.
fn serve_privately(folder: PathBuf, secret: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path =
                head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
            let (status, body) = match fs::read(folder.join(path.trim_start_matches('/'))) {
                _ if !head.iter().any(|line| line.contains(secret)) => {
                    ("401 No\r\nWWW-Authenticate: Basic", Vec::new())
                }
                Ok(body) => ("200 OK", body),
                Err(_) => ("404 No", Vec::new()),
            };
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}

#[test]
fn a_private_dependency_needs_the_workers_credentials_which_reach_no_log() {
    const SECRET: &str = "correct-horse";
    let lab = Lab::new();
    let dep = dependency(&lab);
    dep.git("update-server-info");
    let repo =
        dependent(&lab, &format!("git = \"{}\"", serve_privately(dep.0.join(".git"), SECRET)));
    let fleet = lab.fleet("");
    let toki = fleet.admin.within(&repo);
    let git = |name| {
        let cargo_home = lab.path(name).display().to_string();
        format!(
            "--env CARGO_HOME={cargo_home} --env CARGO_NET_GIT_FETCH_WITH_CLI=true --env CARGO_NET_RETRY=0"
        )
    };
    let credentials = format!(
        "--env GIT_CONFIG_COUNT=1 --env GIT_CONFIG_KEY_0=http.extraHeader --env GIT_CONFIG_VALUE_0=Authorization:{SECRET}"
    );
    let _without = fleet.worker("without", &git("cargo-without"));
    let with = fleet.worker("with", &format!("{} {credentials}", git("cargo-with")));

    assert!(
        toki.run("--worker without cargo test").exited(101).stderr.contains("prompts disabled")
    );
    let ran = toki.run("--worker with cargo test").succeeded();
    with.signal(rustix::process::Signal::TERM);
    let printed = [
        ran.stdout,
        ran.stderr,
        toki.run("receipt last").stdout,
        toki.run("--json workers").stdout,
        with.finish().stderr,
    ];
    assert!(!printed.concat().contains(SECRET));
}
