//! Cargo's arguments, manifests, configuration and output folders, read without starting Cargo.
//! This crate does not know Toki's protocol.

mod arguments;
mod config;
mod document;
mod manifest;
mod members;
mod target;

pub use self::{
    arguments::option_values,
    config::{Config, Setting, cargo_home, config_file_in},
    document::normalize,
    manifest::Manifest,
    members::CargoWorkspace,
    target::{Target, TargetKind},
};
