//! Shows a run's events, with the command's output as if it had run on this machine.

mod log;
mod paths;
mod printer;

pub(crate) use self::{log::View, paths::PathRewriter, printer::Printer};
