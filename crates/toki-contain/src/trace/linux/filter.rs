//! Builds and installs the seccomp filter.

use std::{
    io,
    mem::offset_of,
    os::fd::{FromRawFd, OwnedFd, RawFd},
};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_USER_NOTIF, c_ulong, seccomp_data, sock_filter, sock_fprog,
};

use super::{
    calls::{self, ARCHITECTURE, X32_CALL},
    listener::Listener,
};
use crate::trace::event::Watched;
use crate::trace::preload::library::{
    FACCESSAT, FSTATAT, LINKAT, OPENAT, OPENAT2, STATX, UNLINKAT, UNREPORTED,
};

/// The calls that the preloaded library can mark, through their first argument.
const MARKABLE: [libc::c_long; 7] = [OPENAT, OPENAT2, FSTATAT, STATX, FACCESSAT, UNLINKAT, LINKAT];

/// The calls that `fstat` is made of when they have `AT_EMPTY_PATH`, with the index of their flags.
/// They then examine a descriptor, whose opening was already reported.
const DESCRIPTOR_STATS: [(libc::c_long, usize); 2] =
    [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)];

/// Installs the filter on this thread, for good.
pub(super) fn install(watched: Watched) -> io::Result<Listener> {
    // Without the second flag, a kernel before 5.16 slows all that the filtered processes compute.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // From Linux 5.19, this keeps signals from interrupting a call that the tracer has received.
    let mut optional = libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let program = program(watched);
    loop {
        let error = match load(&program, flags | optional) {
            Ok(listener) => return Ok(Listener::new(listener)),
            Err(error) => error,
        };
        match error.raw_os_error() {
            Some(libc::EINVAL) if optional != 0 => optional = 0,
            Some(libc::EACCES) if !rustix::thread::no_new_privs()? => {
                rustix::thread::set_no_new_privs(true)?;
            }
            _ => return Err(error),
        }
    }
}

fn load(program: &[sock_filter], flags: c_ulong) -> io::Result<OwnedFd> {
    let program = sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads `program`, which points to `len` instructions.
    let result = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: with `NEW_LISTENER`, the result is a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(result as RawFd) })
}

/// Returns a program that notifies for the decoded calls, and for all of another architecture.
fn program(watched: Watched) -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip_unless = |test, value, count| instruction(BPF_JMP | test, value, 0, count);
    let [allow, notify] =
        [SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF].map(|it| instruction(BPF_RET, it, 0, 0));

    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        instruction(BPF_JMP | BPF_JEQ, ARCHITECTURE, 1, 0),
        notify,
        load(offset_of!(seccomp_data, nr)),
        skip_unless(BPF_JSET, X32_CALL, 1),
        notify,
    ];
    let descriptor_stats = DESCRIPTOR_STATS
        .map(|(number, flags)| (number, flags, BPF_JSET, libc::AT_EMPTY_PATH as u32));
    let marked = MARKABLE.map(|number| (number, 0, BPF_JEQ, UNREPORTED as u32));
    // `send` is a `sendto` whose address has no length.
    let send = (libc::SYS_sendto, 5, BPF_JEQ, 0);
    for (number, argument, test, value) in marked.into_iter().chain(descriptor_stats).chain([send])
    {
        program.extend([
            skip_unless(BPF_JEQ, number as u32, 4),
            // Both architectures are little-endian, so this is the argument's low half.
            load(offset_of!(seccomp_data, args) + argument * size_of::<u64>()),
            skip_unless(test, value, 1),
            allow,
            load(offset_of!(seccomp_data, nr)),
        ]);
    }
    for number in calls::numbers(watched) {
        program.extend([skip_unless(BPF_JEQ, number as u32, 1), notify]);
    }
    program.push(allow);
    program
}
