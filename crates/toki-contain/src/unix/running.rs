//! The worker's side of a run on Unix: starts the supervisor, relays output and reads the report.

use std::{
    io,
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::Arc,
    thread,
};

use super::output::CommandOutput;
use crate::{
    ExitReport, SUPERVISE, Stream, Terminal,
    error::path_error,
    kill_leftovers,
    launch::LaunchPlan,
    message::{self, SupervisorMessage},
};

/// A command's supervisor and its output.
#[derive(Debug)]
pub(crate) struct Running {
    supervisor: Supervisor,
    output: CommandOutput,
    has_mount: bool,
}

impl Running {
    pub(crate) fn start_supervisor(
        executable: &Path,
        terminal: Option<Terminal>,
    ) -> io::Result<Self> {
        let output = CommandOutput::open(terminal)?;
        let (control, theirs) = UnixStream::pair()?;
        // Without `pre_exec`, the standard library can avoid `fork`, which is slow in a large worker.
        let process = Command::new(executable)
            .arg(SUPERVISE)
            .stdin(OwnedFd::from(theirs))
            .stdout(output.writer(Stream::Stdout)?)
            .stderr(output.writer(Stream::Stderr)?)
            .process_group(0)
            .spawn()
            .map_err(|cause| path_error("start the supervisor", executable, cause))?;
        let supervisor =
            Supervisor { process: Some(process), control: control.into(), record: None };
        Ok(Self { supervisor, output, has_mount: false })
    }

    pub(crate) fn start_command(mut self, plan: &LaunchPlan) -> io::Result<Self> {
        self.supervisor.record = Some(plan.record.clone().into());
        self.has_mount = plan.mount.is_some();
        message::send_plan(plan, &*self.supervisor.control, &*self.supervisor.control)?;
        Ok(self)
    }

    pub(crate) fn kill_handle(&self) -> KillHandle {
        self.supervisor.kill_handle()
    }

    pub(crate) fn wait(self, mut sink: impl FnMut(Stream, &[u8])) -> io::Result<ExitReport> {
        let Self { mut supervisor, mut output, has_mount } = self;
        output.relay_until(&*supervisor.control, &mut sink)?;
        let last = SupervisorMessage::receive(&*supervisor.control);
        if has_mount && matches!(last, Ok(SupervisorMessage::Ended(_))) {
            supervisor.reap_in_background();
        }
        drop(supervisor);
        output.drain(&mut sink)?;
        match last? {
            SupervisorMessage::Ended(report) => Ok(report),
            other => Err(other.into_error()),
        }
    }
}

/// The supervisor process. Dropping this kills the command's tree and waits for the supervisor,
/// however the run ended.
#[derive(Debug)]
struct Supervisor {
    /// The process, until it is left to another thread.
    process: Option<Child>,
    control: Arc<UnixStream>,
    /// The process record, once there is a command.
    record: Option<PathBuf>,
}

impl Supervisor {
    fn kill_handle(&self) -> KillHandle {
        KillHandle(Arc::clone(&self.control))
    }

    /// Leaves a supervisor that has reported to another thread. Its exit dismantles its mount
    /// namespace, for which the kernel waits on every processor.
    fn reap_in_background(&mut self) {
        if let Some(mut process) = self.process.take() {
            // With no thread to be had, the supervisor stays a zombie until the worker exits.
            _ = thread::Builder::new().spawn(move || process.wait());
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        self.kill_handle().kill();
        _ = process.wait();
        // The record still exists only if the supervisor died early. If this fails too, the record
        // stays for the worker's next start.
        _ = self.record.as_deref().map(kill_leftovers);
    }
}

/// The control socket. Shutting it down tells the supervisor to kill the tree.
#[derive(Clone, Debug)]
pub(crate) struct KillHandle(Arc<UnixStream>);

impl KillHandle {
    pub(crate) fn kill(&self) {
        // It fails only if the supervisor has already gone.
        _ = self.0.shutdown(Shutdown::Write);
    }
}
