//! Reads the two files of a recorded run: a log of events, and an archive of the listing and of
//! what each try printed. Both are compressed with Zstandard.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use ruzstd::decoding::{Dictionary, FrameDecoder, StreamingDecoder};
use zip::ZipArchive;

use super::events::{Captured, Event, LogLine};
use crate::hook::NextestListing;

/// Returns the events of the run in the folder `run`, in order.
pub(super) fn events(run: &Path) -> io::Result<impl Iterator<Item = io::Result<Event>> + use<>> {
    let file = BufReader::new(File::open(run.join("run.log.zst"))?);
    let log = BufReader::new(StreamingDecoder::new(file).map_err(io::Error::other)?);
    Ok(log.lines().map(|line| Ok(serde_json::from_str::<LogLine>(&line?)?.kind)))
}

/// The archive of a recorded run.
pub(super) struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// It knows the dictionaries with which output is compressed.
    decoder: FrameDecoder,
}

impl Archive {
    pub(super) fn open(run: &Path) -> io::Result<Self> {
        let zip = ZipArchive::new(BufReader::new(File::open(run.join("store.zip"))?))?;
        let mut archive = Self { zip, decoder: FrameDecoder::new() };
        for name in ["meta/stdout.dict", "meta/stderr.dict"] {
            let dictionary =
                Dictionary::decode_dict(&archive.read(name)?).map_err(io::Error::other)?;
            archive.decoder.add_dict(dictionary).map_err(io::Error::other)?;
        }
        Ok(archive)
    }

    pub(super) fn listing(&mut self) -> io::Result<NextestListing> {
        Ok(serde_json::from_slice(&self.read("meta/test-list.json")?)?)
    }

    /// Returns what a try printed on one stream. nextest cuts out the middle of a long output.
    pub(super) fn output(&mut self, stream: &Captured) -> io::Result<Vec<u8>> {
        match &stream.file_name {
            Some(name) => self.read(&format!("out/{name}")),
            None => Ok(Vec::new()),
        }
    }

    /// Each entry is one frame, whether the archive or nextest compressed it.
    fn read(&mut self, name: &str) -> io::Result<Vec<u8>> {
        let lacking = || io::Error::other(format!("it lacks {name}"));
        let index = self.zip.index_for_name(name).ok_or_else(lacking)?;
        let mut bytes = Vec::new();
        StreamingDecoder::new_with_decoder(self.zip.by_index_raw(index)?, &mut self.decoder)
            .map_err(io::Error::other)?
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
