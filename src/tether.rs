//! Ties a run to the process that started it, which is how `toki mcp` runs commands.
//!
//! The run names each request on stderr as soon as it is accepted, and takes the end of its stdin
//! for Ctrl-C. That works on every system, and also when the holder is killed.

use std::{
    io::{self, Write},
    thread,
};

use toki_model::RequestId;

use crate::signals::Signals;

/// The hidden option that asks for it.
pub(crate) const OPTION: &str = "tethered";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tether;

impl Tether {
    pub(crate) fn hold(self, signals: &Signals) {
        let interrupt = signals.first.clone();
        thread::spawn(move || {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            interrupt.cancel();
        });
    }

    pub(crate) fn announce(self, id: &RequestId) {
        _ = writeln!(io::stderr(), "{id}");
    }
}
