//! Detects the strongest boundary that this process can put around a command, and starts commands.

use std::{io, path::Path, sync::OnceLock, time::Duration};

use crate::{
    Boundary, Enforceable, Launch, Limits, Mount, Running, SUPERVISE, Supervisor, mount,
    support::SystemSupport, system,
};

/// The means of containing and limiting commands that this process has on this machine.
#[derive(Clone, Debug)]
pub struct Containment(SystemSupport);

impl Containment {
    /// Detects what this system offers. Later calls return the same result.
    ///
    /// On Linux, a process that is alone in a cgroup delegated to it moves into a child of that
    /// cgroup, so call this before starting any child process. Anywhere else it changes nothing.
    pub fn establish() -> Self {
        static ESTABLISHED: OnceLock<Containment> = OnceLock::new();
        ESTABLISHED.get_or_init(|| Self(system::establish())).clone()
    }

    /// Returns the kind of boundary that commands run in.
    pub fn boundary(&self) -> Boundary {
        self.0.boundary
    }

    /// Returns which kinds of limit can be enforced.
    pub fn enforceable(&self) -> Enforceable {
        self.0.enforceable
    }

    /// Returns why some limit cannot be enforced, worded for the operator, or `None` if all can.
    pub fn shortfall(&self) -> Option<&str> {
        let Enforceable { cpu, memory, tasks } = self.0.enforceable;
        (!(cpu && memory && tasks)).then_some(&self.0.shortfall)
    }

    /// Starts one command with a [`Mount`] of the existing folder `scratch`, which no other process
    /// may be using for this. If that fails, returns why and what an operator can do.
    pub fn check_mount(&self, supervisor: &Path, scratch: &Path) -> Result<(), String> {
        mount::SUPPORT?;
        let mount = Mount { folder: scratch.into(), path: "/toki-check".into() };
        let launch = Launch {
            // A supervisor with no worker exits at once. That it starts is the whole check.
            program: mount.executable().into(),
            args: vec![SUPERVISE.into()],
            directory: scratch.into(),
            mount: Some(mount),
            environment: Vec::new(),
            jobserver: None,
            timeout: Duration::from_secs(60),
            limits: Limits::default(),
            record: scratch.join("mount-check"),
        };
        let running = Supervisor::start(supervisor, None).and_then(|it| self.spawn(it, launch));
        match running.and_then(|running| running.wait(|_, _| {})) {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("{error}; {}", mount::remedy())),
        }
    }

    /// Starts a command under `supervisor`, and returns once it is running.
    ///
    /// The error is [`io::ErrorKind::NotFound`] only if the command's program does not exist, and
    /// [`io::ErrorKind::Unsupported`] for a limit that is not [enforceable](Self::enforceable), or
    /// for a mount outside Linux.
    pub fn spawn(&self, supervisor: Supervisor, launch: Launch) -> io::Result<Running> {
        launch.limits.check(self.0.enforceable, &self.0.shortfall)?;
        if let (Some(_), Err(reason)) = (&launch.mount, mount::SUPPORT) {
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let plan = launch.plan(self.0.delegated_cgroup.clone())?;
        supervisor.0.start_command(&plan).map(Running)
    }
}
