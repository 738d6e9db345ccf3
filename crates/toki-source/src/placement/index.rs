//! Encodes a Git index, version 2.
//!
//! Git itself could learn a file's size and time only by reading all of it, on every run.

use std::{fs::Metadata, time::UNIX_EPOCH};

use sha1::{Digest, Sha1};
use sha2::Sha256;
use toki_model::ObjectFormat;

use crate::listing::Item;

const ASSUME_UNCHANGED: u16 = 0x8000;
const MAX_NAME_LENGTH: usize = 0xfff;

pub(super) struct Record<'a> {
    pub(super) item: &'a Item,
    /// The file as it was written.
    pub(super) status: Option<Metadata>,
    /// Whether Git should take the file for the item's without looking.
    pub(super) assume_unchanged: bool,
}

impl<'a> Record<'a> {
    pub(super) fn unwritten(item: &'a Item) -> Self {
        Self { item, status: None, assume_unchanged: false }
    }
}

/// The records come sorted by path.
pub(super) fn encode<'a>(
    format: ObjectFormat,
    records: impl ExactSizeIterator<Item = Record<'a>>,
) -> Vec<u8> {
    let mut bytes = [*b"DIRC", 2u32.to_be_bytes(), (records.len() as u32).to_be_bytes()].concat();
    for Record { item, status, assume_unchanged } in records {
        let start = bytes.len();
        let modified = status.as_ref().and_then(|it| it.modified().ok());
        let modified =
            modified.and_then(|it| it.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        // Git keeps the low 32 bits. Under `core.checkStat = minimal` it ignores the zero fields.
        let (seconds, size) = (modified.as_secs() as u32, status.map_or(0, |it| it.len() as u32));
        let words = [0, 0, seconds, modified.subsec_nanos(), 0, 0, item.kind.mode(), 0, 0, size];
        bytes.extend(words.into_iter().flat_map(u32::to_be_bytes));
        bytes.extend(hex::decode(item.object.as_str()).expect("an object's name is hexadecimal"));
        let flag = if assume_unchanged { ASSUME_UNCHANGED } else { 0 };
        bytes.extend((flag | item.path.len().min(MAX_NAME_LENGTH) as u16).to_be_bytes());
        bytes.extend_from_slice(&item.path);
        bytes.resize(start + (bytes.len() - start + 1).next_multiple_of(8), 0);
    }
    match format {
        ObjectFormat::Sha1 => bytes.extend(Sha1::digest(&bytes)),
        ObjectFormat::Sha256 => bytes.extend(Sha256::digest(&bytes)),
    }
    bytes
}
