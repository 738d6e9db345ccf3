//! Sets a cgroup's limits, and reads each one back to learn what the kernel applied.

use std::{fs, io, str::FromStr};

use super::Cgroup;
use crate::Limits;

/// The highest task limit that the kernel accepts, since it cannot have more tasks than this.
const MAX_TASKS: u32 = 4 << 20;

impl Cgroup {
    /// Applies the limits, and returns them as read back: the kernel rounds memory down to pages.
    pub(in crate::system) fn limit(&self, limits: Limits) -> io::Result<Limits> {
        let limit_tasks = |tasks: u32| self.set("pids.max", &tasks.min(MAX_TASKS).to_string());
        Ok(Limits {
            cpu_millis: limits.cpu_millis.map(|millis| self.limit_cpu(millis)).transpose()?,
            memory_bytes: limits.memory_bytes.map(|bytes| self.limit_memory(bytes)).transpose()?,
            tasks: limits.tasks.map(limit_tasks).transpose()?,
        })
    }

    fn limit_cpu(&self, millis: u32) -> io::Result<u32> {
        // A quota is at least a millisecond, so the smallest shares need a longer period.
        let period_ms = if millis < 10 { 1000 } else { 100 };
        let quota_us = u64::from(millis) * period_ms;
        let applied: u64 = self.set("cpu.max", &format!("{quota_us} {}", period_ms * 1000))?;
        u32::try_from(applied / period_ms).map_err(io::Error::other)
    }

    fn limit_memory(&self, bytes: u64) -> io::Result<u64> {
        // If the command could swap, the limit would only slow it down.
        if self.has("memory.swap.max") || machine_swaps() {
            self.set::<u64>("memory.swap.max", "0")?;
        }
        self.set("memory.max", &bytes.to_string())
    }

    /// Writes a control file, reads it back, and returns the first number in it.
    fn set<T: FromStr>(&self, file: &str, value: &str) -> io::Result<T> {
        self.write(file, value)?;
        let applied = self.read(file)?;
        applied.split(' ').next().and_then(|number| number.parse().ok()).ok_or_else(|| {
            let message = format!("the kernel keeps `{applied}` in {file} when given `{value}`");
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })
    }
}

fn machine_swaps() -> bool {
    // The first line is a heading.
    fs::read_to_string("/proc/swaps").is_ok_and(|devices| devices.lines().count() > 1)
}
