//! Decides how many suites run at once, by the machine's load and memory. The number of cores says
//! little, since one suite may use them all and another mostly waits.

use std::{
    thread,
    time::{Duration, Instant},
};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The suites that run at once however busy the processors are.
const LEAST: usize = 4;
const MOST_PER_CORE: usize = 4;
/// The share of the processors' time below which the pool grows.
const BUSY: f32 = 0.9;
/// The share of the memory that must be free for a suite to start beside another.
const FREE_MEMORY: f64 = 0.25;

/// The size of the pool, which follows the load.
pub(super) struct PoolSize {
    /// None if the system tells nothing.
    system: Option<System>,
    measured: Instant,
    cores: usize,
    size: usize,
    has_memory: bool,
}

impl PoolSize {
    /// The time between two measurements.
    pub(super) const INTERVAL: Duration = Duration::from_millis(200);

    pub(super) fn new() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let mut system = System::new().ok();
        let has_memory = system.as_mut().is_none_or(|system| measure(system).1);
        Self { system, measured: Instant::now(), cores, size: LEAST, has_memory }
    }

    /// Returns how many suites may be running now.
    pub(super) fn current(&mut self) -> usize {
        if let Some(system) =
            self.system.as_mut().filter(|_| self.measured.elapsed() >= Self::INTERVAL)
        {
            let busy;
            (busy, self.has_memory) = measure(system);
            (self.size, self.measured) = (next_size(self.size, self.cores, busy), Instant::now());
        }
        if self.has_memory { self.size } else { 1 }
    }
}

/// Returns the share of the processors' time that was used since the last call, and whether enough
/// of the machine's memory and of this cgroup's is free.
fn measure(system: &mut System) -> (f32, bool) {
    system.refresh_cpu_usage();
    system.refresh_memory();
    let of_cgroup = sysinfo::get_current_pid().ok().and_then(|pid| {
        let own = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(own, false, ProcessRefreshKind::nothing());
        let limits = system.process(pid)?.cgroup_limits()?;
        Some((limits.total_memory.saturating_sub(limits.rss), limits.total_memory))
    });
    let mut memories =
        of_cgroup.into_iter().chain([(system.available_memory(), system.total_memory())]);
    let has_memory = memories.all(|(free, total)| free as f64 >= FREE_MEMORY * total as f64);
    (system.global_cpu_usage() / 100.0, has_memory)
}

/// Adds a suite for every two idle cores, and takes one away while none is idle.
fn next_size(size: usize, cores: usize, busy: f32) -> usize {
    let size = match busy < BUSY {
        true => size + ((1.0 - busy) * cores as f32 / 2.0).ceil() as usize,
        false => size - 1,
    };
    size.clamp(LEAST, MOST_PER_CORE * cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_grows_with_the_idle_cores_and_shrinks_without_any() {
        assert_eq!([0.0, 0.5, 0.89, 0.95].map(|busy| next_size(10, 32, busy)), [26, 18, 12, 9]);
        assert_eq!((next_size(8, 2, 0.0), next_size(4, 2, 1.0), next_size(4, 1, 0.0)), (8, 4, 4));
    }
}
