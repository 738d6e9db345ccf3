//! Describes the machine that tests run on.

use std::{sync::LazyLock, thread};

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use toki_model::Machine;

/// Returns this machine's processor, memory and operating system.
pub fn describe() -> Machine {
    static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
        let system = System::new_with_specifics(
            RefreshKind::nothing()
                .with_cpu(CpuRefreshKind::nothing())
                .with_memory(MemoryRefreshKind::nothing().with_ram()),
        )
        .ok();
        let cpu = system
            .as_ref()
            .and_then(|system| Some(system.cpus().first()?.brand().trim().to_owned()));
        Machine {
            cpu: cpu.filter(|model| !model.is_empty()),
            cores: thread::available_parallelism().ok().map(usize::from),
            memory_bytes: system.map(|system| system.total_memory()).filter(|bytes| *bytes > 0),
            system: System::long_os_version().ok(),
        }
    });
    MACHINE.clone()
}
