//! The typed client of Toki's API. It does not know the terminal.
//!
//! ```no_run
//! # async fn example() -> toki_model::Result<()> {
//! use toki_client::{Client, Credential};
//!
//! let credential = Credential::load("login.json".as_ref())?.expect("a login");
//! let client = Client::new(&credential)?;
//! for entry in client.pending(None).await? {
//!     println!("{}", entry.payload);
//!     client.acknowledge(vec![entry.id]).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Every call but [`Client::invite`] and [`Client::token`] is safe to repeat after an error that
//! [`is_transient`].

mod audit;
mod backoff;
mod blobs;
mod calls;
mod credential;
mod follower;
mod history;
mod pin;
mod storage;
mod transport;

pub use self::{
    backoff::Backoff,
    calls::Submitted,
    credential::Credential,
    follower::Follower,
    transport::{Client, is_transient},
};

/// Random bytes from the system.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    bytes
}
