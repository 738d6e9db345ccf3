//! Names, packs and places a source. This crate knows neither the network nor Cargo.

mod tree;

pub use self::tree::{Entry, Kind, Tree};
