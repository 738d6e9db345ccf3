//! Toki's vocabulary and rules. This crate does no I/O, reads no clock and draws no random number.

mod action;
mod artifact;
mod code;
mod command;
mod containment;
mod digest;
mod encoding;
mod ending;
mod environment;
mod evidence;
mod history;
mod id;
mod inputs;
mod lease;
mod lifecycle;
mod outcome;
mod payload;
mod placement;
mod platform;
mod problem;
mod request;
mod role;
mod scheduling;
mod source;
mod summary;
mod text;
mod time;
mod toolchain;

pub use self::{
    action::*, artifact::*, code::*, command::*, containment::*, digest::*, encoding::*, ending::*,
    environment::*, evidence::*, history::*, id::*, lease::*, lifecycle::*, outcome::*, payload::*,
    placement::*, platform::*, problem::*, request::*, role::*, scheduling::*, source::*,
    summary::*, text::Malformed, time::*, toolchain::*,
};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
