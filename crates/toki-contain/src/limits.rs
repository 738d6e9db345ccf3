//! What a command may use, and which of that a machine can enforce.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

/// Ceilings for a command and its descendants together. None may be zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// In thousandths of one processor. A command that wants more is slowed down.
    pub cpu_millis: Option<u32>,
    /// A command that needs more ends [`OutOfMemory`](crate::End::OutOfMemory).
    pub memory_bytes: Option<u64>,
    /// Processes and threads at one time. Starting another fails.
    pub tasks: Option<u32>,
}

/// The limits that the system accepted in a trial, and gave back when asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Enforceable {
    pub cpu: bool,
    pub memory: bool,
    pub tasks: bool,
}

impl Limits {
    /// `shortfall` says why some limits cannot be enforced.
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
    /// Finds out by applying each kind of limit, alone, to an empty boundary.
    #[cfg(not(target_os = "macos"))]
    pub(crate) fn by_trial(apply: impl Fn(Limits) -> io::Result<Limits>) -> Self {
        let holds = |limits| apply(limits).is_ok();
        Self {
            cpu: holds(Limits { cpu_millis: Some(500), ..Limits::default() }),
            memory: holds(Limits { memory_bytes: Some(1 << 30), ..Limits::default() }),
            tasks: holds(Limits { tasks: Some(100), ..Limits::default() }),
        }
    }
}
