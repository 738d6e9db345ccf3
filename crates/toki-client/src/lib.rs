//! The typed client of Toki's API. It never prints or reads from a terminal.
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
//!
//! This crate is stable, and so are the documented items of `toki-model` and `toki-wire`. Answers may
//! hold values from a newer Toki, which are read cautiously and never as a pass. The manual's page on
//! compatibility has the details.

mod audit;
mod backoff;
mod blobs;
mod browse;
mod calls;
mod credential;
mod follower;
mod history;
mod join;
mod pin;
mod seeds;
mod storage;
mod transport;
mod workspaces;

pub use self::{
    backoff::Backoff,
    calls::{Submitted, WorkerList},
    credential::Credential,
    follower::Follower,
    transport::{Client, is_transient},
};

/// Returns random bytes from the operating system.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    bytes
}
