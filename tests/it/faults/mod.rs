//! Fault injection with real processes: whatever fails, a command runs at most once and its request
//! ends.

#[cfg(target_os = "linux")]
mod cluster;
mod coverage;
#[cfg(target_os = "linux")]
mod disks;
mod healing;
mod leases;
mod network;
mod payloads;
mod postgres;
mod proxy;
mod restores;
mod retention;
mod retries;
mod s3;
mod setup;
mod shutdown;
mod soak;
mod ssh;
mod state;
mod steps;
