//! A login over SSH outlasts a broken link, and never runs a command twice.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use toki_blob::StateLock;

use super::proxy::Proxy;
use crate::fixture::{Home, Lab, Process, Sshd, isolated_command, until};

/// Logs `client` in to the machine through a new proxy.
fn login_through_proxy(machine: &Sshd, client: &Home) -> (Home, Proxy) {
    let (client, proxy) = (machine.reachable_from(client), Proxy::new());
    proxy.forward_to(&format!("127.0.0.1:{}", machine.port));
    client.run(&format!("login ssh://big1:{}", proxy.address.port())).succeeded();
    (client, proxy)
}

/// Kills the process whose id is in the status file at `path` in the home.
fn kill(home: &Home, path: &str) {
    let status: Value = serde_json::from_slice(&fs::read(home.path.join(path)).unwrap()).unwrap();
    let pid = Pid::from_raw(status["pid"].as_i64().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
}

#[test]
#[ignore = "needs sshd"]
fn a_run_is_followed_across_a_cut_a_silent_link_and_a_killed_tunnel() {
    let lab = Lab::new();
    let (big1, (repo, controlled)) = (lab.sshd("big1"), lab.controlled_library());
    let (toki, proxy) = login_through_proxy(&big1, &lab.home("laptop").within(&repo));
    let client = toki.spawn("cargo test");
    let mut run = controlled.next_run();
    let mut print = |text: &str| {
        run.instruct(&format!("print {text}."));
        client.wait_for_stdout(text);
    };
    print("before the cut");

    proxy.cut();
    client.wait_for_stderr("trying again");
    proxy.forward_to(&format!("127.0.0.1:{}", big1.port));
    print("after the cut");
    proxy.stall();
    print("after the silence");
    kill(&toki, "ssh/tunnel.json");
    print("after the kill");

    run.let_pass();
    let output = client.finish().succeeded().stdout;
    assert_eq!((output.matches("before the").count(), output.matches("after the").count()), (1, 3));
    assert!(controlled.waiting().is_none());
    assert_eq!(toki.json("list").as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs sshd"]
fn the_next_command_works_after_a_laptops_sleep_or_the_machines_crash() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let (toki, proxy) = login_through_proxy(&big1, &lab.home("laptop").within(lab.library("")));
    proxy.stall();
    toki.run("cargo check").succeeded();
    kill(&big1.home, "local/process.json");
    assert_eq!(toki.json("list").as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs sshd"]
fn a_command_does_not_go_on_with_another_machine_of_the_same_name() {
    let lab = Lab::new();
    let (big1, other, (repo, controlled)) =
        (lab.sshd("big1"), lab.sshd("other"), lab.controlled_library());
    for key in ["host", "host.pub", "user.pub"] {
        fs::copy(big1.folder.join(key), other.folder.join(key)).unwrap();
    }
    let (toki, proxy) = login_through_proxy(&big1, &lab.home("laptop").within(&repo));
    let client = toki.spawn("cargo test");
    let _run = controlled.next_run();

    proxy.cut();
    proxy.forward_to(&format!("127.0.0.1:{}", other.port));
    let stderr = client.finish().exited(125).stderr;
    assert!(stderr.contains("is not the coordinator that this command began with"), "{stderr}");
    assert_eq!(other.home.json("list"), Value::Array(Vec::new()));
}

#[test]
#[ignore = "needs sshd"]
fn a_client_that_has_stopped_reading_holds_up_no_other() {
    let lab = Lab::new();
    let (big1, (repo, controlled)) = (lab.sshd("big1"), lab.controlled_library());
    let toki = big1.login(&lab.home("laptop").within(&repo));
    let request = toki.detach("cargo test");
    let (frozen, mut run) =
        (toki.spawn(&format!("logs --follow {request}")), controlled.next_run());
    run.instruct("print following.");
    frozen.wait_for_stdout("following");
    frozen.freeze();

    run.instruct("count 3000000");
    run.let_pass();
    toki.await_state(&request, "completed");
    let log = toki.run(&format!("logs {request}")).succeeded().stdout;
    frozen.signal(Signal::CONT);
    assert!(log.contains("002999999\n") && frozen.finish().succeeded().stdout == log);
}

#[test]
#[ignore = "needs sshd"]
fn a_shared_connection_that_falls_silent_is_left() {
    let lab = Lab::new();
    let (big1, (repo, controlled), proxy) =
        (lab.sshd("big1"), lab.controlled_library(), Proxy::new());
    proxy.forward_to(&format!("127.0.0.1:{}", big1.port));
    let (port, socket) = (proxy.address.port(), lab.path("master"));
    let ssh = format!("{} -oControlPath='{}'", big1.ssh_line(), socket.display());
    let mut master = isolated_command("sh");
    master.args(["-c", &format!("exec {ssh} -M -N -p {port} big1")]);
    let _master = Process::start(master);
    until("the connection is shared", || socket.exists().then_some(()));
    let toki = lab.home("laptop").within(&repo).with("TOKI_SSH", &ssh);
    toki.run(&format!("login ssh://big1:{port}")).succeeded();
    toki.run("down --local").succeeded();

    // The lock is held for as long as this tunnel's `ssh` runs.
    let lock = lab.path("ssh-runs");
    let locking = toki.with("TOKI_SSH", &format!("flock '{}' {ssh}", lock.display()));
    let request = locking.detach("cargo test");
    let run = controlled.next_run();
    assert!(StateLock::is_held(&lock));
    proxy.stall();
    run.let_pass();
    let problem = toki.assert_fails_with("list", "coordinator_unreachable").to_string();
    assert!(problem.contains("at ssh://big1") && problem.contains("ssh/log"), "{problem}");
    until("the tunnel's ssh has ended", || (!StateLock::is_held(&lock)).then_some(()));
    toki.run(&format!("wait {request}")).succeeded();
}
