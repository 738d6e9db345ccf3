//! The format of a seed, which carries a folder of build output between machines.
//!
//! Files are cut into *chunks*, and each distinct chunk is compressed once. Chunks are concatenated
//! into *packs*, so that thousands of files take few transfers. A [`Manifest`] lists the folder's
//! entries, and names each pack by its digest. The manifest's own digest is the seed's id, so that
//! id verifies every byte. A later seed refers to the packs of an earlier one that it still uses.
//!
//! This crate knows nothing of the network. It is internal to Toki and makes no stability promise.

mod manifest;
mod os;
mod pack;
#[cfg(test)]
mod tests;
mod unpack;

pub use self::{
    manifest::{FORMAT, Manifest, PACK_BYTES, Pack},
    pack::pack,
    unpack::Unpacker,
};
