//! The worker's side of a run on Windows. The plan goes to the supervisor's standard input, and
//! messages come from its standard output.

use std::{
    io,
    os::windows::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
};

use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::{
    ExitReport, SUPERVISE, Stream, Terminal,
    error::path_error,
    kill_leftovers,
    launch::LaunchPlan,
    message::{self, SupervisorMessage},
};

/// A command's supervisor. Dropping this kills the command's tree and waits for the supervisor,
/// however the run ended.
#[derive(Debug)]
pub(crate) struct Running {
    supervisor: Child,
    kill_handle: KillHandle,
    /// The process record, once there is a command.
    record: Option<PathBuf>,
}

impl Running {
    pub(crate) fn start_supervisor(executable: &Path, _: Option<Terminal>) -> io::Result<Self> {
        let supervisor = Command::new(executable)
            .arg(SUPERVISE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            // A console of its own, which the worker's Ctrl-C does not reach.
            .creation_flags(CREATE_NO_WINDOW)
            .spawn()
            .map_err(|cause| path_error("start the supervisor", executable, cause))?;
        Ok(Self { supervisor, kill_handle: KillHandle(Arc::default()), record: None })
    }

    pub(crate) fn start_command(mut self, plan: &LaunchPlan) -> io::Result<Self> {
        self.record = Some(plan.record.clone().into());
        let input = self.supervisor.stdin.take().expect("it is piped");
        message::send_plan(plan, &input, self.messages())?;
        self.kill_handle = KillHandle(Arc::new(Mutex::new(Some(input))));
        Ok(self)
    }

    pub(crate) fn kill_handle(&self) -> KillHandle {
        self.kill_handle.clone()
    }

    pub(crate) fn wait(mut self, mut sink: impl FnMut(Stream, &[u8])) -> io::Result<ExitReport> {
        loop {
            match SupervisorMessage::receive(self.messages())? {
                SupervisorMessage::Output(stream, bytes) => sink(stream, &bytes),
                SupervisorMessage::Ended(report) => return Ok(report),
                other => return Err(other.into_error()),
            }
        }
    }

    fn messages(&mut self) -> &mut ChildStdout {
        self.supervisor.stdout.as_mut().expect("it is piped")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill_handle.kill();
        // Close the pipe, or the supervisor would wait for its last output to be read.
        self.supervisor.stdout = None;
        _ = self.supervisor.wait();
        // Only the record can be left, since the job closed with the supervisor.
        _ = self.record.as_deref().map(kill_leftovers);
    }
}

/// The supervisor's standard input. Closing it tells the supervisor to kill the tree.
#[derive(Clone, Debug)]
pub(crate) struct KillHandle(Arc<Mutex<Option<ChildStdin>>>);

impl KillHandle {
    pub(crate) fn kill(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
