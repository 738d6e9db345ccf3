//! The file system's clock. Cargo compares file times, and they lag the system's by up to a tick.

use std::{
    fs::{self, File, Metadata},
    io::Write,
    path::PathBuf,
    thread,
    time::{Duration, SystemTime},
};

use toki_model::{IoContext, Result};

pub(crate) const CLOCK_WENT_BACK: &str = "the worker's clock went back";

/// A file that is written to learn the time.
pub(crate) struct Clock(pub(crate) PathBuf);

impl Clock {
    /// Returns the time that [`Clock::now`] last gave, in any process.
    pub(crate) fn last_reading(&self) -> SystemTime {
        fs::metadata(&self.0).map_or(SystemTime::UNIX_EPOCH, |metadata| modified(&metadata))
    }

    fn now(&self) -> Result<SystemTime> {
        let path = &self.0;
        let opened = File::options().write(true).create(true).truncate(false).open(path);
        opened.and_then(|mut file| file.write_all(b"\n")).at("write", path)?;
        Ok(self.last_reading())
    }

    /// Makes whatever is written next count as later than `time`. Returns false if the clock has
    /// gone back, behind that time or its own last reading.
    pub(crate) fn pass(&self, time: SystemTime) -> Result<bool> {
        let (last, now) = (self.last_reading(), self.now()?);
        if now == time {
            self.tick()?;
        }
        Ok(now >= last.max(time))
    }

    /// Waits until whatever is written next counts as later than anything written so far.
    /// Returns the first time that does.
    pub(crate) fn tick(&self) -> Result<SystemTime> {
        let start = self.now()?;
        while self.now()? == start {
            thread::sleep(Duration::from_micros(250));
        }
        Ok(self.last_reading())
    }
}

/// Returns a file's modification time.
pub(crate) fn modified(metadata: &Metadata) -> SystemTime {
    metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Returns when a file was made or last modified. Unlike its ctime, a new link leaves that as it is.
pub(crate) fn last_written(metadata: &Metadata) -> SystemTime {
    metadata.created().unwrap_or(SystemTime::UNIX_EPOCH).max(modified(metadata))
}
