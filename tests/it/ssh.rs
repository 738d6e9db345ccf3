//! `toki login ssh://HOST`, against a real `sshd`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use rustix::process::Signal;
use serde_json::{Value, json};
use toki_blob::StateLock;
use toki_client::Credential;
use toki_model::Code;

use crate::fixture::{
    Home, Lab, Process, ProcessOutput, column, incompressible_bytes, isolated_command,
    typing_on_terminal, until,
};

fn write_script(path: &Path, body: &str) {
    _ = fs::remove_file(path);
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn has_tunnel(toki: &Home) -> bool {
    StateLock::is_held(&toki.path.join("ssh/lock"))
}

/// Asserts that `toki LINE` fails with `code`, and that its message and hint together have each text.
#[track_caller]
fn fails_saying(toki: &Home, line: &str, code: &str, texts: &[&str]) {
    let problem = toki.assert_fails_with(line, code).to_string();
    assert!(texts.iter().all(|text| problem.contains(text)), "{problem}");
}

/// Returns the check `ssh` of `toki doctor`.
fn ssh_check(toki: &Home) -> Value {
    let report = toki.json("doctor");
    let check = report["checks"].as_array().unwrap().iter().find(|it| it["name"] == "ssh");
    check.unwrap_or_else(|| panic!("{report}")).clone()
}

#[test]
#[ignore = "needs sshd"]
fn after_a_login_everything_happens_on_the_machine_over_one_connection() {
    let lab = Lab::new();
    let (big1, repo) = (lab.sshd("big1"), lab.library("#[test] fn passes() {}"));
    // Both directions carry more than a stream's window.
    repo.write("data", incompressible_bytes(5 << 20));
    repo.write("src/main.rs", r#"fn main() { std::hint::black_box(include_bytes!("../data")); }"#);
    let laptop = lab.home("laptop").within(&repo);
    let toki = big1.reachable_from(&laptop);
    assert_eq!(
        toki.json("login ssh://big1"),
        json!({ "subject": "admin", "role": "admin", "coordinator": "ssh://big1", "copied": false, "missing": [] })
    );
    let sessions = big1.sessions();

    assert_eq!(toki.json("cargo test")["verdict"], "passed");
    assert_eq!(toki.json("cargo test")["compiled"], 0);
    toki.run("--pull --out fetched cargo build").succeeded();
    assert!(isolated_command(repo.0.join("fetched/shop")).status().unwrap().success());
    assert!(toki.run("tests history passes").succeeded().stdout.contains("passed"));
    assert_eq!(column(&toki.json("list"), "request"), column(&big1.home.json("list"), "request"));
    assert_eq!(big1.sessions(), sessions);
    assert!(!toki.path.join("local").exists());

    let status = toki.path.join("ssh/tunnel.json");
    assert_eq!(fs::metadata(&status).unwrap().permissions().mode() & 0o077, 0);
    assert!(fs::read_to_string(status).unwrap().contains(r#""address":"127.0.0.1:"#));
    assert_eq!(
        Credential::load(&toki.path.join("login.json")).unwrap_err().code,
        Code::StateTooNew
    );
    assert_eq!(toki.json("doctor")["ok"], true);
    assert_eq!(ssh_check(&toki)["status"], "ok");
    toki.assert_fails_with("revoke admin", "forbidden");
    assert_eq!(toki.json("--local list"), json!([]));

    assert_eq!(toki.json("logout")["loggedOut"], true);
    assert!(!has_tunnel(&toki));
    big1.wait_until_disconnected();
    assert_eq!(toki.json("list"), json!([]));
    assert_eq!(big1.home.json("list").as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "needs sshd"]
fn the_agent_is_not_forwarded_even_if_the_configuration_asks() {
    let lab = Lab::new();
    let (big1, socket) = (lab.sshd("big1"), lab.path("agent"));
    let mut agent = isolated_command("ssh-agent");
    agent.args(["-D", "-a"]).arg(&socket);
    let _agent = Process::start(agent);
    until("the agent listens", || socket.exists().then_some(()));

    big1.login(&lab.home("laptop").with("SSH_AUTH_SOCK", socket.to_str().unwrap()));
    let log = big1.log();
    assert!(log.contains("req exec") && !log.contains("auth-agent-req"), "{log}");
}

#[test]
#[ignore = "needs sshd"]
fn commands_start_the_machines_process_again_and_share_one_new_connection() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let toki = big1.login(&lab.home("laptop").within(lab.library("#[test] fn passes() {}")));
    toki.run("cargo test").succeeded();

    // At once, while the tunnel may still be open.
    big1.home.run("down").succeeded();
    assert_eq!(toki.json("cargo test")["compiled"], 0);

    big1.home.run("down").succeeded();
    until("the tunnel has closed", || (!has_tunnel(&toki)).then_some(()));
    let sessions = big1.sessions();
    for client in [(); 8].map(|()| toki.spawn("list")) {
        client.finish().succeeded();
    }
    assert_eq!(big1.sessions(), sessions + 1);
}

#[test]
#[ignore = "needs sshd"]
fn down_stops_the_machines_process_only_if_that_is_idle() {
    let lab = Lab::new();
    let (big1, (repo, controlled)) = (lab.sshd("big1"), lab.controlled_library());
    let toki = big1.login(&lab.home("laptop").within(&repo));
    let request = toki.detach("cargo test");
    let run = controlled.next_run();
    assert!(toki.run("down").succeeded().stderr.contains("goes on") && !has_tunnel(&toki));

    run.let_pass();
    toki.run(&format!("wait {request}")).succeeded();
    assert_eq!(toki.json("down")["stopped"], true);
    assert!(!has_tunnel(&toki));
    let lock = big1.home.path.join("local/lock");
    until("the process has exited", || (!StateLock::is_held(&lock)).then_some(()));

    toki.run("workers").succeeded();
    let stopped = toki.run("down").succeeded();
    assert!(
        stopped.stderr.contains("stopped the background process on big1"),
        "{}",
        stopped.stderr
    );
}

#[test]
#[ignore = "needs sshd"]
fn a_machine_without_a_fitting_toki_is_offered_this_one() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let toki = big1.reachable_from(&lab.home("laptop"));
    let copy = big1.folder.join(".local/lib/toki/toki");

    // A release without a relay takes it for an unknown command.
    write_script(&big1.folder.join("bin/toki"), "exit 2");
    fails_saying(&toki, "login ssh://big1", "remote_toki_missing", &["cannot work with", "--copy"]);
    big1.uninstall("bin/toki");
    fails_saying(&toki, "login ssh://big1", "remote_toki_missing", &["has no toki", "--copy"]);
    assert!(!copy.exists() && !toki.path.join("login.json").exists());

    let shown = typing_on_terminal(toki.command("login ssh://big1"), "y\n");
    assert!(shown.contains("copy this one there?") && copy.exists(), "{shown}");
    toki.run("workers").succeeded();
    assert_eq!(toki.json("login ssh://big1")["copied"], false);
    assert_eq!(toki.json("login --copy ssh://big1")["copied"], true);

    // A copy that is cut short does not replace the one that works.
    write_script(&big1.folder.join("bin/cat"), "echo 'exit 0'");
    fails_saying(&toki, "login --copy ssh://big1", "remote_toki_missing", &["working copy"]);
    assert_eq!(fs::read_dir(copy.parent().unwrap()).unwrap().count(), 1);
    toki.run("down").succeeded();
    toki.run("workers").succeeded();

    toki.run("down").succeeded();
    fs::remove_file(&copy).unwrap();
    fails_saying(&toki, "workers", "remote_toki_missing", &["toki login ssh://big1"]);
    write_script(&big1.folder.join("bin/uname"), "echo FreeBSD arm64");
    let advice = ["not freebsd-aarch64", "cargo install"];
    fails_saying(&toki, "login --copy ssh://big1", "remote_toki_missing", &advice);
}

#[test]
#[ignore = "needs sshd"]
fn missing_rust_git_and_linker_are_named() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    for program in [".cargo/bin/cargo", "bin/git", "bin/cc"] {
        big1.uninstall(program);
    }
    let toki = big1.reachable_from(&lab.home("laptop").within(lab.library("")));
    let warnings = toki.run("login ssh://big1").succeeded().stderr;
    let check = ssh_check(&toki);
    assert_eq!(check["status"], "warning");
    for lack in ["big1 lacks Rust", "big1 lacks Git", "big1 lacks a linker"] {
        assert!(warnings.contains(lack) && check.to_string().contains(lack), "{warnings}{check}");
    }
    assert_eq!(toki.json("login ssh://big1")["missing"], json!(["rust", "git", "linker"]));

    // Installing them is enough to recover: the machine's process is not restarted.
    symlink(which::which("git").unwrap(), big1.folder.join("bin/git")).unwrap();
    fails_saying(&toki, "cargo check", "toolchain_unavailable", &["install cargo"]);
    symlink(which::which("cargo").unwrap(), big1.folder.join(".cargo/bin/cargo")).unwrap();
    until("the worker has found Cargo", || {
        (toki.json("cargo check")["exitCode"] == 0).then_some(())
    });
}

#[test]
#[ignore = "needs sshd"]
fn a_key_with_a_passphrase_is_asked_for_once_and_only_on_a_terminal() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let mut protect = isolated_command("ssh-keygen");
    protect.args(["-p", "-P", "", "-N", "open sesame", "-f"]).arg(big1.folder.join("user"));
    ProcessOutput::from(protect.output().unwrap()).succeeded();
    let (askpass, asked) = (lab.path("askpass"), lab.path("asked"));
    write_script(&askpass, &format!("echo >>'{}'; echo 'open sesame'", asked.display()));
    let toki = (big1.reachable_from(&lab.home("laptop")))
        // The shared connection must not depend on a time limit to end.
        .with("TOKI_SSH", &format!("{} -oControlPersist=yes", big1.ssh_line()))
        .with("SSH_ASKPASS", askpass.to_str().unwrap())
        .with("SSH_ASKPASS_REQUIRE", "force");

    fails_saying(&toki, "login ssh://big1", "unauthenticated", &["Permission denied", "ssh-add"]);
    assert!(!asked.exists());
    typing_on_terminal(toki.command("login ssh://big1"), "");
    toki.run("workers").succeeded();
    assert_eq!(fs::read_to_string(&asked).unwrap().lines().count(), 1);

    toki.run("logout").succeeded();
    big1.wait_until_disconnected();
}

#[test]
#[ignore = "needs sshd"]
fn a_failure_on_the_machine_is_reported_and_keeps_the_earlier_login() {
    let lab = Lab::new();
    let (big1, big2) = (lab.sshd("big1"), lab.sshd("big2"));
    let toki = big1.login(&lab.home("laptop"));
    fs::write(&big2.home.path, "not a folder").unwrap();
    fails_saying(&big2.reachable_from(&toki), "login ssh://big2", "io_error", &["on big2: "]);
    toki.run("workers").succeeded();

    toki.run("down").succeeded();
    drop(big1);
    fails_saying(&toki, "list", "coordinator_unreachable", &["ssh://big1", "refused", "--local"]);
}

#[test]
#[ignore = "needs sshd"]
fn a_run_does_not_wait_for_an_ssh_that_is_misconfigured() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let toki = big1.login(&lab.home("laptop").within(lab.library("")));
    toki.run("down").succeeded();
    let (missing, wrong) = (lab.path("missing"), lab.path("wrong"));
    fs::write(&wrong, "Port many").unwrap();
    for (line, cause) in [
        ("shh".to_owned(), "shh"),
        (format!("{} -Z", big1.ssh_line()), "-- Z"),
        (format!("{} -oPort=many", big1.ssh_line()), "many"),
        (format!("ssh -F '{}'", missing.display()), "missing"),
        (format!("ssh -F '{}'", wrong.display()), "many"),
    ] {
        let toki = toki.with("TOKI_SSH", &line);
        fails_saying(&toki, "cargo check", "invalid_configuration", &[cause]);
    }
}

