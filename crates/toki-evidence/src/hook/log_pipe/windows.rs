//! The log as a plain file that is followed.
//!
//! A named pipe cannot serve: libtest truncates its log after opening it, which a pipe refuses.
//! For the same reason, the command must open the log only once.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::Path,
    process::ExitStatus,
    thread,
    time::{Duration, Instant},
};

use tempfile::{NamedTempFile, TempPath};

use super::{Context, LogLine, micros_since};

/// The pause between looks at the file, which limits the precision of tests' durations.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Pipe {
    path: TempPath,
}

impl Pipe {
    /// Chooses a random name, since Windows soon reuses a process's id. libtest creates the file,
    /// which shows when its tests begin.
    pub(super) fn create(context: &Context<'_>) -> io::Result<Self> {
        let path = NamedTempFile::with_suffix_in(".log", context.folder)?.into_temp_path();
        fs::remove_file(&path)?;
        Ok(Self { path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// What cannot be read is tried again at the next look. Tests that are still without a result
    /// at the end count as missing.
    pub(super) fn run(
        &self,
        run: impl FnOnce() -> io::Result<ExitStatus> + Send,
        take: impl FnMut(LogLine),
    ) -> io::Result<ExitStatus> {
        thread::scope(|scope| {
            let running = scope.spawn(run);
            self.follow(|| running.is_finished(), take);
            running.join().expect("waiting for a program does not panic")
        })
    }

    fn follow(&self, has_ended: impl Fn() -> bool, mut take: impl FnMut(LogLine)) {
        let started = Instant::now();
        let (mut log, mut line) = (None, Vec::new());
        loop {
            // This is asked first, so that the last look follows the last write.
            let has_ended = has_ended();
            log = log.or_else(|| {
                Some((BufReader::new(File::open(&self.path).ok()?), micros_since(started)))
            });
            if let Some((reader, opened_us)) = &mut log {
                while reader.read_until(b'\n', &mut line).is_ok()
                    && let Some(whole) = line.strip_suffix(b"\n")
                {
                    let text = String::from_utf8_lossy(whole).into_owned();
                    take(LogLine { opened_us: *opened_us, at_us: micros_since(started), text });
                    line.clear();
                }
            }
            if has_ended {
                return;
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}
