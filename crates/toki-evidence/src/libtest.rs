//! What Toki knows about libtest, Rust's built-in test harness: its arguments, the log that
//! `--logfile` makes it write, and how it prints failures.

mod arguments;
mod failures;
mod log;
mod results;

pub(crate) use self::{
    arguments::{Arguments, Schedule},
    failures::Failures,
    log::{Log, LogLine, listed_name},
    results::{results, stabilize_doctests},
};
