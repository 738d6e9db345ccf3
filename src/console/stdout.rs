//! Standard output, where a write that fails must not pass for one that worked.

use std::{
    io::{self, Write},
    path::Path,
    sync::OnceLock,
};

use toki_model::Problem;

static LOST: OnceLock<Problem> = OnceLock::new();

/// A failure stops nothing, since a run must still be followed to its end. A reader who has seen
/// enough and closed the pipe is no failure at all.
pub(crate) fn print(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        _ = LOST.set(Problem::io("write to", Path::new("stdout"), &error));
    }
}

/// Why some of what was printed did not arrive.
pub(crate) fn lost_output() -> Option<&'static Problem> {
    LOST.get()
}
