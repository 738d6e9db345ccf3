//! Real processes, really killed.

mod crashes;
mod daemon;
mod endings;
mod fixture;
#[cfg(unix)]
mod inheritance;
mod launching;
mod output;
#[cfg(unix)]
mod records;
