//! Decodes a report's bytes as a stream.
//!
//! The encoding is that of the byte order mark, or else UTF-16 if the file starts like it, or else
//! the declared one. Tools often declare UTF-8 and write Latin-1, or the reverse, so those two
//! declarations are not trusted: such a report is read as UTF-8, and any byte that is not valid
//! UTF-8 as Windows-1252.

use std::io::{self, Chain, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use quick_xml::{Reader, events::Event};

/// How many bytes are read at a time.
const CHUNK: u64 = 64 << 10;

/// Converts a report to valid UTF-8, one chunk at a time.
pub(crate) struct ReportDecoder<R> {
    /// The report, transcoded to UTF-8 unless it is UTF-8 or Latin-1.
    source: DecodeReaderBytes<Chain<Cursor<Vec<u8>>, R>, Vec<u8>>,
    /// The bytes at the end of the last chunk that the next may complete to a character.
    pending: Vec<u8>,
}

impl<R: Read> ReportDecoder<R> {
    /// Reads the start of the report to choose its encoding.
    pub(crate) fn new(mut bytes: R) -> io::Result<Self> {
        let mut head = Vec::new();
        bytes.by_ref().take(CHUNK).read_to_end(&mut head)?;
        let source = DecodeReaderBytesBuilder::new()
            .encoding(encoding_without_bom(&head))
            .utf8_passthru(true)
            .build(Cursor::new(head).chain(bytes));
        Ok(Self { source, pending: Vec::new() })
    }

    /// Appends the next chunk to `text`, and returns whether the report has ended.
    pub(crate) fn read_chunk(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        let mut bytes = std::mem::take(&mut self.pending);
        let has_ended = self.source.by_ref().take(CHUNK).read_to_end(&mut bytes)? == 0;
        let mut runs = bytes.utf8_chunks().peekable();
        while let Some(run) = runs.next() {
            text.extend(run.valid().as_bytes());
            if runs.peek().is_some() || has_ended {
                text.extend(WINDOWS_1252.decode_without_bom_handling(run.invalid()).0.as_bytes());
            } else {
                self.pending.extend(run.invalid());
            }
        }
        Ok(has_ended)
    }
}

/// Returns the encoding to transcode from, or `None` for UTF-8, Latin-1 or a byte order mark.
fn encoding_without_bom(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [(1..), 0, ..] => Some(UTF_16LE),
        [0, (1..), ..] => Some(UTF_16BE),
        [b'<', ..] => {
            let Ok(Event::Decl(declaration)) = Reader::from_reader(head).read_event() else {
                return None;
            };
            // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
            Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())
                .filter(|it| it.is_ascii_compatible() && ![UTF_8, WINDOWS_1252].contains(it))
        }
        _ => None,
    }
}
