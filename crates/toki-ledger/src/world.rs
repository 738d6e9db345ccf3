//! What the ledger takes from outside, so that a test or simulation can take its place.

use toki_model::{Result, Timestamp};

pub trait World: Send + Sync {
    fn random(&self) -> u128;

    /// A time to use instead of the database's.
    fn clock(&self) -> Option<Timestamp> {
        None
    }

    /// Runs after each commit. An error makes the caller believe that the commit timed out.
    fn committed(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RealWorld;

impl World for RealWorld {
    fn random(&self) -> u128 {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the system gives random numbers");
        u128::from_le_bytes(bytes)
    }
}
