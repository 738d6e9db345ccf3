//! The grammar of Cargo's command line: one table of options, its parser, and alias expansion.
//!
//! This crate is internal to Toki, and its API may change in any release.
//!
//! It does no I/O and has no dependencies, so that admission in `toki-model` reads a command just
//! as `toki-cargo` does, which adds what the configuration and the manifests say.

mod aliases;
mod args;
mod editing;
mod options;

pub use self::{
    aliases::{AliasError, BUILT_IN_COMMANDS},
    args::{CargoArgs, GivenOption, toolchain_argument},
    options::{Arity, OptionSpec, Subcommand},
};
