//! Resource limits for a command, and which of them a machine can enforce.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

/// Resource limits for a command and its descendants together. `None` is no limit, and zero is
/// refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Processor time, in thousandths of one processor. A command that wants more is slowed down.
    pub cpu_millis: Option<u32>,
    /// Memory in bytes. A command that needs more ends [`OutOfMemory`](crate::End::OutOfMemory).
    pub memory_bytes: Option<u64>,
    /// The number of processes and threads at one time. Starting one more fails.
    pub tasks: Option<u32>,
}

/// The kinds of limit that this system enforces, found by setting each one and reading it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Enforceable {
    /// Whether [`Limits::cpu_millis`] can be set.
    pub cpu: bool,
    /// Whether [`Limits::memory_bytes`] can be set.
    pub memory: bool,
    /// Whether [`Limits::tasks`] can be set.
    pub tasks: bool,
}

impl Limits {
    /// Fails if a limit is zero or not enforceable. `shortfall` is the reason given for the latter.
    pub(crate) fn check(self, enforceable: Enforceable, shortfall: &str) -> io::Result<()> {
        for (name, value, enforced) in [
            ("CPU", self.cpu_millis.map(u64::from), enforceable.cpu),
            ("memory", self.memory_bytes, enforceable.memory),
            ("task", self.tasks.map(u64::from), enforceable.tasks),
        ] {
            if value == Some(0) {
                let message = format!("nothing can run under a {name} limit of 0");
                return Err(io::Error::new(ErrorKind::InvalidInput, message));
            }
            if value.is_some() && !enforced {
                let message = format!("this worker cannot enforce a {name} limit: {shortfall}");
                return Err(io::Error::new(ErrorKind::Unsupported, message));
            }
        }
        Ok(())
    }
}

impl Enforceable {
    /// Tests each kind of limit on its own with `apply`, which sets it on an empty cgroup or job.
    #[cfg(not(target_os = "macos"))]
    pub(crate) fn probe(apply: impl Fn(Limits) -> io::Result<Limits>) -> Self {
        let holds = |limits| apply(limits).is_ok();
        Self {
            cpu: holds(Limits { cpu_millis: Some(500), ..Limits::default() }),
            memory: holds(Limits { memory_bytes: Some(1 << 30), ..Limits::default() }),
            tasks: holds(Limits { tasks: Some(100), ..Limits::default() }),
        }
    }
}
