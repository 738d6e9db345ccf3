//! The file from which a run's processes can be found after its supervisor has died.
//!
//! ```text
//! toki-contain 1 BOOT
//! mark NUMBER
//! process PID START
//! ```
//!
//! Lines are only appended, and count only when whole. Nothing is synced: whatever loses the page
//! cache also ends the processes.

use std::{
    fmt,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use rustix::process::Pid;

use super::{os, search::Identity};
use crate::failed;

const FORMAT: &str = "toki-contain";
const VERSION: u32 = 1;

/// A way to recognise a process of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clue {
    /// A number that every process of the run inherits.
    Mark(u64),
    Process(Identity),
}

impl Clue {
    fn parse(line: &str) -> Option<Self> {
        match line.split(' ').collect::<Vec<_>>()[..] {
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
            Self::Mark(mark) => write!(f, "mark {mark}"),
            Self::Process(Identity { pid, started }) => {
                write!(f, "process {} {started}", pid.as_raw_nonzero())
            }
        }
    }
}

pub(super) struct Record {
    file: File,
    path: PathBuf,
}

impl Record {
    pub(super) fn create(path: &Path, clue: Option<Clue>) -> io::Result<Self> {
        let mut text = format!("{FORMAT} {VERSION} {}\n", os::boot()?);
        text.extend(clue.map(|clue| format!("{clue}\n")));
        let file = File::create(path)
            .and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file))
            .map_err(|cause| failed("write the process record", path, cause))?;
        Ok(Self { file, path: path.into() })
    }

    /// A clue that cannot be written is no reason to stop a command that is already running.
    pub(super) fn add(&mut self, clue: Clue) {
        _ = self.file.write_all(format!("{clue}\n").as_bytes());
    }

    /// A record that stays does no harm, since its clues match nothing.
    pub(super) fn remove(self) {
        _ = fs::remove_file(self.path);
    }
}

/// The clues in a record, or `None` if there is no record.
pub(super) fn read(path: &Path) -> io::Result<Option<Vec<Clue>>> {
    let clues = match fs::read(path) {
        Ok(bytes) => parse(&String::from_utf8_lossy(&bytes), &os::boot()?),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error),
    };
    clues.map(Some).map_err(|cause| failed("read the process record", path, cause))
}

fn parse(text: &str, this_boot: &str) -> io::Result<Vec<Clue>> {
    let mut lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let mut header = lines.next().unwrap_or_default().split(' ');
    match (header.next(), header.next().and_then(|version| version.parse().ok()), header.next()) {
        (Some(FORMAT), Some(VERSION), Some(boot)) if boot == this_boot => {
            Ok(lines.filter_map(Clue::parse).collect())
        }
        (Some(FORMAT), Some(version), _) if version > VERSION => Err(io::Error::new(
            ErrorKind::Unsupported,
            format!("a newer Toki wrote it (version {version}); upgrade this one"),
        )),
        _ => Ok(Vec::new()),
    }
}
