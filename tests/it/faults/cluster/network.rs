//! Simulated hosts on one switch: network namespaces, joined by a bridge in the test's own namespace.

use std::{env, process::Command, thread};

use crate::fixture::{Process, isolated_command};

const INSIDE: &str = "TOKI_TEST_IN_NAMESPACE";

/// The test's own address, at which the hosts reach its servers.
pub(super) const GATEWAY: &str = "192.0.2.1";

/// Runs the calling test again in a network namespace with no outside route, and there runs `test`.
pub(super) fn isolated(test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        ip("link set lo up");
        ip("link add name switch type bridge");
        ip(&format!("address add {GATEWAY}/24 dev switch"));
        ip("link set switch up");
        return test();
    }
    let mut again = Command::new("unshare");
    // PostgreSQL refuses to run as root, so a user is not mapped to root.
    if !rustix::process::geteuid().is_root() {
        again.args(["--map-current-user", "--keep-caps"]);
    }
    again.arg("--net").arg(env::current_exe().unwrap()).env(INSIDE, "1");
    again.args(["--ignored", "--nocapture", "--exact", thread::current().name().unwrap()]);
    assert!(again.status().unwrap().success());
}

/// A simulated host: a network namespace with one interface.
pub(super) struct Host {
    /// The process that keeps the namespace alive.
    holder: Process,
    /// The name of the bridge's end of the host's veth pair.
    port: String,
}

impl Host {
    /// Creates a host with the address `192.0.2.NUMBER`.
    pub(super) fn new(number: usize) -> Self {
        let mut holder = isolated_command("unshare");
        holder.args(["--net", "sh", "-c", "echo apart; exec sleep 1d"]);
        let host = Self { holder: Process::start(holder), port: format!("port{number}") };
        host.holder.wait_for_stdout("apart");
        let Self { holder, port } = &host;
        ip(&format!("link add name {port} type veth peer name eth0 netns {}", holder.id()));
        ip(&format!("link set {port} up"));
        let address = format!("address add 192.0.2.{number}/24 dev eth0");
        for line in ["link set lo up", &address, "link set eth0 up"] {
            host.start(isolated_command("ip").args(line.split(' '))).finish().succeeded();
        }
        host.connect();
        host
    }

    /// Starts `command` on this host.
    pub(super) fn start(&self, command: &Command) -> Process {
        let mut entering = isolated_command("nsenter");
        entering.arg(format!("--net=/proc/{}/ns/net", self.holder.id()));
        entering.arg(command.get_program()).args(command.get_args());
        entering.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if let Some(folder) = command.get_current_dir() {
            entering.current_dir(folder);
        }
        Process::start(entering)
    }

    /// Detaches the host from the bridge. Its packets are dropped, and neither end is told.
    pub(super) fn disconnect(&self) {
        ip(&format!("link set {} nomaster", self.port));
    }

    pub(super) fn connect(&self) {
        ip(&format!("link set {} master switch", self.port));
    }
}

#[track_caller]
fn ip(line: &str) {
    let mut ip = isolated_command("ip");
    ip.args(line.split(' '));
    Process::start(ip).finish().succeeded();
}
