//! Writes a seed into a folder.
//!
//! Symbolic links are made after every file has been written, and nothing follows one, so a seed
//! cannot write outside its folder. Nothing is synced.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use lz4_flex::block::decompress_into;
use toki_model::{Digest, IoContext, Result};

use crate::{
    manifest::{CHUNK_BYTES, EntryKind, Manifest, damaged},
    os,
};

/// A seed that is being written into a folder. Its packs may be written in any order, and at once.
pub struct Unpacker<'a> {
    manifest: &'a Manifest,
    /// The path of each entry.
    paths: Vec<PathBuf>,
    /// For each pack, where its chunks go.
    placements: Vec<Vec<Placement>>,
}

/// The position of a chunk in a file.
#[derive(Clone)]
struct Placement {
    chunk: usize,
    entry: usize,
    offset: u64,
}

impl<'a> Unpacker<'a> {
    /// Creates the seed's folders in the empty folder `into`.
    pub fn start(manifest: &'a Manifest, into: &Path) -> Result<Self> {
        let mut paths: Vec<PathBuf> = Vec::new();
        let mut placements = vec![Vec::new(); manifest.packs.len()];
        for (index, entry) in manifest.entries.iter().enumerate() {
            let path = entry.parent.map_or(into, |parent| &paths[parent]).join(&entry.name);
            match &entry.kind {
                EntryKind::Folder => fs::create_dir(&path).at("create", &path)?,
                EntryKind::File(chunks) if chunks.is_empty() => {
                    File::create(&path).at("create", &path)?;
                }
                _ => {}
            }
            let mut offset = 0;
            for &chunk in entry.chunks() {
                let stored = &manifest.chunks[chunk];
                placements[stored.pack].push(Placement { chunk, entry: index, offset });
                offset += u64::from(stored.size);
            }
            paths.push(path);
        }
        Ok(Self { manifest, paths, placements })
    }

    /// Verifies the bytes of the pack at this index of [`Manifest::packs`], and writes its chunks.
    /// Bytes that are not the pack's give the code `state_corrupt`.
    pub fn write_pack(&self, index: usize, bytes: &[u8]) -> Result<()> {
        let pack = &self.manifest.packs[index];
        if bytes.len() != pack.size as usize || Digest::of(bytes) != pack.digest {
            return Err(damaged("one of its packs has the wrong digest"));
        }
        let mut buffer = vec![0; CHUNK_BYTES];
        for placements in self.placements[index].chunk_by(|a, b| a.entry == b.entry) {
            let path = &self.paths[placements[0].entry];
            let opened = File::options().write(true).create(true).truncate(false).open(path);
            let mut file = opened.at("create", path)?;
            for &Placement { chunk, offset, .. } in placements {
                let chunk = &self.manifest.chunks[chunk];
                let block = &bytes[chunk.offset as usize..][..chunk.stored_size as usize];
                let size = (decompress_into(block, &mut buffer).ok())
                    .filter(|&size| size == chunk.size as usize)
                    .ok_or_else(|| damaged("one of its chunks cannot be decompressed"))?;
                file.seek(SeekFrom::Start(offset)).at("write", path)?;
                file.write_all(&buffer[..size]).at("write", path)?;
            }
        }
        Ok(())
    }

    /// Makes the links, and sets every mode and time. Every pack must have been written.
    pub fn finish(self) -> Result<()> {
        let entries = || self.manifest.entries.iter().zip(&self.paths);
        for (entry, path) in entries() {
            match &entry.kind {
                EntryKind::HardLink(file) => fs::hard_link(&self.paths[*file], path),
                EntryKind::Symlink(target) => os::symlink(target, path),
                EntryKind::Folder | EntryKind::File(_) => io::Result::Ok(()),
            }
            .at("create", path)?;
        }
        // A folder comes after its contents, because its mode may forbid reaching them.
        for (entry, path) in entries().rev() {
            if matches!(entry.kind, EntryKind::Folder | EntryKind::File(_)) {
                os::set_mode(path, entry.mode).at("set the mode of", path)?;
            }
            os::set_modified(path, entry.modified).at("set the time of", path)?;
        }
        Ok(())
    }
}
