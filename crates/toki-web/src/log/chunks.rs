//! Stores a log in chunks of a few hundred lines, each of which can be rendered without the others.
//! Full chunks are kept in a temporary file, so a long log costs little memory.

use std::{
    env,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use anstyle::Style;
use toki_model::{Problem, Result};

use crate::view::ansi;

/// The most lines in a chunk.
const MAX_LINES: u64 = 250;
/// The size at which a chunk ends with its current line. At twice this size, it ends mid-line.
const TARGET_BYTES: usize = 32 << 10;

/// A log, divided into chunks.
#[derive(Default)]
pub(super) struct ChunkedLog {
    /// The bytes of the sealed chunks. The file is created when the first is sealed.
    file: Option<File>,
    /// The start of each chunk that is full and can no longer grow.
    sealed: Vec<ChunkStart>,
    /// The last chunk, which may still grow.
    open: (ChunkStart, Vec<u8>),
    newlines: u64,
    ends_mid_line: bool,
}

/// The state of the log at the start of a chunk.
#[derive(Clone, Copy, Default)]
pub(super) struct ChunkStart {
    /// The number of bytes before the chunk.
    offset: u64,
    /// The number of complete lines before the chunk.
    pub(super) lines: u64,
    /// The terminal style in force.
    pub(super) style: Style,
}

impl ChunkedLog {
    /// Returns the number of chunks. An empty log has one, which is empty.
    pub(super) fn count(&self) -> usize {
        (self.sealed.len() + usize::from(!self.open.1.is_empty())).max(1)
    }

    pub(super) fn lines(&self) -> u64 {
        self.newlines + u64::from(self.ends_mid_line)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.open.0.offset + self.open.1.len() as u64
    }

    pub(super) fn is_sealed(&self, index: usize) -> bool {
        index < self.sealed.len()
    }

    /// Returns the index of the last chunk that holds part of `line`, which counts from 1.
    pub(super) fn index_of_line(&self, line: u64) -> usize {
        let begun = self.sealed.partition_point(|start| start.lines < line);
        (begun + usize::from(self.open.0.lines < line)).clamp(1, self.count()) - 1
    }

    /// Appends output, and seals each chunk that it fills.
    pub(super) fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(first) = bytes.first() {
            let is_mid_character = first & 0xc0 == 0x80 && self.open.1.len() < 2 * TARGET_BYTES + 3;
            if self.open.1.len() >= 2 * TARGET_BYTES && !is_mid_character {
                self.seal()?;
            }
            let room = (2 * TARGET_BYTES).saturating_sub(self.open.1.len()).clamp(1, bytes.len());
            let newline = memchr::memchr(b'\n', &bytes[..room]);
            let (piece, rest) = bytes.split_at(newline.map_or(room, |at| at + 1));
            self.open.1.extend_from_slice(piece);
            self.newlines += u64::from(newline.is_some());
            self.ends_mid_line = newline.is_none();
            let is_full =
                self.newlines - self.open.0.lines >= MAX_LINES || self.open.1.len() >= TARGET_BYTES;
            if is_full && !self.ends_mid_line {
                self.seal()?;
            }
            bytes = rest;
        }
        Ok(())
    }

    /// Appends a note from Toki, in yellow and on a line of its own.
    pub(super) fn push_note(&mut self, text: &str) -> Result<()> {
        let start = if self.ends_mid_line { "\n" } else { "" };
        self.push(format!("{start}\x1b[0;1;33mtoki: {text}\x1b[0m\n").as_bytes())
    }

    /// Returns a chunk's start and bytes. An index past the sealed chunks gives the open one.
    pub(super) fn read(&self, index: usize) -> Result<(ChunkStart, Vec<u8>)> {
        let (Some(start), Some(mut file)) = (self.sealed.get(index), self.file.as_ref()) else {
            return Ok(self.open.clone());
        };
        let end = self.sealed.get(index + 1).unwrap_or(&self.open.0).offset;
        let mut bytes = vec![0; (end - start.offset) as usize];
        let read =
            file.seek(SeekFrom::Start(start.offset)).and_then(|_| file.read_exact(&mut bytes));
        read.map(|()| (*start, bytes)).map_err(temp_file_error)
    }

    /// Moves the open chunk to the file, and starts a new one.
    fn seal(&mut self) -> Result<()> {
        let (start, bytes) = &self.open;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(temp_file_error)?),
        };
        file.seek(SeekFrom::Start(start.offset))
            .and_then(|_| file.write_all(bytes))
            .map_err(temp_file_error)?;
        let style = ansi::style_after(start.style, bytes);
        self.sealed.push(*start);
        self.open.0 = ChunkStart { offset: self.bytes(), lines: self.newlines, style };
        self.open.1.clear();
        Ok(())
    }
}

fn temp_file_error(error: io::Error) -> Problem {
    Problem::io("keep a copy of the log in", &env::temp_dir(), &error)
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        sample::select,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn all(chunks: &ChunkedLog) -> impl Iterator<Item = (ChunkStart, Vec<u8>)> {
        (0..chunks.count()).map(|index| chunks.read(index).unwrap())
    }

    proptest! {
        #![proptest_config(Config {
            cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn chunks_render_like_the_whole_log_however_it_arrives(
            pieces in vec(select(&["\n", "\n", "é", "\r", "\x1b[31m", "\x1b[1m", "\x1b[0m"][..]), 0..3000),
            piece_size in 1..200_usize,
        ) {
            let (log, mut chunks) = (pieces.concat().into_bytes(), ChunkedLog::default());
            for piece in log.chunks(piece_size) { chunks.push(piece).unwrap(); }
            let mut rendered = Vec::new();
            for (index, (start, bytes)) in all(&chunks).enumerate() {
                prop_assert_eq!(start.lines, rendered.len() as u64);
                prop_assert_eq!(chunks.index_of_line(start.lines + 1), index);
                prop_assert_eq!(chunks.index_of_line(start.lines), index.saturating_sub(1));
                rendered.extend(ansi::lines(start.style, &bytes));
            }
            prop_assert_eq!(rendered, ansi::lines(Style::new(), &log));
        }
    }

    #[test]
    fn an_endless_line_is_cut_between_characters() {
        let (line, mut chunks) = ("€".repeat(3 * TARGET_BYTES), ChunkedLog::default());
        chunks.push(line.as_bytes()).unwrap();
        let texts: Vec<_> = all(&chunks).map(|it| String::from_utf8(it.1).unwrap()).collect();
        assert_eq!((texts.len(), texts.concat(), chunks.lines()), (5, line, 1));
    }
}
