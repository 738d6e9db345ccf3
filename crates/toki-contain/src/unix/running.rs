//! The worker's side of a run.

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
};

use super::output::Output;
use crate::{
    Report, SUPERVISE, Stream, failed, kill_leftovers,
    launch::Plan,
    message::{self, Message},
};

#[derive(Debug)]
pub(crate) struct Running {
    supervisor: Supervisor,
    output: Output,
}

impl Running {
    pub(crate) fn start(executable: &Path, plan: &Plan) -> io::Result<Self> {
        let output = Output::open(plan.terminal)?;
        let (control, theirs) = UnixStream::pair()?;
        // With no `pre_exec` here, a large worker is spared the cost of a fork.
        let process = Command::new(executable)
            .arg(SUPERVISE)
            .stdin(OwnedFd::from(theirs))
            .stdout(output.writer(Stream::Stdout)?)
            .stderr(output.writer(Stream::Stderr)?)
            .process_group(0)
            .spawn()
            .map_err(|cause| failed("start the supervisor", executable, cause))?;
        let supervisor =
            Supervisor { process, control: control.into(), record: plan.record.clone().into() };
        message::order(plan, &*supervisor.control, &*supervisor.control)?;
        Ok(Self { supervisor, output })
    }

    pub(crate) fn killer(&self) -> Killer {
        self.supervisor.killer()
    }

    pub(crate) fn wait(self, mut sink: impl FnMut(Stream, &[u8])) -> io::Result<Report> {
        let Self { supervisor, mut output } = self;
        output.relay_until(&*supervisor.control, &mut sink)?;
        let last = Message::receive(&*supervisor.control);
        drop(supervisor);
        output.drain(&mut sink)?;
        match last? {
            Message::Ended(report) => Ok(report),
            other => Err(other.into_error()),
        }
    }
}

/// However a run ends, dropping this leaves nothing of it behind.
#[derive(Debug)]
struct Supervisor {
    process: Child,
    control: Arc<UnixStream>,
    record: PathBuf,
}

impl Supervisor {
    fn killer(&self) -> Killer {
        Killer(Arc::clone(&self.control))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.killer().kill();
        _ = self.process.wait();
        // A supervisor that did its job has removed the record. If this fails too, the record stays
        // for the worker's next start.
        _ = kill_leftovers(&self.record);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Killer(Arc<UnixStream>);

impl Killer {
    pub(crate) fn kill(&self) {
        // It fails only if the supervisor has already gone.
        _ = self.0.shutdown(Shutdown::Write);
    }
}
