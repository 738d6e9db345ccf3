//! Tests of containment, which start and kill real processes.

#[cfg(all(target_os = "linux", feature = "guest-tests"))]
mod cgroup;
mod crashes;
mod daemon;
mod endings;
mod fixture;
#[cfg(unix)]
mod inheritance;
mod launching;
mod limits;
#[cfg(target_os = "linux")]
mod mounts;
mod output;
#[cfg(target_os = "linux")]
mod preload;
#[cfg(unix)]
mod records;
#[cfg(target_os = "linux")]
mod tracing;
mod usage;
