//! Real processes, really killed: whatever happens, a command runs at most once and its request ends.

#[cfg(target_os = "linux")]
mod cluster;
#[cfg(target_os = "linux")]
mod disks;
mod leases;
mod network;
mod payloads;
mod postgres;
mod proxy;
mod restores;
mod retention;
mod retries;
mod s3;
mod scene;
mod shutdown;
mod soak;
mod state;
mod steps;
