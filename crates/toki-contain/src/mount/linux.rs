//! Enters a mount namespace on Linux, and builds its root.

use std::{
    ffi::OsStr,
    fs, io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
};

use rustix::{
    fs::{Access, AtFlags, CWD, FileType, Mode, accessat, chmod, mkdirat, mknodat, symlinkat},
    io::Errno,
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags,
        MoveMountFlags, OpenTreeFlags, fsconfig_create, fsmount, fsopen, mount_change,
        mount_remount, move_mount, open_tree,
    },
    process::{chroot, fchdir, getegid, geteuid},
    thread::{
        CapabilitySet, CapabilitySets, UnshareFlags, capabilities, set_capabilities, unshare_unsafe,
    },
};

use crate::{error::path_error, executable::own_executable};

/// Whether this kind of system has mount namespaces.
pub(crate) const SUPPORT: Result<(), &str> = Ok(());

/// The settings in `/proc/sys` that forbid user namespaces: each one's name, the value that
/// forbids, and what to do about it.
const RESTRICTIONS: [(&str, &str, &str); 3] = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces here, so install Toki's profile, deploy/apparmor/toki",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "set the sysctl kernel.unprivileged_userns_clone to 1",
    ),
    ("user/max_user_namespaces", "0", "raise the sysctl user.max_user_namespaces"),
];

/// Enters a namespace that has `folder` at `path`, and a link to this program at `executable`.
pub(super) fn enter(folder: &Path, path: &Path, executable: &Path) -> io::Result<()> {
    let name = path.file_name().filter(|_| path.parent() == Some(Path::new("/")));
    let Some(name) = name else {
        let cause =
            io::Error::new(io::ErrorKind::InvalidInput, "it is not directly below the root");
        return Err(path_error("mount a folder at", path, cause));
    };
    let real_mode = fs::metadata("/")?.mode();
    let writable = accessat(CWD, "/", Access::WRITE_OK, AtFlags::EACCESS);

    let has_user_namespace = unshare()?;
    let root = empty_root().map_err(|errno| failure("mount a new root", errno))?;
    bind(folder, true, &root, name).map_err(|cause| path_error("mount", folder, cause))?;
    symlinkat(own_executable()?, &root, executable.file_name().unwrap_or_default())?;
    for entry in fs::read_dir("/").map_err(|cause| path_error("list", "/", cause))? {
        let entry = entry?;
        // In a nested run of the same project, these two are the outer run's.
        if entry.path() == path || entry.path() == executable {
            continue;
        }
        match replicate(&entry, &root) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            result => result.map_err(|cause| path_error("mount", entry.path(), cause))?,
        }
    }
    // The new root covers the old one, so this process does not count as confined by `chroot`, and
    // may make further namespaces. `pivot_root` would need an unmount, which waits for every
    // processor, and fails on a root that is an initramfs.
    fchdir(&root).and_then(|()| chroot(".")).map_err(|errno| failure("change the root", errno))?;

    // A write to `/` succeeds or fails as it would on the real root. This account owns the new one.
    chmod("/", Mode::from_raw_mode(if writable.is_ok() { real_mode } else { 0o555 }))?;
    if writable == Err(Errno::ROFS) {
        mount_remount("/", MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    if has_user_namespace {
        // A process may follow `/proc/PID/exe` only if it has every capability that PID has.
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
    }
    Ok(())
}

/// Moves this process into a new mount namespace. Returns whether that took a user namespace, in
/// which only this process's own user and group are mapped.
fn unshare() -> io::Result<bool> {
    // Root keeps its power over other accounts' files and processes only outside a user namespace.
    let is_privileged = !capabilities(None)?.effective.is_empty();
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let (flags, doing) = match is_privileged {
        true => (UnshareFlags::NEWNS, "create a mount namespace"),
        false => (UnshareFlags::NEWNS | UnshareFlags::NEWUSER, "create a user namespace"),
    };
    // SAFETY: only unsharing the table of file descriptors is unsafe.
    unsafe { unshare_unsafe(flags) }.map_err(|errno| failure(doing, errno))?;
    if !is_privileged {
        for (path, text) in [
            ("/proc/self/setgroups", "deny".to_owned()),
            ("/proc/self/uid_map", format!("{user} {user} 1")),
            ("/proc/self/gid_map", format!("{group} {group} 1")),
        ] {
            fs::write(path, text).map_err(|cause| path_error("write", path, cause))?;
        }
    }
    Ok(!is_privileged)
}

/// Mounts an empty file system over `/`, and returns it. Paths still start from the old root.
fn empty_root() -> Result<OwnedFd, Errno> {
    // The machine's later mounts still reach this namespace, but none goes the other way.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let context = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    let root = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    move_mount(&root, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    Ok(root)
}

/// Makes an entry of the real root appear in the new one.
fn replicate(entry: &fs::DirEntry, root: &OwnedFd) -> io::Result<()> {
    let kind = entry.file_type()?;
    if kind.is_symlink() {
        Ok(symlinkat(fs::read_link(entry.path())?, root, entry.file_name())?)
    } else {
        bind(&entry.path(), kind.is_dir(), root, &entry.file_name())
    }
}

/// Mounts `source`, with every mount below it, at `name` in `root`.
fn bind(source: &Path, is_folder: bool, root: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_NO_AUTOMOUNT;
    let tree = open_tree(CWD, source, flags)?;
    if is_folder {
        mkdirat(root, name, Mode::empty())?;
    } else {
        mknodat(root, name, FileType::RegularFile, Mode::empty(), 0)?;
    }
    Ok(move_mount(&tree, "", root, name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn failure(doing: &str, errno: Errno) -> io::Error {
    io::Error::other(format!("cannot {doing}: {errno}"))
}

/// Returns what an operator can do, on a machine where entering a mount has failed.
pub(crate) fn remedy() -> &'static str {
    if capabilities(None).is_ok_and(|sets| !sets.effective.is_empty()) {
        return "give the worker CAP_SYS_ADMIN and CAP_SYS_CHROOT, or run it as an ordinary user \
                who may create user namespaces";
    }
    let is_set = |name: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(name)).is_ok_and(|text| text.trim() == value)
    };
    match RESTRICTIONS.iter().find(|(name, value, _)| is_set(name, value)) {
        Some((_, _, remedy)) => remedy,
        None => {
            "on Linux 5.2 or later, allow user and mount namespaces in the container's seccomp and \
             AppArmor profiles, or in the service's `RestrictNamespaces=`"
        }
    }
}
