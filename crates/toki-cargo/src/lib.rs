//! What a Cargo command will do, read from its arguments, configuration, manifests and output
//! folders without starting Cargo.
//!
//! This crate is internal to Toki, and its API may change in any release. It does not know Toki's
//! protocol.
//!
//! Start with [`Invocation`]. The client makes one for a run and so does the worker, and each hands
//! it to everything that needs to know about the command.

mod argument_files;
mod config;
mod dep_info;
mod document;
mod invocation;
mod manifest;
mod members;
mod outside;
mod packages;
mod paths;
mod sent_source;
mod target;
mod unit;
mod variables;

pub use toki_cargo_args::{CargoArgs, GivenOption, Subcommand};

pub use self::{
    argument_files::expand_argument_files,
    config::{Config, INERT_TABLES, Origin, Setting, cargo_home, config_file_in},
    dep_info::dep_info_inputs,
    invocation::{CargoInvocation, Invocation, OutputDirectory, StartingPoint},
    manifest::{Manifest, ManifestMeaning},
    members::CargoWorkspace,
    outside::outside_paths,
    packages::{PackageSelection, package_name_in},
    paths::normalize,
    sent_source::{ReadFile, SentFiles, SentSource},
    target::{Target, TargetKind},
    unit::{
        PROFILE_LOCKS, Tool, Unit, Work, hash_of_product, is_profile, profile_of_fingerprint,
        without_hash,
    },
    variables::{environment_as_text, tool_home, variable},
};
