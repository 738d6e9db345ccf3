//! Asks the dynamic loader to load the library of a [`Preload`].

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::trace::preload::{LIBRARY, Preload, library::FOLDERS_VARIABLE};

const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

/// Returns the variables that make a command and its descendants load the library. Returns none if it
/// cannot be loaded, or if another library is preloaded, whose functions this one would bypass.
pub(super) fn variables(preload: &Preload) -> Option<[(&'static OsStr, OsString); 2]> {
    let is_alone =
        env::var_os(PRELOAD_VARIABLE).is_none() && !Path::new("/etc/ld.so.preload").exists();
    let folders = folder_list(preload).filter(|_| is_alone && is_loadable(preload.library))?;
    Some([
        (PRELOAD_VARIABLE.as_ref(), preload.library.into()),
        (OsStr::from_bytes(FOLDERS_VARIABLE.to_bytes()), folders),
    ])
}

fn is_loadable(library: &Path) -> bool {
    // The loader splits its variable at spaces and colons, and expands dollars.
    !library.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
        && library.metadata().is_ok_and(|file| file.len() == LIBRARY.len() as u64)
        && statvfs(library).is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Returns the value of [`FOLDERS_VARIABLE`], unless a folder has the separator in its path.
fn folder_list(preload: &Preload) -> Option<OsString> {
    let watched = preload.watched.iter().map(|folder| ("+", folder.as_os_str()));
    let ignored = preload.ignored.iter().map(|folder| ("-", folder.as_os_str()));
    let mut list = OsString::new();
    for (sign, folder) in watched.chain(ignored) {
        if folder.as_bytes().contains(&b':') {
            return None;
        }
        let separator = if list.is_empty() { "" } else { ":" };
        list.extend([separator.as_ref(), sign.as_ref(), folder]);
    }
    Some(list)
}
