//! The manual's scaled layout: HAProxy, three coordinators, PostgreSQL, S3 and a pool of workers.

use std::fs;

use rustix::process::Signal;
use toki_test_postgres::Server;

use super::network::{GATEWAY, Host};
use crate::fixture::{Home, Lab, Process, S3, isolated_command};

/// The balancer's configuration, which fixes the coordinators' addresses.
const BALANCER: &str = include_str!("../../../../deploy/haproxy.cfg");
/// The last byte of the first coordinator's address.
const FIRST_COORDINATOR: usize = 11;
/// The last byte of the first worker's address.
const FIRST_WORKER: usize = 21;

/// All the processes of the cluster. The fields are dropped in this order, the servers last.
pub(super) struct Cluster {
    pub(super) workers: Vec<(Process, Host)>,
    pub(super) coordinators: [Coordinator; 3],
    /// An administrator's home, logged in through the balancer.
    pub(super) admin: Home,
    _servers: (Process, S3, Server),
}

/// A coordinator on a host of its own, which can be stopped and started again.
pub(super) struct Coordinator {
    process: Option<Process>,
    pub(super) host: Host,
    home: Home,
    /// The arguments that start it.
    line: String,
}

impl Cluster {
    pub(super) fn start(lab: &Lab, workers: usize, options: &str) -> Self {
        let (postgres, s3) = (Server::start(), lab.s3());
        // Both listen on loopback, so HAProxy also forwards the hosts' connections to them.
        let url = postgres.url();
        let database = url.split(['@', '/']).nth(3).unwrap();
        let relays = [(5432, database), (9000, &s3.address)].map(|(port, server)| {
            let timeouts = "timeout client 1d\n timeout server 1d";
            format!("listen {port}\n bind :{port}\n {timeouts}\n server only {server}\n")
        });
        fs::write(lab.path("haproxy.cfg"), BALANCER.to_owned() + &relays.concat()).unwrap();
        let mut haproxy = isolated_command("haproxy");
        haproxy.args(["-db", "-n", "1000", "-f"]).arg(lab.path("haproxy.cfg"));
        let haproxy = Process::start(haproxy);
        // HAProxy assumes that a server is up until its first check fails, which must not happen
        // while the workers join.
        haproxy.wait_for_stderr("proxy 'toki' has no server available");

        let line = format!(
            "coordinator --listen 0.0.0.0:7420 --advertise {GATEWAY}:7420 --monitor 0.0.0.0:7421 \
             --database {}?sslmode=disable {} {options}",
            url.replace(database, &format!("{GATEWAY}:5432")),
            S3::OPTION,
        );
        let coordinators = [0, 1, 2].map(|index| {
            let home = lab.home(&format!("coordinator{index}"));
            let mut coordinator = Coordinator {
                process: None,
                host: Host::new(FIRST_COORDINATOR + index),
                home: S3::configure_at(&format!("{GATEWAY}:9000"), &home),
                line: line.clone(),
            };
            coordinator.start();
            coordinator
        });
        let Coordinator { host, home, .. } = &coordinators[0];
        let invite = host.start(&home.command("invite --role admin --name operator")).finish();
        let (admin, login) = (lab.home("operator"), format!("login {}", invite.succeeded().stdout));
        haproxy.wait_for_stderr("3 active and 0 backup servers online");
        admin.run(&login).succeeded();

        let invite = admin.run("invite --role worker --name pool --reusable").succeeded().stdout;
        let worker = |index| {
            let host = Host::new(FIRST_WORKER + index);
            let home = lab.home(&format!("worker{index}")).with("TOKI_JOIN", &invite);
            (host.start(&home.command(&format!("worker --replica {index}"))), host)
        };
        let workers: Vec<_> = (0..workers).map(worker).collect();
        for (worker, _) in &workers {
            worker.wait_for_stderr("connected to the coordinator");
        }
        Self { workers, coordinators, admin, _servers: (haproxy, s3, postgres) }
    }
}

impl Coordinator {
    pub(super) fn end(&mut self, signal: Signal) {
        let process = self.process.take().unwrap();
        process.signal(signal);
        process.finish();
    }

    /// Starts the coordinator with an empty disk, as a new pod has.
    pub(super) fn start(&mut self) {
        _ = fs::remove_dir_all(&self.home.path);
        let process = self.host.start(&self.home.command(&self.line));
        self.process.insert(process).wait_for_stderr("listening on ");
    }
}
