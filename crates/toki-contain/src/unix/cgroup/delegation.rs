//! Decides whether this process's cgroup is its own to arrange, and arranges it.
//!
//! ```text
//! the delegated cgroup
//! ├── toki-worker       the worker, its supervisors and its Git commands
//! └── toki-attempt-…    one for each running command
//! ```

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process,
};

use rustix::{fs::getxattr, process::geteuid};

use super::Cgroup;
use crate::{Boundary, Containment, Enforceable, failed};

/// A cgroup that gives controllers to its children can hold no process itself.
const LEAF: &str = "toki-worker";

/// What systemd puts on a cgroup that it has promised to leave alone.
const DELEGATION_MARKS: [&str; 2] = ["trusted.delegate", "user.delegate"];

/// Writes nothing unless the cgroup is delegated. The error says why there is none to use.
pub(in crate::system) fn claim() -> io::Result<Containment> {
    let subtree = own_cgroup()?;
    let refuse =
        |why| Err(io::Error::other(format!("its cgroup {} {why}", subtree.path().display())));
    if !subtree.is_delegated() {
        return refuse("is not delegated to it");
    }
    if subtree.is_shared()? {
        return refuse("holds other processes too");
    }
    if !subtree.has("cgroup.kill") {
        return refuse("cannot be killed as a whole, which needs Linux 5.14");
    }
    subtree.move_into_leaf()?;
    for stale in subtree.children().filter_map(|child| Cgroup::at(child.path())) {
        stale.remove();
    }
    for controller in ["+cpu", "+memory", "+pids"] {
        // The trial shows which of them took.
        _ = subtree.write("cgroup.subtree_control", controller);
    }

    let trial = Cgroup::name_in(subtree.path())?;
    trial.create()?;
    let enforceable = Enforceable::by_trial(|limits| trial.limit(limits));
    trial.remove();
    Ok(Containment {
        boundary: Boundary::Cgroup,
        enforceable,
        shortfall: format!(
            "its cgroup {} needs the cpu, memory and pids controllers, and swap accounting if the \
             machine swaps",
            subtree.path().display()
        ),
        subtree: Some(subtree.0),
    })
}

impl Cgroup {
    /// Root can write to every cgroup, so for root only a mark shows that one was handed over.
    fn is_delegated(&self) -> bool {
        let marked = DELEGATION_MARKS.iter().any(|name| {
            let mut value = [0];
            getxattr(&self.0, *name, &mut value) == Ok(1) && value == *b"1"
        });
        let me = geteuid();
        let owned = fs::metadata(&self.0).is_ok_and(|folder| folder.uid() == me.as_raw());
        marked || (owned && !me.is_root())
    }

    /// What an earlier worker left in the cgroups that it made is not foreign.
    fn is_shared(&self) -> io::Result<bool> {
        let is_ours = |child: &Self| child.0.ends_with(LEAF) || Self::at(&child.0).is_some();
        let is_empty = |child: &Self| child.count("cgroup.events", "populated") == Some(0);
        Ok(self.read("cgroup.procs")? != process::id().to_string()
            || self.children().any(|child| !is_ours(&child) && !is_empty(&child)))
    }

    fn move_into_leaf(&self) -> io::Result<()> {
        let leaf = Self(self.0.join(LEAF));
        fs::create_dir_all(&leaf.0).map_err(|cause| failed("create the cgroup", &leaf.0, cause))?;
        leaf.write("cgroup.procs", "0").inspect_err(|_| leaf.remove())
    }
}

fn own_cgroup() -> io::Result<Cgroup> {
    let read = |path| match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(cause) => Err(failed("read", path, cause)),
    };
    locate(&read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?)
        .map(Cgroup)
        .ok_or_else(|| io::Error::other("no cgroup v2 hierarchy is mounted where it runs"))
}

/// The folder of a process's cgroup. In a container, a mount may show only part of the hierarchy.
fn locate(memberships: &str, mounts: &str) -> Option<PathBuf> {
    let own = Path::new(memberships.lines().find_map(|line| line.strip_prefix("0::"))?);
    // So looks a cgroup outside this process's namespace.
    if own.starts_with("/..") {
        return None;
    }
    mounts.lines().filter(|mount| mount.contains(" - cgroup2 ")).find_map(|mount| {
        let mut fields = mount.split(' ').skip(3);
        let (shown, mount_point) = (fields.next()?, fields.next()?);
        Some(Path::new(mount_point).join(own.strip_prefix(shown).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::locate;

    #[test]
    fn a_cgroup_is_found_only_under_a_version_2_mount_that_shows_it() {
        let whole = "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";
        let part = "30 23 0:26 /box /cg rw - cgroup2 cgroup rw";
        let old = "31 23 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu";
        for (memberships, mounts, expected) in [
            ("1:cpu:/x\n0::/a b/c.service", whole, Some("/sys/fs/cgroup/a b/c.service")),
            ("0::/box/worker", part, Some("/cg/worker")),
            ("0::/boxes", part, None),
            ("0::/../outside", whole, None),
            ("0::/", old, None),
            ("1:cpu:/", whole, None),
        ] {
            assert_eq!(locate(memberships, mounts), expected.map(Into::into), "{memberships}");
        }
    }
}
