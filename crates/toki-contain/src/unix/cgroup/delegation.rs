//! Checks that this process's cgroup is delegated to it, and sets it up for running commands.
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
use crate::{Boundary, Enforceable, error::path_error, support::SystemSupport};

/// The child cgroup that the worker moves into, since a cgroup that enables controllers for its
/// children cannot hold a process itself.
const LEAF: &str = "toki-worker";

/// The extended attributes that systemd sets on a cgroup that it has delegated.
const DELEGATION_ATTRIBUTES: [&str; 2] = ["trusted.delegate", "user.delegate"];

/// Takes over this process's cgroup, or says why it cannot be used. Writes nothing unless the
/// cgroup is delegated.
pub(in crate::system) fn claim() -> io::Result<SystemSupport> {
    let cgroup = own_cgroup()?;
    let refuse =
        |why| Err(io::Error::other(format!("its cgroup {} {why}", cgroup.path().display())));
    if !cgroup.is_delegated() {
        return refuse("is not delegated to it");
    }
    if cgroup.is_shared()? {
        return refuse("holds other processes too");
    }
    if !cgroup.has("cgroup.kill") {
        return refuse("cannot be killed as a whole, which needs Linux 5.14");
    }
    cgroup.move_into_leaf()?;
    for stale in cgroup.children().filter_map(|child| Cgroup::at(child.path())) {
        stale.remove();
    }
    for controller in ["+cpu", "+memory", "+pids"] {
        // The trial below shows which controllers were enabled.
        _ = cgroup.write("cgroup.subtree_control", controller);
    }

    let trial = Cgroup::random_in(cgroup.path())?;
    trial.create()?;
    let enforceable = Enforceable::probe(|limits| trial.limit(limits));
    trial.remove();
    Ok(SystemSupport {
        boundary: Boundary::Cgroup,
        enforceable,
        shortfall: format!(
            "its cgroup {} needs the cpu, memory and pids controllers, and swap accounting if the \
             machine swaps",
            cgroup.path().display()
        ),
        delegated_cgroup: Some(cgroup.0),
    })
}

impl Cgroup {
    /// Returns whether this account may manage the cgroup. Root can write to every cgroup, so for
    /// root only systemd's attribute counts.
    fn is_delegated(&self) -> bool {
        let marked = DELEGATION_ATTRIBUTES.iter().any(|name| {
            let mut value = [0];
            getxattr(&self.0, *name, &mut value) == Ok(1) && value == *b"1"
        });
        let me = geteuid();
        let owned = fs::metadata(&self.0).is_ok_and(|folder| folder.uid() == me.as_raw());
        marked || (owned && !me.is_root())
    }

    /// Returns whether another process is in this cgroup or below it. Processes in the cgroups
    /// that an earlier worker created do not count.
    fn is_shared(&self) -> io::Result<bool> {
        let is_ours = |child: &Self| child.0.ends_with(LEAF) || Self::at(&child.0).is_some();
        let is_empty = |child: &Self| child.statistic("cgroup.events", "populated") == Some(0);
        Ok(self.read("cgroup.procs")? != process::id().to_string()
            || self.children().any(|child| !is_ours(&child) && !is_empty(&child)))
    }

    fn move_into_leaf(&self) -> io::Result<()> {
        let leaf = Self(self.0.join(LEAF));
        fs::create_dir_all(&leaf.0)
            .map_err(|cause| path_error("create the cgroup", &leaf.0, cause))?;
        leaf.write("cgroup.procs", "0").inspect_err(|_| leaf.remove())
    }
}

fn own_cgroup() -> io::Result<Cgroup> {
    let read = |path| match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(cause) => Err(path_error("read", path, cause)),
    };
    locate(&read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?)
        .map(Cgroup)
        .ok_or_else(|| io::Error::other("no cgroup v2 hierarchy is mounted where it runs"))
}

/// Returns the folder of a process's cgroup, from the text of its `cgroup` and `mountinfo` files.
/// In a container, a mount may show only part of the hierarchy.
fn locate(memberships: &str, mounts: &str) -> Option<PathBuf> {
    let own = Path::new(memberships.lines().find_map(|line| line.strip_prefix("0::"))?);
    // This is how the kernel shows a cgroup outside this process's namespace.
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