#[test]
#[ignore = "needs sshd"]
fn an_interrupt_while_ssh_connects_ends_the_run_and_submits_nothing() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let toki = big1.login(&lab.home("laptop").within(lab.library("")));
    toki.run("down").succeeded();
    let (slow, connecting) = (lab.path("slow-ssh"), lab.path("connecting"));
    let wait = format!(
        "f='{}'; touch \"$f\"; while [ -e \"$f\" ]; do sleep 0.01; done",
        connecting.display()
    );
    write_script(&slow, &format!("{wait}; exec {} \"$@\"", big1.ssh_line()));

    let run = toki.with("TOKI_SSH", &format!("'{}'", slow.display())).spawn("cargo check");
    until("ssh is connecting", || connecting.exists().then_some(()));
    run.signal(Signal::INT);
    run.finish().exited(130);
    fs::remove_file(connecting).unwrap();
    assert_eq!(toki.json("list"), json!([]));
}

#[test]
fn a_bad_address_or_command_is_refused_before_anything_runs() {
    let lab = Lab::new();
    let ran = lab.path("ran");
    let toki = lab.home("laptop").with("TOKI_SSH", &format!("touch '{}' #", ran.display()));
    for address in ["ssh://-v", "ssh://-v@big1", "ssh://big1:port", "ssh://", "--copy INVITE"] {
        toki.assert_fails_with(&format!("login {address}"), "usage");
    }
    assert!(!ran.exists());
    fails_saying(&toki, "login ssh://big1", "coordinator_unreachable", &["did not run"]);
    assert!(ran.exists());
    let misspelt = toki.with("TOKI_SSH", "shh");
    fails_saying(&misspelt, "login ssh://big1", "invalid_configuration", &["shh", "$TOKI_SSH"]);

    toki.with("TOKI_SSH", "ssh 'open")
        .assert_fails_with("login ssh://big1", "invalid_configuration");
    let without_ssh = lab.home("laptop").with("PATH", lab.path("empty").to_str().unwrap());
    fails_saying(&without_ssh, "login ssh://big1", "io_error", &["cannot start ssh", "TOKI_SSH"]);
}
