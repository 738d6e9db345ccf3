//! A log cut into sheets of a few hundred lines, each of which can be shown without the others.
//! They are kept in a temporary file, so a long log costs little memory.

use std::{
    env,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use anstyle::Style;
use toki_model::{Problem, Result};

use super::ansi;

const LINES: u64 = 250;
/// A sheet of long lines ends with the line that passes this, and at twice this in any case.
const BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Sheets {
    file: Option<File>,
    sealed: Vec<Start>,
    /// The last sheet, which may still grow.
    open: (Start, Vec<u8>),
    newlines: u64,
    ends_mid_line: bool,
}

/// What comes before a sheet.
#[derive(Clone, Copy, Default)]
pub(super) struct Start {
    offset: u64,
    pub(super) lines: u64,
    pub(super) style: Style,
}

impl Sheets {
    /// There is always one, if only an empty one.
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

    /// The last sheet that holds some of the line, which counts from 1.
    pub(super) fn holding(&self, line: u64) -> usize {
        let begun = self.sealed.partition_point(|start| start.lines < line);
        (begun + usize::from(self.open.0.lines < line)).clamp(1, self.count()) - 1
    }

    pub(super) fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(first) = bytes.first() {
            let is_mid_character = first & 0xc0 == 0x80 && self.open.1.len() < 2 * BYTES + 3;
            if self.open.1.len() >= 2 * BYTES && !is_mid_character {
                self.seal()?;
            }
            let room = (2 * BYTES).saturating_sub(self.open.1.len()).clamp(1, bytes.len());
            let newline = memchr::memchr(b'\n', &bytes[..room]);
            let (piece, rest) = bytes.split_at(newline.map_or(room, |at| at + 1));
            self.open.1.extend_from_slice(piece);
            self.newlines += u64::from(newline.is_some());
            self.ends_mid_line = newline.is_none();
            let is_full = self.newlines - self.open.0.lines >= LINES || self.open.1.len() >= BYTES;
            if is_full && !self.ends_mid_line {
                self.seal()?;
            }
            bytes = rest;
        }
        Ok(())
    }

    /// Adds a remark of Toki's, on a line of its own.
    pub(super) fn remark(&mut self, text: &str) -> Result<()> {
        let start = if self.ends_mid_line { "\n" } else { "" };
        self.push(format!("{start}\x1b[0;1;33mtoki: {text}\x1b[0m\n").as_bytes())
    }

    pub(super) fn read(&self, index: usize) -> Result<(Start, Vec<u8>)> {
        let (Some(start), Some(mut file)) = (self.sealed.get(index), self.file.as_ref()) else {
            return Ok(self.open.clone());
        };
        let end = self.sealed.get(index + 1).unwrap_or(&self.open.0).offset;
        let mut bytes = vec![0; (end - start.offset) as usize];
        let read =
            file.seek(SeekFrom::Start(start.offset)).and_then(|_| file.read_exact(&mut bytes));
        read.map(|()| (*start, bytes)).map_err(trouble)
    }

    fn seal(&mut self) -> Result<()> {
        let (start, bytes) = &self.open;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(trouble)?),
        };
        file.seek(SeekFrom::Start(start.offset))
            .and_then(|_| file.write_all(bytes))
            .map_err(trouble)?;
        let style = ansi::style_after(start.style, bytes);
        self.sealed.push(*start);
        self.open.0 = Start { offset: self.bytes(), lines: self.newlines, style };
        self.open.1.clear();
        Ok(())
    }
}

fn trouble(error: io::Error) -> Problem {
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

    fn all(sheets: &Sheets) -> impl Iterator<Item = (Start, Vec<u8>)> {
        (0..sheets.count()).map(|index| sheets.read(index).unwrap())
    }

    proptest! {
        #![proptest_config(Config {
            cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn sheets_show_what_the_whole_log_would_however_it_arrives(
            pieces in vec(select(&["\n", "\n", "é", "\r", "\x1b[31m", "\x1b[1m", "\x1b[0m"][..]), 0..3000),
            cut in 1..200_usize,
        ) {
            let (log, mut sheets) = (pieces.concat().into_bytes(), Sheets::default());
            log.chunks(cut).for_each(|piece| sheets.push(piece).unwrap());
            let mut shown = Vec::new();
            for (index, (start, bytes)) in all(&sheets).enumerate() {
                prop_assert_eq!(start.lines, shown.len() as u64);
                prop_assert_eq!(sheets.holding(start.lines + 1), index);
                prop_assert_eq!(sheets.holding(start.lines), index.saturating_sub(1));
                shown.extend(ansi::lines(start.style, &bytes));
            }
            prop_assert_eq!(shown, ansi::lines(Style::new(), &log));
        }
    }

    #[test]
    fn an_endless_line_is_cut_between_characters() {
        let (line, mut sheets) = ("€".repeat(3 * BYTES), Sheets::default());
        sheets.push(line.as_bytes()).unwrap();
        let texts: Vec<_> = all(&sheets).map(|it| String::from_utf8(it.1).unwrap()).collect();
        assert_eq!((texts.len(), texts.concat(), sheets.lines()), (5, line, 1));
    }
}
