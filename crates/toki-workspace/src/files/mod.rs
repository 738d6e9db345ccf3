//! File system primitives: folders, times, metadata, and Toki's own stored files.

pub(crate) mod disk;
pub(crate) mod os;
pub(crate) mod storage;

mod clock;
mod slot;
mod state;
mod stored_path;

pub(crate) use self::{
    clock::{CLOCK_WENT_BACK, last_written, modified},
    slot::Slot,
    state::{FileState, Stamp, content_digest},
    stored_path::{StoredPath, shown},
};
