//! The interface between the collector and the code for one test runner.

use std::{ffi::OsString, path::PathBuf};

use toki_model::{Configuration, Exit, Stream};

use crate::{
    Sink,
    records::{Gap, Records},
};

/// The part of collecting that differs between test runners.
pub(crate) trait Adapter: Send {
    /// Returns the program that must start the command, if one must.
    fn wrapper(&self) -> Option<PathBuf> {
        None
    }

    /// Passes on the command's output, without what the hooks added to it.
    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        sink(stream, bytes);
    }

    /// Passes on the output that was held back, and adds what the hooks recorded.
    fn finish(self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>);
}

/// A command with hooks added, and the adapter that reads what they record.
pub(crate) struct HookedCommand {
    pub(crate) args: Vec<String>,
    /// Variables to add to the command's environment, or to replace there.
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) adapter: Box<dyn Adapter>,
}

/// A command that runs tests.
pub(crate) struct TestCommand {
    pub(crate) configuration: Configuration,
    pub(crate) hooked: Result<HookedCommand, Gap>,
}
