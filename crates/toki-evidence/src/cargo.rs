//! The collector's side of `cargo test` and `cargo nextest run`.
//!
//! Both get a runner through `--config`, and `cargo test` a rustdoc as well. Cargo fingerprints
//! neither, so a fresh build stays fresh.

mod arguments;
mod hooks;
pub(crate) mod nextest;
mod runners;
mod stderr_filter;
pub(crate) mod test;
mod toolchain;

pub(crate) use self::arguments::runs_nothing;
