//! Runs a command untraced, on a system that has no tracer.

use std::{io, path::Path, process::Command};

use super::{
    event::{PathEvent, Traced, Watched},
    preload::Preload,
};

const UNSUPPORTED: &str = "Toki observes builds only on Linux for x86-64 and AArch64";

pub(super) fn trace(
    mut command: Command,
    _responder: &Path,
    _watched: Watched,
    _preload: Option<&Preload>,
    _on_event: &mut dyn FnMut(PathEvent),
) -> io::Result<Traced> {
    Ok(Traced {
        status: command.status()?,
        gap: Some(UNSUPPORTED.to_owned()),
        unused_ports: Default::default(),
    })
}

pub(super) fn respond() {}

pub(super) fn check_tracing(_: &Path, _: &str) -> Result<(), String> {
    Err(UNSUPPORTED.to_owned())
}

pub(super) fn is_port_unused(_: u16) -> bool {
    false
}
