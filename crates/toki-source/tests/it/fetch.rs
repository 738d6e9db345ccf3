//! Tests fetching commits from the operator's repositories.

use std::{
    ffi::OsString,
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use toki_model::{Code, GitSource, Result};

use crate::{
    fixture::{Fixture, GitFolder},
    mounts::with_nested_submodules,
};

/// Returns an operator's environment in which `fixture://host/NAME` is the fixture's folder `NAME`,
/// so that Git really fetches, with no network.
fn rewriting(fixture: &Fixture) -> Vec<(OsString, OsString)> {
    let url = fixture.folder("").url();
    let config =
        format!("[url \"{url}\"]\ninsteadOf = fixture://host/\n[protocol]\nallow = always");
    fixture.folder("").write(&[("operator", &config.replace('\\', "/"))]);
    vec![("GIT_CONFIG_GLOBAL".into(), fixture.top.join("operator").into())]
}

fn fetch(fixture: &Fixture, location: &str, commit: &str) -> Result<GitSource> {
    fixture.store.fetch(location, &commit.parse().unwrap(), &rewriting(fixture))
}

fn placed(fixture: &Fixture, source: &GitSource) -> GitFolder {
    fixture.place(fixture.store.tree(source).unwrap()).root
}

#[test]
fn a_commit_from_a_checkout_a_mirror_or_a_url_is_the_one_that_a_client_would_send() {
    for location in ["app", "app.git", "fixture://host/app.git"] {
        let fixture = Fixture::new();
        let app = with_nested_submodules(&fixture);
        let (commit, contents, source) =
            (app.git("rev-parse HEAD"), app.contents(), fixture.source(&app));
        app.commit(&[("app.rs", "later")]);
        let mirror = fixture.clone("--mirror", &app, "app.git");
        let before = (app.contents_with_git(), mirror.contents_with_git());
        let path = fixture.top.join(location);
        let location = if location.contains(':') { location } else { path.to_str().unwrap() };

        assert_eq!(fetch(&fixture, location, &commit).unwrap(), source, "{location}");
        assert_eq!(placed(&fixture, &source).contents(), contents);
        assert_eq!((app.contents_with_git(), mirror.contents_with_git()), before);
        for unknown in ["a".repeat(40), app.git("rev-parse HEAD^{tree}")] {
            assert_eq!(fetch(&fixture, location, &unknown).unwrap_err().code, Code::UnknownCommit);
        }
    }
}

#[test]
fn a_commit_is_fetched_once() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    let commit = app.git("rev-parse HEAD");
    let first = fetch(&fixture, "fixture://host/app", &commit).unwrap();
    fs::rename(&app.0, fixture.top.join("gone")).unwrap();
    assert_eq!(fetch(&fixture, "fixture://host/app", &commit).unwrap(), first);
    let missing = fetch(&fixture, app.0.to_str().unwrap(), &commit).unwrap_err();
    assert_eq!(missing.code, Code::SourceUnavailable);
}

#[test]
fn a_remote_repository_cannot_name_a_submodule_on_the_workers_disk() {
    let fixture = Fixture::new();
    let private = fixture.repository("private", &[("secret", "")]);
    let app = fixture.repository("app", &[]);
    app.add_submodule(&private.url(), "taken");
    let problem = fetch(&fixture, "fixture://host/app", &app.git("rev-parse HEAD")).unwrap_err();
    assert_eq!(problem.code, Code::SourceUnavailable);
    assert!(problem.message.contains("taken"), "{problem}");
}

#[test]
fn a_server_that_wants_other_credentials_fails_without_a_prompt_or_a_leak() {
    let fixture = Fixture::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let mut env = rewriting(&fixture);
    env.extend([("no_proxy".into(), "*".into()), ("GIT_CONFIG_NOSYSTEM".into(), "1".into())]);
    let problems = thread::scope(|scope| {
        scope.spawn(|| {
            for mut stream in server.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                if lines.take_while(|line| !line.is_empty()).count() == 0 {
                    break;
                }
                let head = "WWW-Authenticate: Basic\r\nContent-Length: 0\r\nConnection: close";
                _ = write!(stream, "HTTP/1.1 401 Unauthorized\r\n{head}\r\n\r\n");
            }
        });
        let problems = ["", "t0ken-t0ken@", "me:t0ken-t0ken@"].map(|user| {
            let url = format!("http://{user}{address}/app.git");
            fixture.store.fetch(&url, &"a".repeat(40).parse().unwrap(), &env)
        });
        // One more connection wakes the server's thread, so that it can end.
        drop(TcpStream::connect(address));
        problems
    });
    for problem in problems.map(Result::unwrap_err) {
        assert_eq!(problem.code, Code::SourceUnavailable);
        assert!(problem.message.contains(&address.to_string()), "{problem}");
        assert!(!format!("{problem:?}").contains("t0ken"), "{problem}");
    }
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_contents_are_fetched_with_their_commit() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    app.use_lfs();
    let commit = app.commit(&[("x.bin", "contents")]);
    for location in ["fixture://host/app", app.0.to_str().unwrap()] {
        let source = fetch(&fixture, location, &commit).unwrap();
        assert_eq!(source, fixture.source(&app));
        assert_eq!(placed(&fixture, &source).read("x.bin"), "contents");
    }
}
