//! A backup's file, which is written and read as a stream.
//!
//! After a line that names the format come frames, each `tag, length, length inverted, body`: what
//! the backup is, each table's heading and rows, each blob, and last a digest of all before it.

use std::{
    fs::File,
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toki_model::{Code, Digest, IoContext, Problem, Result, Timestamp};
use toki_wire::BlobTotal;

use super::tables::Heading;
use crate::sql::Value;

const FAMILY: &[u8] = b"toki-backup/";
const VERSION: &[u8] = b"v1\n";

const ABOUT: u8 = b'A';
const TABLE: u8 = b'T';
const ROWS: u8 = b'R';
const BLOB: u8 = b'B';
const PIECE: u8 = b'P';
const WHOLE: u8 = b'W';
/// Takes the end's place when the coordinator could not go on.
const FAILURE: u8 = b'F';
const END: u8 = b'E';

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    /// How many migrations the ledger had had.
    pub schema: u32,
    pub taken_at: Timestamp,
    /// See [`crate::Ledger::object_owner`].
    pub owner: Option<u64>,
    /// Whether it is of the coordinator that starts with no set-up.
    pub background: bool,
}

/// What a whole backup holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contents {
    pub about: About,
    pub requests: u64,
    pub rows: u64,
    pub blobs: BlobTotal,
    /// Those that were gone or damaged when their turn came.
    pub missing_blobs: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum BlobPart<'a> {
    Start(Digest),
    Piece(&'a [u8]),
    /// The pieces since the start have its digest. A blob that lacks this is to be dropped.
    Whole,
}

pub struct ArchiveWriter<W> {
    out: W,
    path: PathBuf,
    hasher: blake3::Hasher,
}

impl<W: Write> ArchiveWriter<W> {
    /// `path` is what messages call it.
    pub fn new(out: W, path: &Path) -> Result<Self> {
        let mut writer = Self { out, path: path.to_owned(), hasher: blake3::Hasher::new() };
        writer.put(&[FAMILY, VERSION].concat()).map(|()| writer)
    }

    pub fn blob(&mut self, part: BlobPart<'_>) -> Result<()> {
        match part {
            BlobPart::Start(digest) => self.json(BLOB, &digest),
            BlobPart::Piece(bytes) => self.frame(PIECE, bytes),
            BlobPart::Whole => self.frame(WHOLE, &[]),
        }
    }

    /// Ends it as a backup, or with the reason why it is none, which its reader is then told.
    pub fn finish(mut self, outcome: Result<()>) -> Result<W> {
        match outcome {
            Ok(()) => self.frame(END, self.hasher.finalize().as_bytes())?,
            Err(problem) => self.json(FAILURE, &problem)?,
        }
        Ok(self.out)
    }

    pub(super) fn about(&mut self, about: &About) -> Result<()> {
        self.json(ABOUT, about)
    }

    pub(super) fn table(&mut self, heading: &Heading) -> Result<()> {
        self.json(TABLE, heading)
    }

    pub(super) fn rows(&mut self, rows: &[Vec<Value>]) -> Result<()> {
        self.frame(ROWS, &postcard::to_stdvec(rows).map_err(Problem::internal)?)
    }

    fn json(&mut self, tag: u8, body: &impl Serialize) -> Result<()> {
        self.frame(tag, &serde_json::to_vec(body).map_err(Problem::internal)?)
    }

    fn frame(&mut self, tag: u8, body: &[u8]) -> Result<()> {
        let length = u32::try_from(body.len()).map_err(Problem::internal)?;
        self.put(&[&[tag][..], &length.to_le_bytes(), &(!length).to_le_bytes()].concat())?;
        self.put(body)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.out.write_all(bytes).at("write", &self.path)
    }
}

pub(super) enum Record<'a> {
    Table(Heading),
    Rows(Vec<Vec<Value>>),
    Blob(BlobPart<'a>),
}

/// Each way of reading goes to the end, and fails unless the file is whole.
pub struct ArchiveReader {
    file: BufReader<File>,
    path: PathBuf,
    hasher: blake3::Hasher,
    pub about: About,
}

