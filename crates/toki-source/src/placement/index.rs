//! Encodes a Git index, version 2.
//!
//! Toki writes it directly, because Git would read every file on every run to record its size and
//! time.

use std::{fs::Metadata, iter, time::UNIX_EPOCH};

use bstr::ByteSlice;
use toki_model::ObjectFormat;

use crate::{git, listing::TreeItem};

const ASSUME_UNCHANGED: u16 = 0x8000;
const MAX_NAME_LENGTH: usize = 0xfff;
const HEADER_BYTES: usize = 12;
const STATUS_BYTES: usize = 40;

/// One entry of an index.
pub(super) struct IndexEntry<'a> {
    pub(super) item: &'a TreeItem,
    pub(super) status: IndexStat,
    /// Whether Git should assume that the file matches the item, without checking it.
    pub(super) assume_unchanged: bool,
}

/// A file's modification time and size, which is all that Git compares under
/// `core.checkStat = minimal`.
#[derive(Clone, Copy, Default)]
pub(super) struct IndexStat {
    seconds: u32,
    nanos: u32,
    size: u32,
}

impl<'a> IndexEntry<'a> {
    /// Returns the entry for an item that is not on disk yet.
    pub(super) fn unwritten(item: &'a TreeItem) -> Self {
        Self { item, status: IndexStat::default(), assume_unchanged: false }
    }
}

impl From<Metadata> for IndexStat {
    /// Truncates the time and size to the low 32 bits, as Git does.
    fn from(file: Metadata) -> Self {
        let modified = file.modified().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        let time = modified.unwrap_or_default();
        Self { seconds: time.as_secs() as u32, nanos: time.subsec_nanos(), size: file.len() as u32 }
    }
}

/// Encodes an index. The entries must be sorted by path.
pub(super) fn encode<'a>(
    format: ObjectFormat,
    records: impl ExactSizeIterator<Item = IndexEntry<'a>>,
) -> Vec<u8> {
    let mut bytes = [*b"DIRC", 2u32.to_be_bytes(), (records.len() as u32).to_be_bytes()].concat();
    for IndexEntry { item, status: IndexStat { seconds, nanos, size }, assume_unchanged } in records
    {
        let start = bytes.len();
        let words = [0, 0, seconds, nanos, 0, 0, item.kind.mode(), 0, 0, size];
        bytes.extend_from_slice(words.map(u32::to_be_bytes).as_flattened());
        let object = &mut [0; 32][..item.object.as_str().len() / 2];
        hex::decode_to_slice(item.object.as_str(), object).expect("its name is hexadecimal");
        bytes.extend_from_slice(object);
        let flag = if assume_unchanged { ASSUME_UNCHANGED } else { 0 };
        bytes.extend((flag | item.path.len().min(MAX_NAME_LENGTH) as u16).to_be_bytes());
        bytes.extend_from_slice(&item.path);
        bytes.resize(start + (bytes.len() - start + 1).next_multiple_of(8), 0);
    }
    bytes.extend(git::hash(format, &bytes));
    bytes
}

/// Decodes the paths and statuses of an index that [`encode`] wrote, in order. Yields nothing if
/// its checksum is wrong.
pub(super) fn statuses(
    format: ObjectFormat,
    index: &[u8],
) -> impl Iterator<Item = (&[u8], IndexStat)> {
    let hash_bytes = git::hash(format, b"").len();
    let (body, checksum) = index.split_at(index.len().saturating_sub(hash_bytes));
    let mut rest = body.get(HEADER_BYTES..).filter(|_| git::hash(format, body) == checksum);
    iter::from_fn(move || {
        let (head, path) = rest?.split_at_checked(STATUS_BYTES + hash_bytes + 2)?;
        let path = &path[..path.find_byte(0)?];
        rest = rest?.get((head.len() + path.len() + 1).next_multiple_of(8)..);
        let word = |number: usize| u32::from_be_bytes(head.as_chunks().0[number]);
        Some((path, IndexStat { seconds: word(2), nanos: word(3), size: word(9) }))
    })
}
