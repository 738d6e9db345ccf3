//! The ledger's source of randomness and time, which tests and simulations replace.

use toki_model::{Result, Timestamp};

/// The ledger's nondeterministic inputs: random numbers, the clock, and the outcome of commits.
pub trait LedgerEnvironment: Send + Sync {
    /// Returns random bits for ids and stamps.
    fn random(&self) -> u128;

    /// Returns a time to use instead of the database's clock, if any.
    fn clock(&self) -> Option<Timestamp> {
        None
    }

    /// Called after each commit. An error is returned to the writer, as if the commit had timed
    /// out.
    fn committed(&self) -> Result<()> {
        Ok(())
    }
}

/// The production environment: the system's random numbers and the database's clock.
#[derive(Clone, Copy, Debug)]
pub struct SystemEnvironment;

impl LedgerEnvironment for SystemEnvironment {
    fn random(&self) -> u128 {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the system gives random numbers");
        u128::from_le_bytes(bytes)
    }
}
