//! One command's cgroup (version 2): joining it, reading its accounts, and emptying it.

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

use crate::failed;

/// How the name of every command's cgroup starts. No other cgroup is ever killed or removed.
const ATTEMPT: &str = "toki-attempt-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    /// A name that no run has had. Nothing is made yet.
    pub(super) fn name_in(subtree: &Path) -> io::Result<Self> {
        Ok(Self(subtree.join(format!("{ATTEMPT}{:016x}", getrandom::u64()?))))
    }

    /// `None` unless the path is that of a command's cgroup.
    pub(super) fn at(path: &Path) -> Option<Self> {
        path.file_name()?.to_str()?.starts_with(ATTEMPT).then(|| Self(path.into()))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn create(&self) -> io::Result<()> {
        fs::create_dir(&self.0).map_err(|cause| failed("create the cgroup", &self.0, cause))?;
        // If the kernel killed only the largest process, the others would report a failed test.
        if self.has("memory.oom.group") { self.write("memory.oom.group", "1") } else { Ok(()) }
    }

    /// Has the command join before its first instruction.
    pub(super) fn admit(&self, command: &mut Command) -> io::Result<()> {
        let path = self.0.join("cgroup.procs");
        let members = File::options().write(true).open(&path);
        let members = members.map_err(|cause| failed("open", &path, cause))?;
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(move || (&members).write_all(b"0")) };
        Ok(())
    }

    /// Kills every process in it and below it, waits until they are gone, and gives their pids.
    pub(super) fn kill_all(&self) -> io::Result<Vec<Pid>> {
        let events = match File::open(self.0.join("cgroup.events")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        let members = self.family().iter().flat_map(Self::members).collect();
        self.write("cgroup.kill", "1")?;
        let mut text = [0; 256];
        loop {
            // Reading also asks to be told of the next change.
            let length = events.read_at(&mut text, 0)?;
            if count(&String::from_utf8_lossy(&text[..length]), "populated") == Some(0) {
                return Ok(members);
            }
            let limit = Timespec { tv_sec: 1, tv_nsec: 0 };
            _ = poll(&mut [PollFd::new(&events, PollFlags::PRI)], Some(&limit));
        }
    }

    /// One that stays holds nothing, and goes when a worker next starts here.
    pub(super) fn remove(&self) {
        for cgroup in self.family().iter().rev() {
            _ = fs::remove_dir(&cgroup.0);
        }
    }

    /// Whether the kernel killed for memory here, not in a cgroup that the command made for itself.
    pub(super) fn ran_out_of_memory(&self) -> bool {
        ["oom_kill", "oom_group_kill"]
            .iter()
            .any(|event| self.count("memory.events.local", event) > Some(0))
    }

    pub(super) fn refused_a_task(&self) -> bool {
        self.count("pids.events", "max") > Some(0)
    }

    pub(super) fn cpu(&self) -> Option<Duration> {
        self.count("cpu.stat", "usage_usec").map(Duration::from_micros)
    }

    pub(super) fn throttled(&self) -> Option<Duration> {
        self.count("cpu.stat", "throttled_usec").map(Duration::from_micros)
    }

    /// Linux keeps this from 5.19 on.
    pub(super) fn peak_memory(&self) -> Option<u64> {
        self.read("memory.peak").ok()?.parse().ok()
    }

    /// This cgroup and all below it, parents first.
    fn family(&self) -> Vec<Self> {
        [self.clone()].into_iter().chain(self.children().flat_map(|child| child.family())).collect()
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

    fn count(&self, file: &str, key: &str) -> Option<u64> {
        count(&self.read(file).ok()?, key)
    }

    fn read(&self, file: &str) -> io::Result<String> {
        let path = self.0.join(file);
        let text = fs::read_to_string(&path).map_err(|cause| failed("read", &path, cause))?;
        Ok(text.trim_end().into())
    }

    fn write(&self, file: &str, value: &str) -> io::Result<()> {
        let path = self.0.join(file);
        File::options()
            .write(true)
            .open(&path)
            .and_then(|mut file| file.write_all(value.as_bytes()))
            .map_err(|cause| failed(&format!("write `{value}` to"), &path, cause))
    }
}

/// The number on the line `key NUMBER`.
fn count(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}
