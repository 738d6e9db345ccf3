//! A coordinator, a worker and a client, in three homes, over TLS on loopback.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::Value;

use super::process::{Daemon, clean_command, time};
use crate::{process::free_port, tools::output};

/// A running fleet with one client. Dropping it kills the coordinator and the worker.
pub(crate) struct Fleet {
    homes: Homes,
    pub(super) address: String,
    pub(super) worker: Daemon,
    pub(super) coordinator: Daemon,
}

/// The executable, and the folder that holds each role's home.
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
        let worker = homes.join_worker("worker", worker_options)?;
        time(homes.toki("client").args(["login", &homes.invite("client", "client")?]))?;
        Ok(Self { homes, address, worker, coordinator })
    }

    /// Drains and kills the first worker, and joins another, `name`, with an empty home.
    pub(super) fn replace_worker(&mut self, name: &str) -> Result<()> {
        time(self.homes.toki("server").args(["workers", "drain", "worker"]))?;
        self.worker.kill();
        self.worker = self.homes.join_worker(name, &[])?;
        Ok(())
    }

    /// Joins one more worker, with an empty home.
    pub(super) fn add_worker(&self, name: &str) -> Result<Daemon> {
        self.homes.join_worker(name, &[])
    }

    /// Returns a `toki` command that is logged in as the client.
    pub(crate) fn client(&self) -> Command {
        self.homes.toki("client")
    }

    /// Returns the client's command `toki cargo ARGS`, in `checkout`.
    pub(super) fn cargo(&self, checkout: &Path, args: &[String]) -> Command {
        let mut command = self.homes.toki("client");
        command.arg("cargo").args(args).current_dir(checkout);
        command
    }

    /// Returns the summary of the checkout's latest run.
    pub(super) fn last_summary(&self, checkout: &Path) -> Result<Value> {
        let mut show = self.homes.toki("client");
        let summary = output(show.args(["--json", "show", "last"]).current_dir(checkout))?;
        Ok(serde_json::from_str(&summary)?)
    }

    /// Creates a home with the client's login, changed to reach the coordinator at `address`.
    pub(super) fn home_through(&self, address: &str) -> Result<PathBuf> {
        let (client, proxied) =
            (self.homes.folder.join("client"), self.homes.folder.join("proxied"));
        let login = fs::read_to_string(client.join("login.json"))?;
        fs::create_dir(&proxied)?;
        fs::write(proxied.join("login.json"), login.replace(&self.address, address))?;
        Ok(proxied)
    }
}

impl Homes {
    fn invite(&self, role: &str, name: &str) -> Result<String> {
        output(self.toki("server").args(["invite", "--role", role, "--name", name]))
    }

    /// Starts a worker in the home `name`, and waits until it has connected.
    fn join_worker(&self, name: &str, options: &[&str]) -> Result<Daemon> {
        let join = ["worker", "--join", &self.invite("worker", name)?];
        Daemon::start(self.toki(name).args(join).args(options), "connected to the")
    }

    fn toki(&self, home: &str) -> Command {
        let mut command = clean_command(&self.toki);
        command.env("TOKI_HOME", self.folder.join(home));
        command
    }
}
