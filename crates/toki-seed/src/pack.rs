//! Turns a folder into a manifest and packs.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    mem,
    path::{Path, PathBuf},
    time::SystemTime,
};

use lz4_flex::block::{compress_into, get_maximum_output_size};
use toki_model::{Digest, IoContext, Problem, Result};

use crate::{
    manifest::{CHUNK_BYTES, Chunk, Entry, EntryKind, Manifest, PACK_BYTES, Pack},
    os,
};

/// The percentage of an earlier pack that a seed must use in order to refer to it. The rest of
/// such a pack is downloaded for nothing.
const REUSE_PERCENT: u64 = 75;

/// Packs `folder`, and passes each new pack to `store`. Packs of `base` that are still mostly in use
/// are referred to instead. `scope` identifies who may unpack the seed.
pub fn pack(
    folder: &Path,
    scope: Digest,
    base: Option<&Manifest>,
    store: &mut dyn FnMut(Digest, Vec<u8>) -> Result<()>,
) -> Result<Manifest> {
    let mut scan = Scan::default();
    scan.add_folder(folder, None)?;
    let mut packs = Vec::new();
    let mut chunks = base.map(|base| scan.reuse(base, &mut packs)).unwrap_or_default();

    // Dependencies are built first and change least, so ordering by age keeps them in packs that
    // the next seed can reuse whole.
    let mut new = Vec::from_iter(scan.sources.iter().filter(|it| !chunks.contains_key(&it.digest)));
    new.sort_by_key(|source| scan.entries[source.entry].modified);
    let mut writer = PackWriter { packs, pending: Vec::new(), store };
    let (mut bytes, mut block) = (Vec::new(), vec![0; get_maximum_output_size(CHUNK_BYTES)]);
    for source in new {
        let path = &scan.paths[source.entry];
        source.read(path, &mut bytes).at("read", path)?;
        let length = compress_into(&bytes, &mut block).map_err(Problem::internal)?;
        chunks.insert(source.digest, writer.add(source, &block[..length])?);
    }
    writer.flush()?;

    let chunks = scan.sources.iter().map(|source| chunks[&source.digest]).collect();
    Ok(Manifest { scope, packs: writer.packs, chunks, entries: scan.entries })
}

/// The entries of a folder tree, and its distinct chunks.
#[derive(Default)]
struct Scan {
    entries: Vec<Entry>,
    /// The path of each entry.
    paths: Vec<PathBuf>,
    /// The chunks, in the order of their indices.
    sources: Vec<ChunkSource>,
    chunk_indices: HashMap<Digest, usize>,
    /// The first entry of each file, by its device and inode.
    files: HashMap<(u64, u64), usize>,
    buffer: Vec<u8>,
}

/// A chunk, and one place from which it can be read.
struct ChunkSource {
    digest: Digest,
    size: u32,
    entry: usize,
    offset: u64,
}

impl Scan {
    fn add_folder(&mut self, folder: &Path, parent: Option<usize>) -> Result<()> {
        let names = fs::read_dir(folder).and_then(|list| {
            list.map(|child| as_text(child?.file_name())).collect::<io::Result<Vec<_>>>()
        });
        let mut names = names.at("list", folder)?;
        names.sort();
        for name in names {
            let (path, index) = (folder.join(&name), self.entries.len());
            let entry = self.read_entry(&path, parent, name).at("read", &path)?;
            let is_folder = entry.kind == EntryKind::Folder;
            self.entries.push(entry);
            self.paths.push(path.clone());
            if is_folder {
                self.add_folder(&path, Some(index))?;
            }
        }
        Ok(())
    }

