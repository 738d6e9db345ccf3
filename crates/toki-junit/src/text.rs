//! Turns a report's bytes into UTF-8 in flat memory, and counts its lines.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use memchr::{memchr, memchr_iter, memmem};

const PIECE: u64 = 64 << 10;
const CDATA: &[u8] = b"<![CDATA[";

pub(crate) struct Text<R> {
    bytes: R,
    /// None for UTF-8 and Latin-1, which are told apart by the bytes: declarations often lie.
    decoder: Option<Decoder>,
    undecoded: Vec<u8>,
    has_ended: bool,
    decoded: String,
    consumed: usize,
    line: u64,
}

impl<R: Read> Text<R> {
    pub(crate) fn new(mut bytes: R) -> io::Result<Self> {
        let mut head = Vec::new();
        bytes.by_ref().take(PIECE).read_to_end(&mut head)?;
        let (encoding, mark) = Encoding::for_bom(&head).unwrap_or_else(|| (guess(&head), 0));
        let is_lenient = encoding == UTF_8 || encoding == WINDOWS_1252;
        Ok(Self {
            bytes,
            decoder: (!is_lenient).then(|| encoding.new_decoder_without_bom_handling()),
            undecoded: head.split_off(mark),
            has_ended: false,
            decoded: String::new(),
            consumed: 0,
            line: 1,
        })
    }

    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// Passes over text and CDATA, which can be huge and which the parser would hold whole. If
    /// there should be `only_space`, it stops at anything else and says so.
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
                0 => return Ok(false),
                _ => self.consume(length),
            }
        }
    }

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

    /// What lies ahead, which is shorter than `wanted` only at the end.
    fn at_least(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.decoded.len() - self.consumed < wanted && !self.has_ended {
            let spent = self.decoded.floor_char_boundary(self.consumed);
            self.decoded.drain(..spent);
            self.consumed -= spent;
            self.has_ended = self.bytes.by_ref().take(PIECE).read_to_end(&mut self.undecoded)? == 0;
            self.decode();
        }
        Ok(&self.decoded.as_bytes()[self.consumed..])
    }

    fn decode(&mut self) {
        let Self { undecoded, decoded, has_ended, .. } = self;
        if let Some(decoder) = &mut self.decoder {
            decoded.reserve(decoder.max_utf8_buffer_length(undecoded.len()).unwrap_or_default());
            let (_, read, _) = decoder.decode_to_string(undecoded, decoded, *has_ended);
            undecoded.drain(..read);
            return;
        }
        let mut left = undecoded.len();
        for chunk in undecoded.utf8_chunks() {
            decoded.push_str(chunk.valid());
            left -= chunk.valid().len();
            // The next piece may complete a character at the end of this one.
            if left > chunk.invalid().len() || *has_ended {
                decoded.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
                left -= chunk.invalid().len();
            }
        }
        undecoded.drain(..undecoded.len() - left);
    }
}

/// The encoding of a document with no byte order mark.
fn guess(head: &[u8]) -> &'static Encoding {
    let declared = || {
        let declaration = head.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
        let rest = &declaration[memmem::find(declaration, b"encoding")?..];
        let label = rest.split(|byte| matches!(byte, b'"' | b'\'')).nth(1)?;
        // What could be read as ASCII so far is not UTF-16, whatever it says.
        Encoding::for_label(label).filter(|encoding| encoding.is_ascii_compatible())
    };
    match head {
        [(1..), 0, ..] => UTF_16LE,
        [0, (1..), ..] => UTF_16BE,
        _ => declared().unwrap_or(UTF_8),
    }
}

impl<R: Read> BufRead for Text<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.at_least(1)
    }

    fn consume(&mut self, amount: usize) {
        let passed = &self.decoded.as_bytes()[self.consumed..][..amount];
        self.line += memchr_iter(b'\n', passed).count() as u64;
        self.consumed += amount;
    }
}

impl<R: Read> Read for Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
