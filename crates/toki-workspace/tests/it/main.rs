//! Workspaces, driven as a worker drives them, with real Git and real Cargo.
#![cfg(unix)]

mod budget;
mod changed_files;
mod clones;
mod differential;
mod everyday;
#[cfg(target_os = "linux")]
mod fixed_path;
mod fixture;
mod hidden_inputs;
mod hooks;
mod incremental;
mod indirect_inputs;
mod interruptions;
mod large;
mod leftovers;
mod outputs;
mod seed_folder;
#[cfg(target_os = "linux")]
mod seeds;
mod settings;
mod side_outputs;
mod source;
mod sparing;