impl ArchiveReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = BufReader::new(File::open(path).at("read", path)?);
        let about = About { schema: 0, taken_at: Timestamp(0), owner: None, background: false };
        let mut reader = Self { file, path: path.to_owned(), hasher: blake3::Hasher::new(), about };
        if reader.take(FAMILY.len())? != FAMILY {
            return Err(reader.invalid("it does not start as one does"));
        }
        if reader.take(VERSION.len())? != VERSION {
            let message = format!("{} is a backup in a newer format", path.display());
            return Err(Problem::new(Code::StateTooNew, message, "upgrade Toki"));
        }
        reader.about = match reader.frame()? {
            Some((ABOUT, body)) => reader.json(&body)?,
            _ => return Err(reader.damaged()),
        };
        Ok(reader)
    }

    /// Checks every byte, and changes nothing.
    pub fn verify(self) -> Result<Contents> {
        let (about, blobs) = (self.about, BlobTotal::default());
        let mut found = Contents { about, requests: 0, rows: 0, blobs, missing_blobs: 0 };
        let (mut table, mut started, mut size) = (String::new(), 0, 0);
        self.each(|record| {
            match record {
                Record::Table(heading) => table = heading.name,
                Record::Rows(rows) => {
                    found.rows += rows.len() as u64;
                    found.requests += if table == "requests" { rows.len() as u64 } else { 0 };
                }
                Record::Blob(BlobPart::Start(_)) => (started, size) = (started + 1, 0),
                Record::Blob(BlobPart::Piece(bytes)) => size += bytes.len() as u64,
                Record::Blob(BlobPart::Whole) => found.blobs.add(size),
            }
            Ok(())
        })?;
        Ok(Contents { missing_blobs: u64::saturating_sub(started, found.blobs.count), ..found })
    }

    pub fn each_blob_part(self, mut each: impl FnMut(BlobPart<'_>) -> Result<()>) -> Result<()> {
        self.each(|record| if let Record::Blob(part) = record { each(part) } else { Ok(()) })
    }

    /// Stops at the first blob, and so takes on trust what [`ArchiveReader::verify`] has checked.
    pub(super) fn each_of_ledger(
        mut self,
        mut each: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        while let Some((tag @ (TABLE | ROWS), body)) = self.frame()? {
            each(self.decode(tag, &body)?)?;
        }
        Ok(())
    }

    fn each(mut self, mut each: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        while let Some((tag, body)) = self.frame()? {
            each(self.decode(tag, &body)?)?;
        }
        Ok(())
    }

    fn decode<'a>(&self, tag: u8, body: &'a [u8]) -> Result<Record<'a>> {
        Ok(match tag {
            TABLE => Record::Table(self.json(body)?),
            ROWS => Record::Rows(postcard::from_bytes(body).map_err(|_| self.damaged())?),
            BLOB => Record::Blob(BlobPart::Start(self.json(body)?)),
            PIECE => Record::Blob(BlobPart::Piece(body)),
            WHOLE => Record::Blob(BlobPart::Whole),
            _ => return Err(self.damaged()),
        })
    }

    /// None at the end, if its digest is right and nothing follows.
    fn frame(&mut self) -> Result<Option<(u8, Vec<u8>)>> {
        let so_far = self.hasher.finalize();
        let head = self.take(9)?;
        let number = |at| u32::from_le_bytes(std::array::from_fn(|byte| head[at + byte]));
        if number(1) != !number(5) {
            return Err(self.damaged());
        }
        let body = self.take(number(1) as usize)?;
        match head[0] {
            END if body == so_far.as_bytes() && self.take(1).is_err() => Ok(None),
            END => Err(self.damaged()),
            FAILURE => Err(self.json(&body)?),
            tag => Ok(Some((tag, body))),
        }
    }

    fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        io::copy(&mut self.file.by_ref().take(length as u64), &mut bytes).at("read", &self.path)?;
        if bytes.len() < length {
            return Err(self.invalid("it is cut short"));
        }
        self.hasher.update(&bytes);
        Ok(bytes)
    }

    fn json<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|_| self.damaged())
    }

    fn damaged(&self) -> Problem {
        self.invalid("it is damaged")
    }

    pub(super) fn invalid(&self, why: &str) -> Problem {
        Problem::new(
            Code::InvalidBackup,
            format!("{} is not a whole backup: {why}", self.path.display()),
            "use another one that `toki backup` wrote; nothing has been changed",
        )
    }
}
