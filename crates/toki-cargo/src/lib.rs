//! Cargo's arguments, manifests, configuration and output folders, read without starting Cargo.
//! This crate does not know Toki's protocol.

mod arguments;
mod config;
mod dep_info;
mod document;
mod manifest;
mod members;
mod outside;
mod target;
mod unit;

pub use self::{
    arguments::option_values,
    config::{Config, Setting, cargo_home, config_file_in},
    dep_info::dep_info_inputs,
    document::normalize,
    manifest::Manifest,
    members::CargoWorkspace,
    outside::{outside_paths, outside_paths_of_command},
    target::{Target, TargetKind},
    unit::{Tool, Trigger, Unit, Work, without_hash},
};
