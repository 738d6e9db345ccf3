//! A coordinator, a worker and a client of `toki.exe`, each in its own home.

use anyhow::Result;

use super::{sandbox::Sandbox, summary::report_pass};
use crate::process::Process;

/// The home of the client.
pub(super) const CLIENT: &str = "laptop";

/// The name of the worker.
pub(super) const WORKER: &str = "worker1";

/// The running coordinator and worker.
pub(super) struct Fleet {
    coordinator: Process,
    worker: Process,
}

impl Fleet {
    /// Starts both, and logs the client in.
    pub(super) fn start(sandbox: &Sandbox) -> Result<Self> {
        let mut coordinator = sandbox.start("server", "coordinator --listen 127.0.0.1:0")?;
        coordinator.wait_for_text("listening on")?;
        let invite =
            |role, name| sandbox.run("server", &format!("invite --role {role} --name {name}"), 0);
        let join = format!("worker --join {}", invite("worker", WORKER)?);
        let mut worker = sandbox.start("worker", &join)?;
        worker.wait_for_text("connected to the coordinator")?;
        sandbox.run(CLIENT, &format!("login {}", invite("client", CLIENT)?), 0)?;
        Ok(Self { coordinator, worker })
    }

    pub(super) fn stop(self) -> Result<()> {
        for daemon in [self.worker, self.coordinator] {
            daemon.interrupt()?;
            daemon.expect_exit(0)?;
        }
        report_pass("Ctrl-C stops a worker and a coordinator");
        Ok(())
    }
}
