//! What differs between operating systems.

#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod system;

pub(crate) use self::system::*;

/// Returns an id of this boot of the machine. Where the system has none, every call gives another.
pub(crate) fn boot() -> String {
    #[cfg(target_os = "linux")]
    let name = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    // The minute of the boot, since its second is only an estimate.
    #[cfg(not(target_os = "linux"))]
    let name = sysinfo::System::boot_time().ok().map(|seconds| (seconds / 60).to_string());
    name.unwrap_or_else(|| fastrand::u128(..).to_string())
}
