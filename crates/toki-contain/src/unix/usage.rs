//! Measures what a process tree used: from its cgroup if it had one, and otherwise by `getrusage`.

use std::{mem::MaybeUninit, time::Duration};

use super::{cgroup::Cgroup, os};
use crate::{Figure, Scope, Usage};

/// Returns the resources that the tree used. Call it once the tree is gone.
pub(super) fn usage(wall: Duration, cgroup: Option<&Cgroup>) -> Usage {
    let collected = collected();
    let cpu = collected.map(|usage| duration(usage.ru_utime) + duration(usage.ru_stime));
    let resident = collected.map(|usage| usage.ru_maxrss as u64 * os::RESIDENT_SIZE_UNIT);
    // A cgroup's `io.stat` misses writes that are still cached, and counts stacked devices twice.
    let storage = |blocks: fn(libc::rusage) -> libc::c_long| {
        let bytes = blocks(collected?) as u64 * os::storage_block_size()?;
        Some(Figure::partial(bytes, Scope::Collected))
    };
    Usage {
        wall: Figure::complete(wall, Scope::MainProcess),
        cpu: (cgroup.and_then(Cgroup::cpu).map(|cpu| Figure::complete(cpu, Scope::Tree)))
            .or(cpu.map(|cpu| Figure::partial(cpu, Scope::Collected))),
        peak_memory: match cgroup.and_then(Cgroup::peak_memory) {
            Some(bytes) => Some(Figure::complete(bytes, Scope::Tree)),
            None => (resident.filter(|bytes| *bytes > 0))
                .map(|bytes| Figure::partial(bytes, Scope::LargestProcess)),
        },
        read_bytes: storage(|usage| usage.ru_inblock),
        written_bytes: storage(|usage| usage.ru_oublock),
    }
}

/// Returns the usage of the children that this process has waited for, and of those that they
/// waited for.
fn collected() -> Option<libc::rusage> {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: a call that succeeds has filled the structure.
    unsafe {
        (libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr()) == 0)
            .then(|| usage.assume_init())
    }
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}