    /// Describes what is at `path`, as the next entry.
    fn read_entry(
        &mut self,
        path: &Path,
        parent: Option<usize>,
        name: String,
    ) -> io::Result<Entry> {
        let (metadata, index) = (fs::symlink_metadata(path)?, self.entries.len());
        let kind = if metadata.is_dir() {
            EntryKind::Folder
        } else if metadata.is_symlink() {
            EntryKind::Symlink(as_text(fs::read_link(path)?.into())?)
        } else if metadata.is_file() {
            match os::file_id(&metadata).map(|id| *self.files.entry(id).or_insert(index)) {
                Some(first) if first != index => EntryKind::HardLink(first),
                _ => EntryKind::File(self.read_chunks(path, index)?),
            }
        } else {
            return Err(io::Error::other("it is not a file, a folder or a link"));
        };
        let modified = metadata.modified()?.max(SystemTime::UNIX_EPOCH);
        Ok(Entry { parent, name, mode: os::mode(&metadata), modified, kind })
    }

    /// Hashes a file, and returns the indices of its chunks.
    fn read_chunks(&mut self, path: &Path, entry: usize) -> io::Result<Vec<usize>> {
        let (file, mut chunks, mut offset) = (File::open(path)?, Vec::new(), 0);
        loop {
            self.buffer.clear();
            let size = (&file).take(CHUNK_BYTES as u64).read_to_end(&mut self.buffer)? as u32;
            if size == 0 {
                return Ok(chunks);
            }
            let digest = Digest::of(&self.buffer);
            chunks.push(*self.chunk_indices.entry(digest).or_insert_with(|| {
                self.sources.push(ChunkSource { digest, size, entry, offset });
                self.sources.len() - 1
            }));
            offset += u64::from(size);
        }
    }

    /// Adds the packs of `base` that are worth reusing to `packs`, and returns the chunks in them.
    fn reuse(&self, base: &Manifest, packs: &mut Vec<Pack>) -> HashMap<Digest, Chunk> {
        let mut used = vec![Vec::new(); base.packs.len()];
        for chunk in base.chunks.iter().filter(|it| self.chunk_indices.contains_key(&it.digest)) {
            used[chunk.pack].push(chunk);
        }
        let mut chunks = HashMap::new();
        for (pack, used) in base.packs.iter().zip(used) {
            let used_bytes: u64 = used.iter().map(|chunk| u64::from(chunk.stored_size)).sum();
            if used_bytes * 100 >= u64::from(pack.size) * REUSE_PERCENT {
                chunks
                    .extend(used.iter().map(|&&it| (it.digest, Chunk { pack: packs.len(), ..it })));
                packs.push(*pack);
            }
        }
        chunks
    }
}

impl ChunkSource {
    /// Reads the chunk into `bytes`, and fails if it has changed since it was hashed.
    fn read(&self, path: &Path, bytes: &mut Vec<u8>) -> io::Result<()> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        bytes.clear();
        file.take(self.size.into()).read_to_end(bytes)?;
        if Digest::of(bytes) != self.digest {
            return Err(io::Error::other("it changed while it was being packed"));
        }
        Ok(())
    }
}

/// A writer that concatenates compressed chunks, and stores each pack when it is full.
struct PackWriter<'a> {
    packs: Vec<Pack>,
    /// The bytes of the next pack.
    pending: Vec<u8>,
    store: &'a mut dyn FnMut(Digest, Vec<u8>) -> Result<()>,
}

impl PackWriter<'_> {
    fn add(&mut self, source: &ChunkSource, block: &[u8]) -> Result<Chunk> {
        if self.pending.len() + block.len() > PACK_BYTES {
            self.flush()?;
        }
        let offset = self.pending.len();
        self.pending.reserve_exact(PACK_BYTES - offset);
        self.pending.extend_from_slice(block);
        Ok(Chunk {
            digest: source.digest,
            size: source.size,
            pack: self.packs.len(),
            offset: offset as u32,
            stored_size: block.len() as u32,
        })
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let digest = Digest::of(&self.pending);
        self.packs.push(Pack { digest, size: self.pending.len() as u32 });
        (self.store)(digest, mem::take(&mut self.pending))
    }
}

fn as_text(name: OsString) -> io::Result<String> {
    name.into_string().map_err(|name| io::Error::other(format!("{name:?} is not UTF-8")))
}
