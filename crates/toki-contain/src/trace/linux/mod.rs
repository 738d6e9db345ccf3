//! Traces a command with a seccomp filter that notifies this process.

mod calls;
mod filter;
mod listener;
mod loader;
mod process;
mod sockets;

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    panic::resume_unwind,
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
};

pub(super) use self::sockets::is_port_unused;
use self::{listener::Listener, sockets::OwnSockets};
use super::{
    event::{PathEvent, Traced, Watched},
    preload::Preload,
};

pub(super) fn trace(
    mut command: Command,
    responder: &Path,
    watched: Watched,
    preload: Option<&Preload>,
    on_event: &mut dyn FnMut(PathEvent),
) -> io::Result<Traced> {
    let variables = preload.and_then(loader::variables);
    let (ended, ended_writer) = io::pipe()?;
    let (send_listener, listener) = mpsc::sync_channel(1);
    // A filter belongs to one thread and to what that starts. This thread ends once the command
    // runs, so that the command's processes are the filter's only users.
    let starter = thread::spawn(move || {
        let installed = filter::install(watched);
        // Otherwise this process may itself be traced, by a tracer that wants other paths.
        if installed.is_ok() {
            command.envs(variables.into_iter().flatten());
        }
        _ = send_listener.send(installed);
        command.spawn()
    });
    let waiter = thread::spawn(move || {
        let _closed_at_the_end = ended_writer;
        starter.join().unwrap_or_else(|panic| resume_unwind(panic))?.wait()
    });

    let mut gap = None;
    let mut sockets = (watched == Watched::PathsAndSockets).then(OwnSockets::default);
    match listener.recv().map_err(io::Error::other)? {
        Ok(listener) => {
            let has_users = listener.answer_until(Some(ended.as_fd()), |call| {
                if let Err(why) = calls::decode(call, sockets.as_mut(), on_event) {
                    gap.get_or_insert(why);
                }
            })?;
            if has_users {
                start_responder(responder, listener.into())?;
                if watched == Watched::PathsAndSockets {
                    gap.get_or_insert_with(|| "it left a process running".to_owned());
                }
            }
        }
        Err(error) => gap = Some(format!("a seccomp filter cannot be installed: {error}")),
    }
    let status = waiter.join().unwrap_or_else(|panic| resume_unwind(panic))?;
    Ok(Traced { status, gap, unused_ports: sockets.unwrap_or_default().unused_ports })
}

/// Starts the responder with the listener as its input. It gets none of this process's output,
/// whose reader may be waiting for the end of it.
fn start_responder(responder: &Path, listener: OwnedFd) -> io::Result<()> {
    let mut command = Command::new(responder);
    command.stdin(listener).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop)
}

pub(super) fn respond() {
    // With any other input, the first request to the kernel fails.
    if let Ok(input) = io::stdin().as_fd().try_clone_to_owned() {
        _ = Listener::new(input).answer_until(None, |_| {});
    }
}

pub(super) fn check_tracing(program: &Path, responder: &str) -> Result<(), String> {
    let mut command = Command::new(program);
    command.arg0(responder).stdin(Stdio::null());
    // The program has no descendants, so no responder is ever started.
    match trace(command, Path::new(""), Watched::Paths, None, &mut |_| {}) {
        Ok(traced) => traced.gap.map_or(Ok(()), Err),
        Err(error) => Err(format!("a traced program cannot run: {error}")),
    }
}
