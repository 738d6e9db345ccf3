//! Toki as its users meet it: the real executable, with real Cargo, Git and TLS, in sealed homes.

#![cfg(unix)]

mod faults;
mod fixture;
mod running;
