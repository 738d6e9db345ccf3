//! The lines of a record: `cgroup PATH`, `mark NUMBER` and `process PID START`.

use std::fmt;

use rustix::process::Pid;

use super::{cgroup::Cgroup, search::Identity};

/// A way to recognise a process of the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Clue {
    Cgroup(Cgroup),
    /// A number that every process of the run inherits.
    Mark(u64),
    Process(Identity),
}

impl Clue {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", ref path @ ..] => Cgroup::at(path.join(" ").as_ref()).map(Self::Cgroup),
            ["mark", mark] => mark.parse().ok().map(Self::Mark),
            ["process", pid, started] => Some(Self::Process(Identity {
                pid: Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)?,
                started: started.parse().ok()?,
            })),
            _ => None,
        }
    }
}

impl fmt::Display for Clue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cgroup(cgroup) => write!(f, "cgroup {}", cgroup.path().display()),
            Self::Mark(mark) => write!(f, "mark {mark}"),
            Self::Process(Identity { pid, started }) => {
                write!(f, "process {} {started}", pid.as_raw_nonzero())
            }
        }
    }
}
