//! What Toki's processes say to each other. This crate does no I/O.
//!
//! Releases work together because of two rules: a field that the receiver does not know is refused
//! in what asks for work ([`read_strictly`]), and ignored in everything else.

mod api;
mod audit;
mod follow;
mod frame;
mod history;
mod invite;
mod log;
mod pin;
mod protocol;
mod session;
mod storage;

pub use self::{
    api::*, audit::*, follow::*, history::*, invite::*, log::*, pin::*, protocol::*, session::*,
    storage::*,
};

/// The one provider of cryptography for all of Toki's TLS.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
pub fn crypto_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("messages have only string keys")
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
