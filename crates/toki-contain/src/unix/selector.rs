//! The lines of a process record on Unix: `cgroup PATH`, `marker NUMBER` and `process PID START`.

use std::fmt;

use rustix::process::Pid;

use super::{cgroup::Cgroup, process::ProcessIdentity};

/// A way to recognise the processes of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Selector {
    /// Every process in this cgroup.
    Cgroup(Cgroup),
    /// Every process that carries this marker, a random number that all of the run's inherit.
    Marker(u64),
    /// One process.
    Process(ProcessIdentity),
}

impl Selector {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", ref path @ ..] => Cgroup::at(path.join(" ").as_ref()).map(Self::Cgroup),
            ["mark", marker] => marker.parse().ok().map(Self::Marker),
            ["process", pid, started] => Some(Self::Process(ProcessIdentity {
                pid: Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)?,
                started: started.parse().ok()?,
            })),
            _ => None,
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cgroup(cgroup) => write!(f, "cgroup {}", cgroup.path().display()),
            Self::Marker(marker) => write!(f, "mark {marker}"),
            Self::Process(ProcessIdentity { pid, started }) => {
                write!(f, "process {} {started}", pid.as_raw_nonzero())
            }
        }
    }
}
