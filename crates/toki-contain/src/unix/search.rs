//! Finds a run's processes among all of the machine's, and kills them.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use rustix::{
    io::Errno,
    process::{Pid, getpid},
};

use super::{
    Selector,
    cgroup::Cgroup,
    os,
    process::{ProcessIdentity, ProcessInfo},
};

/// Finds and kills the processes of one run, and remembers which it has seen and killed.
#[derive(Default)]
pub(super) struct ProcessSearch {
    /// The process whose descendants match. Only a live supervisor sets this and `group`: after a
    /// crash, a bare pid may belong to another process.
    parent: Option<Pid>,
    /// The process group whose members match.
    group: Option<Pid>,
    /// The markers to search for. A marker is a random number that all of a run's processes
    /// inherit, on Linux, as their soft limit on file locks.
    markers: Vec<u64>,
    /// The processes that are known to belong to the run.
    known: HashSet<ProcessIdentity>,
    killed: HashSet<Pid>,
    /// The processes that this account may not kill.
    survivors: HashSet<ProcessIdentity>,
}

impl ProcessSearch {
    /// Creates a search for the descendants of `parent` and the members of `group`.
    pub(super) fn below(parent: Pid, group: Pid) -> Self {
        Self { parent: Some(parent), group: Some(group), ..Self::default() }
    }

    /// Returns the processes not seen before, and remembers them so that they still match once
    /// their parents have ended.
    pub(super) fn discover(&mut self) -> io::Result<Vec<ProcessIdentity>> {
        let mut found = self.find()?;
        found.retain(|identity| self.known.insert(*identity));
        Ok(found)
    }

    /// Kills every process in a cgroup, including those that have changed to another account.
    pub(super) fn kill_cgroup(&mut self, cgroup: &Cgroup) -> io::Result<()> {
        self.killed.extend(cgroup.kill_all()?);
        Ok(())
    }

    /// Kills matching processes until none is left that this account may kill.
    pub(super) fn kill_all(&mut self) -> io::Result<()> {
        loop {
            let mut found = self.find()?;
            found.retain(|identity| !self.survivors.contains(identity));
            if found.is_empty() {
                return Ok(());
            }
            for &identity in &found {
                self.known.insert(identity);
                match os::kill(identity) {
                    Ok(()) => _ = self.killed.insert(identity.pid),
                    Err(Errno::SRCH) => {}
                    Err(Errno::PERM) => _ = self.survivors.insert(identity),
                    Err(errno) => return Err(errno.into()),
                }
            }
            if let Some(dying) = found.iter().rfind(|identity| self.killed.contains(&identity.pid))
            {
                os::wait_briefly_for(*dying);
            }
        }
    }

    pub(super) fn killed(&self) -> impl Iterator<Item = Pid> {
        self.killed.iter().copied()
    }

    /// Returns the number of processes that this account was not permitted to kill.
    pub(super) fn survivors(&self) -> u32 {
        self.survivors.len() as u32
    }

    /// Returns the matching processes and their descendants, oldest first, so that a parent is
    /// killed before it can react to the death of its child.
    fn find(&self) -> io::Result<Vec<ProcessIdentity>> {
        let me = getpid();
        let mut found = Vec::new();
        let mut others: HashMap<Option<Pid>, Vec<ProcessIdentity>> = HashMap::new();
        for process in os::pids()?.into_iter().filter(|pid| *pid != me).filter_map(os::process) {
            if self.matches(&process) {
                found.push(process.identity);
            } else {
                others.entry(process.parent).or_default().push(process.identity);
            }
        }
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            let children = others.remove(&Some(parent.pid)).unwrap_or_default();
            found.extend(children.into_iter().filter(|child| child.started >= parent.started));
            next += 1;
        }
        found.sort_by_key(|identity| (identity.started, identity.pid.as_raw_nonzero()));
        Ok(found)
    }

    fn matches(&self, process: &ProcessInfo) -> bool {
        self.parent.is_some_and(|parent| process.parent == Some(parent))
            || self.group.is_some_and(|group| process.group == Some(group))
            || self.known.contains(&process.identity)
            || self.markers.iter().any(|marker| os::has_marker(process.identity.pid, *marker))
    }
}

/// Kills the processes that the selectors match, removes their cgroups, and returns the number
/// killed.
pub(crate) fn kill_matching(selectors: Vec<Selector>) -> io::Result<u32> {
    let mut search = ProcessSearch::default();
    for selector in selectors {
        match selector {
            Selector::Cgroup(cgroup) => {
                search.kill_cgroup(&cgroup)?;
                cgroup.remove();
            }
            Selector::Marker(marker) => search.markers.push(marker),
            Selector::Process(identity) => _ = search.known.insert(identity),
        }
    }
    search.kill_all()?;
    Ok(search.killed().count() as u32)
}
