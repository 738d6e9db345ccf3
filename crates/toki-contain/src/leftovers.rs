//! Kills what a run left behind when its worker and its supervisor both died.

use std::{fs, io, path::Path};

use crate::{record, system};

/// Kills the processes that the process record at `record` identifies, waits until they are gone,
/// and returns how many there were.
///
/// Processes are left only if the worker and the supervisor were both killed. A missing or partly
/// written record is not an error; one from a newer Toki is [`io::ErrorKind::Unsupported`].
pub fn kill_leftovers(record: &Path) -> io::Result<u32> {
    let Some(selectors) = record::read(record)? else { return Ok(0) };
    let killed = system::kill_matching(selectors)?;
    // A failure to remove the record is harmless: every matching process that could be killed is
    // already gone.
    _ = fs::remove_file(record);
    Ok(killed)
}
