//! The command and its descendants, as the supervisor holds them.

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::ExitStatus,
    thread,
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, getpid, kill_process_group, wait},
};

use super::{Clue, cgroup::Cgroup, detach, os, search::Search};
use crate::{Limits, launch::Plan, record::Record};

pub(super) struct Tree {
    /// It leads the command's session and process group.
    main: Pid,
    status: Option<ExitStatus>,
    pub(super) cgroup: Option<Cgroup>,
    pub(super) limits: Limits,
    search: Search,
    record: Record,
}

/// What clearing a tree found.
pub(super) struct Remains {
    /// `None` if the main process is among the survivors.
    pub(super) status: Option<ExitStatus>,
    pub(super) leftovers: u32,
    pub(super) survivors: u32,
}

impl Tree {
    pub(super) fn start(plan: &Plan) -> io::Result<Self> {
        let mut command = plan.command();
        command.arg0(&plan.program);
        detach(&mut command)?;
        // Written first, so that nothing ever runs unrecorded.
        let mut record = Record::create(Path::new(&plan.record))?;
        if let Some(clue) = os::enclose(&mut command)? {
            record.add(clue)?;
        }
        let cgroup = plan.subtree.as_ref().map(|it| Cgroup::name_in(it.as_ref())).transpose()?;
        let mut limits = Limits::default();
        if let Some(cgroup) = &cgroup {
            record.add(Clue::Cgroup(cgroup.clone()))?;
            cgroup.create()?;
            limits = cgroup.limit(plan.limits)?;
            cgroup.admit(&mut command)?;
        }

        let main = Pid::from_child(&command.spawn().map_err(|cause| plan.not_started(cause))?);
        if let Some(process) = os::process(main) {
            // From here on, a clue that cannot be written is no reason to stop the command.
            _ = record.add(Clue::Process(process.identity));
        }
        Ok(Self {
            main,
            status: None,
            cgroup,
            limits,
            search: Search::below(getpid(), main),
            record,
        })
    }

    /// Catches up with the tree, and gives the main process's status once it has ended.
    pub(super) fn observe(&mut self) -> io::Result<Option<ExitStatus>> {
        if os::TRACKING_PERIOD.is_some() {
            for identity in self.search.discover()? {
                _ = self.record.add(Clue::Process(identity));
            }
        }
        self.reap()?;
        Ok(self.status)
    }

    /// Kills whatever still runs, and waits until it is gone.
    pub(super) fn clear(&mut self) -> io::Result<Remains> {
        if let Some(cgroup) = &self.cgroup {
            self.search.empty(cgroup)?;
        } else if self.status.is_none() {
            // One call halts even a group that forks faster than it could be listed.
            _ = kill_process_group(self.main, Signal::STOP);
        }
        // Where orphans are adopted, no children means no descendants, and saves the search.
        if self.reap()? || os::TRACKING_PERIOD.is_some() {
            self.search.kill_all()?;
        }
        while self.reap()? && self.search.survivors() == 0 {
            // A child forked and left while the processes were being listed.
            thread::sleep(Duration::from_millis(1));
            self.search.kill_all()?;
        }
        Ok(Remains {
            status: self.status,
            leftovers: self.search.killed().filter(|pid| *pid != self.main).count() as u32,
            survivors: self.search.survivors(),
        })
    }

    /// Removes the traces of a tree that has been cleared and measured.
    pub(super) fn remove(self) {
        if let Some(cgroup) = self.cgroup {
            cgroup.remove();
        }
        self.record.remove();
    }

    /// Collects the children that have ended, and says whether any remain.
    fn reap(&mut self) -> io::Result<bool> {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.main => {
                    self.status.get_or_insert(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return Ok(true),
                Err(Errno::CHILD) => return Ok(false),
                Err(errno) => return Err(errno.into()),
            }
        }
    }
}
