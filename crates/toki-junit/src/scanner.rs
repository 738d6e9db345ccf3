//! Feeds a report's markup to the XML parser in bounded memory, and counts its lines.

use std::io::{self, BufRead, Read};

use memchr::{memchr, memchr_iter, memmem};

use crate::{
    encoding::ReportDecoder,
    refusal::{MAX_MARKUP_BYTES, markup_too_long},
};

const CDATA: &[u8] = b"<![CDATA[";
const COMMENT: &[u8] = b"<!--";

/// A buffered reader of a report as UTF-8, which can skip the text between tags.
pub(crate) struct Scanner<R> {
    decoder: ReportDecoder<R>,
    has_ended: bool,
    decoded: Vec<u8>,
    /// How many bytes of `decoded` have been read or skipped.
    consumed: usize,
    line: u64,
    /// The line on which the current piece of markup began, and how many of its bytes were read.
    markup: (u64, usize),
}

impl<R: Read> Scanner<R> {
    pub(crate) fn new(bytes: R) -> io::Result<Self> {
        let decoder = ReportDecoder::new(bytes)?;
        Ok(Self {
            decoder,
            has_ended: false,
            decoded: Vec::new(),
            consumed: 0,
            line: 1,
            markup: (1, 0),
        })
    }

    /// Returns the number of the current line, counting from 1.
    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// Skips text, comments and CDATA, which can be huge and which the parser would hold in memory
    /// whole.
    ///
    /// With `only_space`, stops at any text but white space, and returns whether it found some.
    pub(crate) fn skip_to_markup(&mut self, only_space: bool) -> io::Result<bool> {
        loop {
            let ahead = self.at_least(CDATA.len())?;
            let length = memchr(b'<', ahead).unwrap_or(ahead.len());
            if only_space {
                // Reports that were joined into one stream may each have a byte order mark.
                let is_text = |byte: &u8| *byte > b' ' && !"\u{feff}".as_bytes().contains(byte);
                if let Some(at) = ahead[..length].iter().position(is_text) {
                    self.consume(at);
                    return Ok(true);
                }
            }
            match length {
                0 if ahead.starts_with(CDATA) => self.skip_past(b"]]>")?,
                0 if ahead.starts_with(COMMENT) => self.skip_past(b"-->")?,
                0 => {
                    self.markup = (self.line, 0);
                    return Ok(false);
                }
                _ => self.consume(length),
            }
        }
    }

    /// Skips to just after the next `end`, or to the end of the report.
    fn skip_past(&mut self, end: &[u8]) -> io::Result<()> {
        loop {
            let ahead = self.at_least(end.len())?;
            let (length, is_done) = match memmem::find(ahead, end) {
                Some(at) => (at + end.len(), true),
                None if ahead.len() < end.len() => (ahead.len(), true),
                None => (ahead.len() + 1 - end.len(), false),
            };
            self.consume(length);
            if is_done {
                return Ok(());
            }
        }
    }

    /// Returns the unread bytes: at least `wanted` of them, unless the report ends first.
    fn at_least(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.decoded.len() - self.consumed < wanted && !self.has_ended {
            self.decoded.drain(..self.consumed);
            self.consumed = 0;
            self.has_ended = self.decoder.read_chunk(&mut self.decoded)?;
        }
        Ok(&self.decoded[self.consumed..])
    }
}

impl<R: Read> BufRead for Scanner<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match self.markup {
            (line, length) if length > MAX_MARKUP_BYTES => {
                Err(io::Error::other(markup_too_long(line)))
            }
            _ => self.at_least(1),
        }
    }

    fn consume(&mut self, amount: usize) {
        let passed = &self.decoded[self.consumed..][..amount];
        self.line += memchr_iter(b'\n', passed).count() as u64;
        self.consumed += amount;
        self.markup.1 = self.markup.1.saturating_add(amount);
    }
}

impl<R: Read> Read for Scanner<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
