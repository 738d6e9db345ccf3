//! Writes to stdout and remembers a failed write, so that the program does not exit 0 after one.

use std::{
    io::{self, Write},
    path::Path,
    sync::OnceLock,
};

use toki_model::Problem;

static WRITE_ERROR: OnceLock<Problem> = OnceLock::new();

/// Writes and flushes `bytes`. An error is only recorded, since a run must still be followed to its
/// end. A closed pipe, as from `head`, is not an error.
pub(crate) fn print(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        _ = WRITE_ERROR.set(Problem::io("write to", Path::new("stdout"), &error));
    }
}

/// Returns the error of the first write that failed, if any did.
pub(crate) fn lost_output() -> Option<&'static Problem> {
    WRITE_ERROR.get()
}
