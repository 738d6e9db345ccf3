//! Finds a run's processes among all of the machine's, and kills them.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use rustix::{
    io::Errno,
    process::{Pid, getpid},
};

use super::{Clue, cgroup::Cgroup, os};

/// Names one process: a later one may get the same pid, but not the same start time too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(super) pid: Pid,
    pub(super) started: u64,
}

/// A process that has not ended.
pub(super) struct Process {
    pub(super) identity: Identity,
    pub(super) parent: Option<Pid>,
    pub(super) group: Option<Pid>,
}

#[derive(Default)]
pub(super) struct Search {
    /// Only a live supervisor has these two: bare pids prove nothing after a crash.
    parent: Option<Pid>,
    group: Option<Pid>,
    marks: Vec<u64>,
    known: HashSet<Identity>,
    killed: HashSet<Pid>,
    survivors: HashSet<Identity>,
}

impl Search {
    /// Looks for the descendants of `parent` and the members of `group`.
    pub(super) fn below(parent: Pid, group: Pid) -> Self {
        Self { parent: Some(parent), group: Some(group), ..Self::default() }
    }

    /// Gives the processes not seen before, and remembers them for when their parents have gone.
    pub(super) fn discover(&mut self) -> io::Result<Vec<Identity>> {
        let mut found = self.find()?;
        found.retain(|identity| self.known.insert(*identity));
        Ok(found)
    }

    /// One stroke kills all in a cgroup, whichever account they have moved to.
    pub(super) fn empty(&mut self, cgroup: &Cgroup) -> io::Result<()> {
        self.killed.extend(cgroup.kill_all()?);
        Ok(())
    }

    /// Returns once nothing is left that this account may kill.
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
                os::pause_for(*dying);
            }
        }
    }

    pub(super) fn killed(&self) -> impl Iterator<Item = Pid> {
        self.killed.iter().copied()
    }

    pub(super) fn survivors(&self) -> u32 {
        self.survivors.len() as u32
    }

    /// The matching processes and their descendants, oldest first, so that a parent is killed
    /// before it can react to the death of its child.
    fn find(&self) -> io::Result<Vec<Identity>> {
        let me = getpid();
        let mut found = Vec::new();
        let mut others: HashMap<Option<Pid>, Vec<Identity>> = HashMap::new();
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

    fn matches(&self, process: &Process) -> bool {
        self.parent.is_some_and(|parent| process.parent == Some(parent))
            || self.group.is_some_and(|group| process.group == Some(group))
            || self.known.contains(&process.identity)
            || self.marks.iter().any(|mark| os::has_mark(process.identity.pid, *mark))
    }
}

pub(crate) fn kill_matching(clues: Vec<Clue>) -> io::Result<u32> {
    let mut search = Search::default();
    for clue in clues {
        match clue {
            Clue::Cgroup(cgroup) => search.empty(&cgroup).map(|()| cgroup.remove())?,
            Clue::Mark(mark) => search.marks.push(mark),
            Clue::Process(identity) => _ = search.known.insert(identity),
        }
    }
    search.kill_all()?;
    Ok(search.killed().count() as u32)
}
