//! A seed's manifest: its encoding, and the checks that make it safe to unpack.

use std::{
    path::{Component, Path},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Digest, Problem, Result};

/// The name and version of the format, with which every manifest starts.
pub const FORMAT: &str = "toki.seed/v1";

/// The most bytes of a file in one chunk.
pub(crate) const CHUNK_BYTES: usize = 1 << 20;
/// The most bytes in one pack, which is what a transfer holds in memory.
pub const PACK_BYTES: usize = 16 << 20;

/// The description of a seed's folder, and of where its files' bytes are.
///
/// It is encoded by position, so any change to these types needs a new [`FORMAT`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub(crate) scope: Digest,
    pub(crate) packs: Vec<Pack>,
    pub(crate) chunks: Vec<Chunk>,
    /// Each entry follows its parent, and a hard link follows its file.
    pub(crate) entries: Vec<Entry>,
}

/// A blob of compressed chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pack {
    /// The digest of the blob.
    pub digest: Digest,
    /// Its size in bytes.
    pub size: u32,
}

/// A piece of one or more files, stored as an LZ4 block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// The digest of its bytes before compression, by which a later seed finds it.
    pub(crate) digest: Digest,
    pub(crate) size: u32,
    /// The index of its pack.
    pub(crate) pack: usize,
    /// The position and length of the block in the pack.
    pub(crate) offset: u32,
    pub(crate) stored_size: u32,
}

/// A file, folder or link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The index of the folder that holds it, or `None` at the top.
    pub(crate) parent: Option<usize>,
    pub(crate) name: String,
    pub(crate) mode: u32,
    pub(crate) modified: SystemTime,
    pub(crate) kind: EntryKind,
}

/// What an entry is, with its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum EntryKind {
    Folder,
    /// A file, with the indices of its chunks.
    File(Vec<usize>),
    /// Another name for the file at this index.
    HardLink(usize),
    /// A symbolic link, with its target.
    Symlink(String),
}

impl Manifest {
    /// Returns the manifest's bytes, whose digest is the seed's id.
    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_extend(self, FORMAT.as_bytes().to_vec()).map_err(Problem::internal)
    }

    /// Reads the manifest of the seed `id`, which must have been packed for `scope`. Any other bytes
    /// give the code `state_corrupt`.
    pub fn decode(bytes: &[u8], id: &Digest, scope: &Digest) -> Result<Self> {
        if Digest::of(bytes) != *id {
            return Err(damaged("its manifest has the wrong digest"));
        }
        let body = bytes.strip_prefix(FORMAT.as_bytes());
        let manifest: Self = (body.and_then(|body| postcard::from_bytes(body).ok()))
            .ok_or_else(|| damaged("its manifest cannot be read"))?;
        if manifest.scope != *scope {
            return Err(damaged("it is for another project or other tools"));
        }
        if !manifest.is_consistent() {
            return Err(damaged("its manifest has an invalid name or reference"));
        }
        Ok(manifest)
    }

    /// Returns the packs that hold the files' bytes.
    pub fn packs(&self) -> &[Pack] {
        &self.packs
    }

    /// Returns the total size of the packs, in bytes.
    pub fn stored_size(&self) -> u64 {
        self.packs.iter().map(|pack| u64::from(pack.size)).sum()
    }

    /// Returns the total size of the files, in bytes. A file with several names counts once.
    pub fn size(&self) -> u64 {
        let chunks = self.entries.iter().flat_map(Entry::chunks);
        chunks.map(|&chunk| u64::from(self.chunks[chunk].size)).sum()
    }

    /// Returns whether every size and index is in range, and every entry is directly in a folder
    /// of the seed. No path then leads through a link or out of the seed.
    fn is_consistent(&self) -> bool {
        let is_valid_chunk = |chunk: &Chunk| {
            let end = u64::from(chunk.offset) + u64::from(chunk.stored_size);
            chunk.size as usize <= CHUNK_BYTES
                && self.packs.get(chunk.pack).is_some_and(|pack| end <= pack.size.into())
        };
        let is_valid_entry = |(index, entry): (usize, &Entry)| {
            let earlier = |at: usize| self.entries[..index].get(at).map(|entry| &entry.kind);
            let is_valid_kind = match &entry.kind {
                EntryKind::File(chunks) => chunks.iter().all(|&chunk| chunk < self.chunks.len()),
                EntryKind::HardLink(file) => matches!(earlier(*file), Some(EntryKind::File(_))),
                EntryKind::Folder | EntryKind::Symlink(_) => true,
            };
            is_valid_kind
                && is_plain_name(&entry.name)
                && entry.parent.is_none_or(|parent| earlier(parent) == Some(&EntryKind::Folder))
        };
        self.packs.iter().all(|pack| pack.size as usize <= PACK_BYTES)
            && self.chunks.iter().all(is_valid_chunk)
            && self.entries.iter().enumerate().all(is_valid_entry)
    }
}

impl Entry {
    /// Returns the indices of a file's chunks. Other entries have none.
    pub(crate) fn chunks(&self) -> &[usize] {
        match &self.kind {
            EntryKind::File(chunks) => chunks,
            _ => &[],
        }
    }
}

/// Returns whether `name` is exactly one ordinary component of a path on this system.
fn is_plain_name(name: &str) -> bool {
    Path::new(name).components().next() == Some(Component::Normal(name.as_ref()))
        && !name.contains('\0')
}

pub(crate) fn damaged(why: &str) -> Problem {
    Problem::new(
        Code::StateCorrupt,
        format!("the seed is damaged: {why}"),
        "check the coordinator's disk or bucket; the worker compiles instead",
    )
}
