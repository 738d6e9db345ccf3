//! Workspaces, driven as a worker drives them, with real Git and real Cargo.
#![cfg(unix)]

mod budget;
mod changed_files;
mod differential;
mod everyday;
mod fixture;
mod hidden_inputs;
mod hooks;
mod interruptions;
mod large;
mod leftovers;
mod outputs;
mod settings;
mod side_outputs;
mod source;
mod sparing;
