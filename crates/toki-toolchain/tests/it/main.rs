//! The integration tests of `toki-toolchain`.

#[cfg(unix)]
mod fixture;
#[cfg(unix)]
mod measuring;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod provisioning;
mod requirements;
