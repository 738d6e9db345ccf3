//! A coordinator, a worker and a client, in three homes, over TLS on loopback.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
};

use anyhow::{Result, ensure};

use super::{plain, time};

pub(super) struct Fleet {
    toki: PathBuf,
    homes: PathBuf,
    daemons: Vec<Child>,
}

impl Fleet {
    pub(super) fn start(toki: &Path, scratch: &Path) -> Result<Self> {
        let mut fleet =
            Self { toki: toki.to_owned(), homes: scratch.join("homes"), daemons: Vec::new() };
        fleet.daemon("server", &["coordinator", "--listen", "127.0.0.1:0"], "listening on")?;
        let invite = fleet.invite("worker")?;
        fleet.daemon("worker", &["worker", "--join", &invite], "connected to the coordinator")?;
        time(fleet.client().args(["login", &fleet.invite("client")?]))?;
        Ok(fleet)
    }

    pub(super) fn client(&self) -> Command {
        self.toki_in("client")
    }

    fn toki_in(&self, home: &str) -> Command {
        let mut command = plain(&self.toki);
        command.env("TOKI_HOME", self.homes.join(home));
        command
    }

    fn invite(&self, role: &str) -> Result<String> {
        let output =
            self.toki_in("server").args(["invite", "--role", role, "--name", role]).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    /// Returns once its log has said `ready`.
    fn daemon(&mut self, home: &str, args: &[&str], ready: &str) -> Result<()> {
        let mut child = self.toki_in(home).args(args).stderr(Stdio::piped()).spawn()?;
        let mut log =
            BufReader::new(child.stderr.take().expect("it is piped")).lines().map_while(Result::ok);
        self.daemons.push(child);
        ensure!(log.any(|line| line.contains(ready)), "`toki {}` ended as it started", args[0]);
        thread::spawn(|| log.count());
        Ok(())
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}
