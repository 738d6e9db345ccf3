//! The table of system calls that use paths, or that hide such uses from the tracer.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read as _},
    iter,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, c_long, seccomp_notif};

use super::{
    process::Process,
    sockets::{Address, OwnSockets},
};
use crate::trace::event::{
    PathEvent,
    PathUse::{self, Create, List, Lookup, Read, RenameTo, Write},
    Watched,
};

/// This machine's `AUDIT_ARCH_…`. A program of another architecture numbers its calls differently.
pub(super) const ARCHITECTURE: u32 =
    if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// The bit that marks the calls of the x32 ABI, which shares x86-64's architecture.
pub(super) const X32_CALL: u32 = 0x4000_0000;

/// The number of `renameat`, which `libc` lacks for AArch64.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

const FOLLOW: bool = true;
const NO_FOLLOW: bool = false;

type Decoder = fn(&mut Call<'_>) -> io::Result<()>;

const CALLS: &[(c_long, Decoder)] = &[
    (libc::SYS_openat, |c| c.open(c.at(0), c.args[2])),
    (libc::SYS_openat2, |c| c.open(c.at(0), c.number_at(c.args[2])?)),
    (libc::SYS_newfstatat, |c| c.report(c.at(0), Read, !c.has(3, AT_SYMLINK_NOFOLLOW))),
    (libc::SYS_statx, |c| c.report(c.at(0), Read, !c.has(2, AT_SYMLINK_NOFOLLOW))),
    (libc::SYS_readlinkat, |c| c.report(c.at(0), Lookup, NO_FOLLOW)),
    (libc::SYS_faccessat, |c| c.report(c.at(0), Lookup, FOLLOW)),
    (libc::SYS_faccessat2, |c| c.report(c.at(0), Lookup, FOLLOW)),
    (libc::SYS_chdir, |c| c.report(c.path(0), Lookup, FOLLOW)),
    (libc::SYS_execve, |c| c.execute(c.path(0))),
    (libc::SYS_execveat, |c| c.execute(c.at(0))),
    (libc::SYS_getdents64, |c| c.list()),
    (libc::SYS_mkdirat, |c| c.report(c.at(0), Create, NO_FOLLOW)),
    (libc::SYS_mknodat, |c| c.report(c.at(0), Create, NO_FOLLOW)),
    (libc::SYS_symlinkat, |c| c.report(c.at(1), Create, NO_FOLLOW)),
    (libc::SYS_linkat, |c| c.link(c.at(0), c.at(2), c.has(4, AT_SYMLINK_FOLLOW))),
    (SYS_RENAMEAT, |c| c.rename(c.at(0), c.at(2))),
    (libc::SYS_renameat2, |c| c.rename(c.at(0), c.at(2))),
    (libc::SYS_unlinkat, |c| c.report(c.at(0), Write, NO_FOLLOW)),
    (libc::SYS_truncate, |c| c.report(c.path(0), Write, FOLLOW)),
    (libc::SYS_fchmodat, |c| c.report(c.at(0), Write, FOLLOW)),
    (libc::SYS_fchmodat2, |c| c.report(c.at(0), Write, FOLLOW)),
    (libc::SYS_connect, |c| c.reach(c.args[1], c.args[2])),
    (libc::SYS_io_uring_setup, |c| c.hide("it used io_uring")),
    (libc::SYS_open_by_handle_at, |c| c.hide("it opened a file by its handle")),
    (libc::SYS_chroot, |c| c.hide(OTHER_VIEW)),
    (libc::SYS_pivot_root, |c| c.hide(OTHER_VIEW)),
    (libc::SYS_mount, |c| c.hide(OTHER_VIEW)),
    (libc::SYS_move_mount, |c| c.hide(OTHER_VIEW)),
    (libc::SYS_setns, |c| c.hide(OTHER_VIEW)),
];

/// The calls that are stopped only if sockets are watched.
const SOCKET_CALLS: &[(c_long, Decoder)] = &[
    (libc::SYS_bind, |c| c.bind()),
    (libc::SYS_sendto, |c| c.reach(c.args[4], c.args[5])),
    (libc::SYS_sendmsg, |c| c.send_messages(1)),
    (libc::SYS_sendmmsg, |c| c.send_messages(c.args[2] as u32)),
];

const OTHER_VIEW: &str = "it changed its view of the file system";

/// The calls from before the `…at` family, which newer architectures lack.
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, Decoder)] = &[
    (libc::SYS_readlink, |c| c.report(c.path(0), Lookup, NO_FOLLOW)),
    (libc::SYS_open, |c| c.open(c.path(0), c.args[1])),
    (libc::SYS_creat, |c| c.report(c.path(0), Write, FOLLOW)),
    (libc::SYS_stat, |c| c.report(c.path(0), Read, FOLLOW)),
    (libc::SYS_lstat, |c| c.report(c.path(0), Read, NO_FOLLOW)),
    (libc::SYS_access, |c| c.report(c.path(0), Lookup, FOLLOW)),
    (libc::SYS_getdents, |c| c.list()),
    (libc::SYS_mkdir, |c| c.report(c.path(0), Create, NO_FOLLOW)),
    (libc::SYS_mknod, |c| c.report(c.path(0), Create, NO_FOLLOW)),
    (libc::SYS_symlink, |c| c.report(c.path(1), Create, NO_FOLLOW)),
    (libc::SYS_link, |c| c.link(c.path(0), c.path(1), NO_FOLLOW)),
    (libc::SYS_rename, |c| c.rename(c.path(0), c.path(1))),
    (libc::SYS_unlink, |c| c.report(c.path(0), Write, NO_FOLLOW)),
    (libc::SYS_rmdir, |c| c.report(c.path(0), Write, NO_FOLLOW)),
    (libc::SYS_chmod, |c| c.report(c.path(0), Write, FOLLOW)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, Decoder)] = &[];

