//! Starts, watches and kills a command's process tree, inside the supervisor.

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

use super::{Selector, cgroup::Cgroup, detach, os, search::ProcessSearch};
use crate::{Limits, jobserver, launch::LaunchPlan, record::ProcessRecord};

/// A command and its descendants.
pub(super) struct ProcessTree {
    /// The command's first process, which leads its session and process group.
    main: Pid,
    /// The exit status of `main`, once it has been collected.
    status: Option<ExitStatus>,
    pub(super) cgroup: Option<Cgroup>,
    /// The limits as read back from the cgroup.
    pub(super) limits: Limits,
    search: ProcessSearch,
    record: ProcessRecord,
}

/// The result of killing a process tree.
pub(super) struct KillOutcome {
    /// The exit status of the main process, or `None` if it could not be killed.
    pub(super) status: Option<ExitStatus>,
    /// The number of other processes that were killed.
    pub(super) leftovers: u32,
    /// The number of processes that this account may not kill.
    pub(super) survivors: u32,
}

impl ProcessTree {
    pub(super) fn start(plan: &LaunchPlan) -> io::Result<Self> {
        let mut command = plan.command();
        command.arg0(&plan.program);
        detach(&mut command)?;
        if let Some(pipe) = &plan.jobserver {
            jobserver::connect(&mut command, pipe.as_ref())?;
        }
        // The record is written first, so that no process ever runs without one.
        let mut record = ProcessRecord::create(Path::new(&plan.record))?;
        if let Some(selector) = os::adopt_and_mark(&mut command)? {
            record.add(selector)?;
        }
        let cgroup =
            plan.delegated_cgroup.as_ref().map(|it| Cgroup::random_in(it.as_ref())).transpose()?;
        let mut limits = Limits::default();
        if let Some(cgroup) = &cgroup {
            record.add(Selector::Cgroup(cgroup.clone()))?;
            cgroup.create()?;
            limits = cgroup.limit(plan.limits)?;
            cgroup.join_on_exec(&mut command)?;
        }

        let main = Pid::from_child(&command.spawn().map_err(|cause| plan.start_error(cause))?);
        if let Some(process) = os::process(main) {
            // The command is running, and a failure to record it is no reason to stop it.
            _ = record.add(Selector::Process(process.identity));
        }
        Ok(Self {
            main,
            status: None,
            cgroup,
            limits,
            search: ProcessSearch::below(getpid(), main),
            record,
        })
    }

    /// Records new descendants and collects those that have ended. Returns the main process's
    /// status once it has ended.
    pub(super) fn observe(&mut self) -> io::Result<Option<ExitStatus>> {
        if os::POLL_INTERVAL.is_some() {
            for identity in self.search.discover()? {
                _ = self.record.add(Selector::Process(identity));
            }
        }
        self.reap()?;
        Ok(self.status)
    }

    /// Kills whatever still runs, and waits until it is gone.
    pub(super) fn kill_all(&mut self) -> io::Result<KillOutcome> {
        if let Some(cgroup) = &self.cgroup {
            self.search.kill_cgroup(cgroup)?;
        } else if self.status.is_none() {
            // One call stops the whole group, even if it forks faster than it could be listed.
            _ = kill_process_group(self.main, Signal::STOP);
        }
        // Where orphans are adopted, no children means no descendants, so the search is skipped.
        if self.reap()? || os::POLL_INTERVAL.is_some() {
            self.search.kill_all()?;
        }
        while self.reap()? && self.search.survivors() == 0 {
            // A child forked and left while the processes were being listed.
            thread::sleep(Duration::from_millis(1));
            self.search.kill_all()?;
        }
        Ok(KillOutcome {
            status: self.status,
            leftovers: self.search.killed().filter(|pid| *pid != self.main).count() as u32,
            survivors: self.search.survivors(),
        })
    }

    /// Removes the cgroup and the process record. Call it after the usage has been read.
    pub(super) fn remove(self) {
        if let Some(cgroup) = self.cgroup {
            cgroup.remove();
        }
        self.record.remove();
    }

    /// Collects the children that have ended, and returns whether any remain.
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
