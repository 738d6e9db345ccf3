//! The integration tests of `toki-toolchain`.

#[cfg(unix)]
mod fingerprints;
#[cfg(unix)]
mod fixture;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod provisioning;
mod requirements;