fn table(watched: Watched) -> impl Iterator<Item = &'static (c_long, Decoder)> {
    let socket_calls = if watched == Watched::Paths { &[] } else { SOCKET_CALLS };
    OLDER_CALLS.iter().chain(CALLS).chain(socket_calls)
}

/// Returns the numbers of the calls that the filter must stop.
pub(super) fn numbers(watched: Watched) -> impl Iterator<Item = c_long> {
    table(watched).map(|(number, _)| *number)
}

/// Reports the paths of a stopped call, or returns why the trace has a gap from here on.
pub(super) fn decode(
    stopped: &seccomp_notif,
    sockets: Option<&mut OwnSockets>,
    on_event: &mut dyn FnMut(PathEvent),
) -> Result<(), String> {
    let known = table(Watched::PathsAndSockets)
        .find(|(number, _)| *number == c_long::from(stopped.data.nr));
    let Some((_, decoder)) = known.filter(|_| stopped.data.arch == ARCHITECTURE) else {
        return Err("it ran a program of another architecture".to_owned());
    };
    let mut call = Call {
        process: Process(stopped.pid),
        args: stopped.data.args,
        sockets,
        on_event,
        gap: None,
    };
    match decoder(&mut call).map_err(|error| (error.raw_os_error(), error)) {
        // With a bad address or descriptor the call itself fails, and a killed process makes none.
        Ok(()) | Err((Some(libc::EFAULT | libc::ENOENT | libc::ESRCH), _)) => {}
        Err((_, error)) => return Err(format!("a traced process cannot be read: {error}")),
    }
    call.gap.map_or(Ok(()), Err)
}

/// Returns the program that a script's `#!` line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    // The kernel reads no more of the line.
    let mut start = [0; 256];
    let length = script.is_file().then(|| File::open(script)?.read(&mut start))?.ok()?;
    let line = start[..length].strip_prefix(b"#!")?.trim_ascii_start();
    line.split(|byte| b" \t\n".contains(byte)).next().map(|it| OsStr::from_bytes(it).into())
}

/// A stopped call that is being decoded.
struct Call<'a> {
    process: Process,
    args: [u64; 6],
    on_event: &'a mut dyn FnMut(PathEvent),
    /// None unless sockets are watched.
    sockets: Option<&'a mut OwnSockets>,
    gap: Option<String>,
}

/// The address of a path, and the descriptor of the folder that it starts from.
#[derive(Clone, Copy)]
struct PathArgument {
    folder: i32,
    address: u64,
}

