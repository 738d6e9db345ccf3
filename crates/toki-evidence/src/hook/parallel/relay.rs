//! Runs one queued suite, and passes its output to the collector between tags.

use std::{
    io::{self, PipeReader, Read, Write},
    path::Path,
    process::{Command, ExitStatus},
    sync::mpsc::{self, Sender},
    thread,
};

use toki_model::Stream;

use super::queue::QueuedSuite;
use crate::{
    hook::{Hook, Tag, status},
    output::{Finder, Piece},
};

/// Runs the suite, and returns once all that it printed has been passed on.
pub(super) fn run(folder: &Path, place: usize, queued: &QueuedSuite) -> io::Result<ExitStatus> {
    let (send_drained, drained) = mpsc::channel();
    let open = |stream| {
        let (reader, writer) = io::pipe()?;
        let (folder, drained) = (folder.to_owned(), send_drained.clone());
        // The thread goes on for as long as a process that the suite leaves has the pipe.
        thread::Builder::new().spawn(move || relay(reader, &folder, place, stream, drained))?;
        io::Result::Ok(writer)
    };
    let (stdout, stderr) = (open(Stream::Stdout)?, open(Stream::Stderr)?);
    let mut command = Command::new(Hook::Queued.path(folder));
    command.arg(place.to_string()).current_dir(&queued.directory);
    command.env_clear().envs(queued.environment.iter().cloned());
    command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let ended = status(command);

    drop(send_drained);
    for mut pipe in [stdout, stderr] {
        // A test that made its pipe non-blocking may have left it full.
        while pipe
            .write_all(&end_marker(folder))
            .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
        {
            thread::yield_now();
        }
    }
    _ = drained.recv();
    ended
}

/// Passes on all that arrives, and drops `drained` when the end marker has.
fn relay(mut pipe: PipeReader, folder: &Path, place: usize, stream: Stream, drained: Sender<()>) {
    let (mut finder, mut drained) = (Finder::new(end_marker(folder)), Some(drained));
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = pipe.read(&mut buffer) {
        finder.push(&buffer[..length], |piece| match piece {
            Piece::Other(bytes) => send(folder, place, stream, bytes),
            Piece::Needle(_) => drop(drained.take()),
        });
    }
}

/// Sends bytes to the collector as a suite's output.
pub(super) fn send(folder: &Path, place: usize, stream: Stream, bytes: &[u8]) {
    if !bytes.is_empty() {
        let [before, after] =
            [Tag::From(place, stream), Tag::FromCommand].map(|it| it.bytes(folder));
        _ = io::stderr().write_all(&[&before, bytes, &after].concat());
    }
}

fn end_marker(folder: &Path) -> Vec<u8> {
    [b"\0", folder.as_os_str().as_encoded_bytes(), b"\0ended"].concat()
}
