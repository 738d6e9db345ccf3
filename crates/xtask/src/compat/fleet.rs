//! Starts and stops the coordinator and the workers of a check, over TLS on loopback.

use std::net::TcpStream;

use anyhow::{Context, Result};
use serde_json::Value;

use super::sandbox::{Sandbox, Toki, Version};
use crate::process::{Process, free_port};

/// The name of the home of the coordinator that [`Coordinator::start`] starts.
pub(super) const COORDINATOR_HOME: &str = "server";

/// A running coordinator. Dropping it kills it.
pub(super) struct Coordinator<'a> {
    sandbox: &'a Sandbox<'a>,
    /// Runs commands in the coordinator's home, and so as its administrator.
    pub(super) admin: Toki,
    address: String,
    process: Process,
}

impl<'a> Coordinator<'a> {
    /// Starts a coordinator on a free port. `options` go to `toki coordinator`.
    pub(super) fn start(sandbox: &'a Sandbox<'a>, version: Version, options: &str) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        Self::start_at(sandbox, sandbox.toki(version, COORDINATOR_HOME), address, options)
    }

    /// Starts a coordinator in the home of `admin`, and waits until it answers.
    pub(super) fn start_at(
        sandbox: &'a Sandbox<'a>,
        admin: Toki,
        address: String,
        options: &str,
    ) -> Result<Self> {
        // No lease or client times out, however slow the machine is.
        let line = format!("coordinator --listen {address} --lease 1h --client-timeout 1h");
        let mut process = admin.spawn(&format!("{line} {options}"))?;
        // Until the port is open, a command in this home would start a background process.
        let is_ready = || TcpStream::connect(&address).is_ok() && admin.json("workers").is_ok();
        process
            .wait_until("it answers", |_| Ok(is_ready().then_some(())))
            .with_context(|| admin.describe("coordinator"))?;
        Ok(Self { sandbox, admin, address, process })
    }

    /// Stops the coordinator as an operator would, and returns the address that it had.
    pub(super) fn stop(self) -> Result<String> {
        stop(self.process).with_context(|| self.admin.describe("coordinator"))?;
        Ok(self.address)
    }

    /// Stops the coordinator, and starts the current one in the same home and at the same address.
    pub(super) fn upgrade(self, options: &str) -> Result<Self> {
        let sandbox = self.sandbox;
        let address = self.stop()?;
        Self::start_at(sandbox, sandbox.toki(Version::Current, COORDINATOR_HOME), address, options)
    }

    /// Returns the last lines of the coordinator's log.
    pub(super) fn log_excerpt(&self) -> String {
        self.process.output_excerpt()
    }

    /// Returns a single-use invite.
    pub(super) fn invite(&self, role: &str, name: &str) -> Result<String> {
        Ok(self.admin.run(&format!("invite --role {role} --name {name}"))?.trim().to_owned())
    }

    /// Returns a reusable token, for `TOKI_TOKEN`.
    pub(super) fn token(&self, role: &str, name: &str) -> Result<String> {
        Ok(self.admin.run(&format!("token --role {role} --name {name}"))?.trim().to_owned())
    }

    /// Logs in as `name`, in the home of that name.
    pub(super) fn login(&self, version: Version, role: &str, name: &str) -> Result<Toki> {
        let client = self.sandbox.toki(version, name);
        client.run(&format!("login {}", self.invite(role, name)?))?;
        Ok(client)
    }

    /// Starts a new worker `name`, in the home of that name. `options` go to `toki worker`.
    pub(super) fn join_worker(
        &self,
        version: Version,
        name: &str,
        options: &str,
    ) -> Result<Process> {
        let options = format!("--join {} {options}", self.invite("worker", name)?);
        self.start_worker(&self.sandbox.toki(version, name), name, &options)
    }

    /// Starts the worker `name` with `toki`, and waits until it is connected.
    pub(super) fn start_worker(&self, toki: &Toki, name: &str, options: &str) -> Result<Process> {
        let mut process = toki.spawn(&format!("worker {options}"))?;
        let is_connected = |worker: &Value| worker["state"] != "reconnecting";
        process
            .wait_until("it connects", |_| Ok(self.worker(name)?.filter(is_connected)))
            .with_context(|| toki.describe("worker"))?;
        Ok(process)
    }

    /// Returns the entry of `toki workers` for the worker with this name.
    pub(super) fn worker(&self, name: &str) -> Result<Option<Value>> {
        let workers = self.admin.json("workers")?;
        Ok(workers.as_array().into_iter().flatten().find(|it| it["name"] == name).cloned())
    }
}

/// Stops a coordinator or a worker with SIGINT, and checks that it exits with success.
pub(super) fn stop(daemon: Process) -> Result<()> {
    daemon.interrupt()?;
    daemon.expect_exit(0).map(drop)
}
