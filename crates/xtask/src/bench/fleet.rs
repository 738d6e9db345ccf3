//! A coordinator, a worker and a client, in three homes, over TLS on loopback.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::Value;

use super::process::{Daemon, free_port, plain, time};
use crate::tools::output;

pub(crate) struct Fleet {
    homes: Homes,
    pub(super) address: String,
    pub(super) worker: Daemon,
    pub(super) coordinator: Daemon,
}

struct Homes {
    toki: PathBuf,
    folder: PathBuf,
}

impl Fleet {
    pub(crate) fn start(toki: &Path, scratch: &Path, worker_options: &[&str]) -> Result<Self> {
        let homes = Homes { toki: toki.to_owned(), folder: scratch.join("homes") };
        let address = format!("127.0.0.1:{}", free_port()?);
        let listen = ["coordinator", "--listen", &address];
        let coordinator = Daemon::start(homes.toki("server").args(listen), "listening on")?;
        let invite =
            |role| output(homes.toki("server").args(["invite", "--role", role, "--name", role]));
        let join = ["worker", "--join", &invite("worker")?];
        let mut worker = homes.toki("worker");
        let worker = Daemon::start(worker.args(join).args(worker_options), "connected to the")?;
        time(homes.toki("client").args(["login", &invite("client")?]))?;
        Ok(Self { homes, address, worker, coordinator })
    }

    pub(crate) fn client(&self) -> Command {
        self.homes.toki("client")
    }

    pub(super) fn cargo(&self, checkout: &Path, args: &[String]) -> Command {
        let mut command = self.homes.toki("client");
        command.arg("cargo").args(args).current_dir(checkout);
        command
    }

    /// The summary of the checkout's latest run.
    pub(super) fn last(&self, checkout: &Path) -> Result<Value> {
        let mut show = self.homes.toki("client");
        let summary = output(show.args(["--json", "show", "last"]).current_dir(checkout))?;
        Ok(serde_json::from_str(&summary)?)
    }

    /// A home whose login reaches the coordinator by way of `address`.
    pub(super) fn home_through(&self, address: &str) -> Result<PathBuf> {
        let (near, far) = (self.homes.folder.join("client"), self.homes.folder.join("far"));
        let login = fs::read_to_string(near.join("login.json"))?;
        fs::create_dir(&far)?;
        fs::write(far.join("login.json"), login.replace(&self.address, address))?;
        Ok(far)
    }

    pub(super) fn worker_home(&self) -> PathBuf {
        self.homes.folder.join("worker")
    }
}

impl Homes {
    fn toki(&self, home: &str) -> Command {
        let mut command = plain(&self.toki);
        command.env("TOKI_HOME", self.folder.join(home));
        command
    }
}
