//! One command's cgroup (version 2): joining it, reading its statistics, and killing its processes.

#[cfg(target_os = "linux")]
pub(super) mod delegation;
mod limits;

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::{fs::FileExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::Pid,
};

use crate::error::path_error;

/// The prefix of the name of every command's cgroup. No other cgroup is ever killed or removed.
const ATTEMPT_PREFIX: &str = "toki-attempt-";

/// The folder of a cgroup, which may not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    /// Picks a random name under `parent` for a command's cgroup, without creating it.
    pub(super) fn random_in(parent: &Path) -> io::Result<Self> {
        Ok(Self(parent.join(format!("{ATTEMPT_PREFIX}{:016x}", getrandom::u64()?))))
    }

    /// Returns the cgroup at `path`, or `None` if it is not named like a command's cgroup.
    pub(super) fn at(path: &Path) -> Option<Self> {
        path.file_name()?.to_str()?.starts_with(ATTEMPT_PREFIX).then(|| Self(path.into()))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn create(&self) -> io::Result<()> {
        fs::create_dir(&self.0).map_err(|cause| path_error("create the cgroup", &self.0, cause))?;
        // If the kernel killed only the largest process, the others would report a failed test.
        if self.has("memory.oom.group") { self.write("memory.oom.group", "1") } else { Ok(()) }
    }

    /// Makes the command join this cgroup before it executes its first instruction.
    pub(super) fn join_on_exec(&self, command: &mut Command) -> io::Result<()> {
        let path = self.0.join("cgroup.procs");
        let members = File::options().write(true).open(&path);
        let members = members.map_err(|cause| path_error("open", &path, cause))?;
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(move || (&members).write_all(b"0")) };
        Ok(())
    }

    /// Kills every process in and below this cgroup, waits until they are gone, and returns their
    /// pids.
    pub(super) fn kill_all(&self) -> io::Result<Vec<Pid>> {
        let events = match File::open(self.0.join("cgroup.events")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        let members = self.with_descendants().iter().flat_map(Self::members).collect();
        self.write("cgroup.kill", "1")?;
        let mut text = [0; 256];
        loop {
            // Reading the file also arms `poll` for its next change.
            let length = events.read_at(&mut text, 0)?;
            if statistic(&String::from_utf8_lossy(&text[..length]), "populated") == Some(0) {
                return Ok(members);
            }
            let limit = Timespec { tv_sec: 1, tv_nsec: 0 };
            _ = poll(&mut [PollFd::new(&events, PollFlags::PRI)], Some(&limit));
        }
    }

    /// Removes this cgroup and those below it. Failure is ignored: the cgroup is empty, and the
    /// next worker that starts here removes it.
    pub(super) fn remove(&self) {
        for cgroup in self.with_descendants().iter().rev() {
            _ = fs::remove_dir(&cgroup.0);
        }
    }

    /// Returns whether the OOM killer acted in this cgroup, as opposed to one that the command
    /// created below it.
    pub(super) fn ran_out_of_memory(&self) -> bool {
        ["oom_kill", "oom_group_kill"]
            .iter()
            .any(|event| self.statistic("memory.events.local", event) > Some(0))
    }

    /// Returns whether the task limit kept a process or thread from starting.
    pub(super) fn hit_task_limit(&self) -> bool {
        self.statistic("pids.events", "max") > Some(0)
    }

    pub(super) fn cpu(&self) -> Option<Duration> {
        self.statistic("cpu.stat", "usage_usec").map(Duration::from_micros)
    }

    pub(super) fn throttled(&self) -> Option<Duration> {
        self.statistic("cpu.stat", "throttled_usec").map(Duration::from_micros)
    }

    /// Returns the peak memory in bytes, or `None` before Linux 5.19.
    pub(super) fn peak_memory(&self) -> Option<u64> {
        self.read("memory.peak").ok()?.parse().ok()
    }

    /// Returns this cgroup and all below it, parents first.
    fn with_descendants(&self) -> Vec<Self> {
        [self.clone()]
            .into_iter()
            .chain(self.children().flat_map(|child| child.with_descendants()))
            .collect()
    }

    fn children(&self) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|entry| Self(entry.path()))
    }

    fn members(&self) -> Vec<Pid> {
        let pids = self.read("cgroup.procs").unwrap_or_default();
        pids.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    fn has(&self, file: &str) -> bool {
        self.0.join(file).exists()
    }

    fn statistic(&self, file: &str, key: &str) -> Option<u64> {
        statistic(&self.read(file).ok()?, key)
    }

    fn read(&self, file: &str) -> io::Result<String> {
        let path = self.0.join(file);
        let text = fs::read_to_string(&path).map_err(|cause| path_error("read", &path, cause))?;
        Ok(text.trim_end().into())
    }

    fn write(&self, file: &str, value: &str) -> io::Result<()> {
        let path = self.0.join(file);
        File::options()
            .write(true)
            .open(&path)
            .and_then(|mut file| file.write_all(value.as_bytes()))
            .map_err(|cause| path_error(&format!("write `{value}` to"), &path, cause))
    }
}

/// Returns the number on the line `key NUMBER` of a statistics file.
fn statistic(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}