impl Call<'_> {
    /// Returns the path in argument `index`, which starts from the working directory.
    fn path(&self, index: usize) -> PathArgument {
        PathArgument { folder: AT_FDCWD, address: self.args[index] }
    }

    /// Returns the path that follows the folder's descriptor in argument `index`.
    fn at(&self, index: usize) -> PathArgument {
        PathArgument { folder: self.args[index] as i32, address: self.args[index + 1] }
    }

    fn has(&self, index: usize, flag: i32) -> bool {
        self.args[index] as i32 & flag != 0
    }

    fn number_at(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.process.read(address, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    fn report(&mut self, path: PathArgument, usage: PathUse, follows_link: bool) -> io::Result<()> {
        let path = self.process.path(path.folder, path.address)?;
        (self.on_event)(PathEvent { path, usage, follows_link });
        Ok(())
    }

    fn open(&mut self, path: PathArgument, flags: u64) -> io::Result<()> {
        let has = |flag: i32| flags as i32 & flag != 0;
        // `O_TMPFILE` includes `O_DIRECTORY`, and leaves the folder as it is.
        let writes = has(libc::O_ACCMODE | libc::O_CREAT) && !has(libc::O_DIRECTORY);
        self.report(path, if writes { Write } else { Read }, !has(libc::O_NOFOLLOW))
    }

    /// The kernel opens the interpreter of a script, and that one's, with no call of its own.
    fn execute(&mut self, program: PathArgument) -> io::Result<()> {
        const MOST_PROGRAMS: usize = 6;
        let (first, directory) = (
            self.process.path(program.folder, program.address)?,
            self.process.descriptor(AT_FDCWD)?,
        );
        let programs =
            iter::successors(Some(first), |it| Some(directory.join(interpreter_of(it)?)));
        for path in programs.take(MOST_PROGRAMS) {
            (self.on_event)(PathEvent { path, usage: Read, follows_link: FOLLOW });
        }
        Ok(())
    }

    fn list(&mut self) -> io::Result<()> {
        let path = self.process.descriptor(self.args[0] as i32)?;
        (self.on_event)(PathEvent { path, usage: List, follows_link: FOLLOW });
        Ok(())
    }

    fn link(&mut self, from: PathArgument, to: PathArgument, follows: bool) -> io::Result<()> {
        self.report(from, Read, follows)?;
        self.report(to, Create, NO_FOLLOW)
    }

    fn rename(&mut self, from: PathArgument, to: PathArgument) -> io::Result<()> {
        self.report(from, Write, NO_FOLLOW)?;
        self.report(to, RenameTo, NO_FOLLOW)
    }

    fn bind(&mut self) -> io::Result<()> {
        let address = self.socket_address(self.args[1], self.args[2], Create)?;
        if let Some(sockets) = &mut self.sockets {
            sockets.bind(address);
        }
        Ok(())
    }

    /// Decodes a connection or a message to the address of this length.
    fn reach(&mut self, at: u64, length: u64) -> io::Result<()> {
        let address = self.socket_address(at, length, Lookup)?;
        let (process, descriptor) = (self.process, self.args[0] as i32);
        match self.sockets.as_mut().map(|own| own.cover(process, descriptor, &address)) {
            Some(false) => self.hide(format!("it reached {address}, which it had not opened")),
            // A server on this machine, such as sccache's or Docker's, may read files for its client.
            None if address.is_local_server() => self.hide("it connected to a local server"),
            _ => Ok(()),
        }
    }

    /// Decodes the sending of this many messages, each of which begins with its address and length.
    fn send_messages(&mut self, count: u32) -> io::Result<()> {
        for index in 0..u64::from(count.min(libc::UIO_MAXIOV as u32)) {
            let message = self.args[1].wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
            if let at @ 1.. = self.number_at(message)? {
                self.reach(at, self.number_at(message.wrapping_add(8))?)?;
            }
        }
        Ok(())
    }

    /// Reads an address. If sockets are watched, it notes the call's own, and reports a path.
    fn socket_address(&mut self, at: u64, length: u64, usage: PathUse) -> io::Result<Address> {
        let address = Address::read(self.process, at, length)?;
        if let Some(sockets) = &mut self.sockets {
            sockets.add(self.process, self.args[0] as i32)?;
            if let Address::Path(path) = &address {
                (self.on_event)(PathEvent { path: path.clone(), usage, follows_link: FOLLOW });
            }
        }
        Ok(address)
    }

    /// Notes that this call lets the process use or learn something unseen.
    fn hide(&mut self, how: impl Into<String>) -> io::Result<()> {
        self.gap = Some(how.into());
        Ok(())
    }
}
