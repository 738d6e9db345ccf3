//! What differs between operating systems.

#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod system;

pub(crate) use self::system::*;

/// Names this boot of the machine.
#[cfg(target_os = "linux")]
pub(crate) fn boot() -> String {
    // Where the kernel does not tell, every start of the worker counts as a boot.
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| fastrand::u128(..).to_string())
}

/// Names this boot of the machine by its minute: the second is only an estimate.
#[cfg(not(target_os = "linux"))]
pub(crate) fn boot() -> String {
    (sysinfo::System::boot_time() / 60).to_string()
}
