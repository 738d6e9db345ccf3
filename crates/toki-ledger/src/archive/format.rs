//! The backup file format, which is written and read as a stream.
//!
//! A line that names the format is followed by frames, each `tag, length, inverted length, body`.
//! The frames hold, in order: the header, each table's heading and rows, each blob, and a digest of
//! everything before it.

use std::{
    fs::File,
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toki_model::{Code, Digest, IoContext, Problem, Result, Timestamp};
use toki_wire::BlobTotal;

use super::tables::TableHeading;
use crate::sql::Value;

const MAGIC: &[u8] = b"toki-backup/";
const VERSION: &[u8] = b"v1\n";

const HEADER: u8 = b'A';
const TABLE: u8 = b'T';
const ROWS: u8 = b'R';
const BLOB: u8 = b'B';
const CHUNK: u8 = b'P';
const COMPLETE: u8 = b'W';
/// Replaces the `END` frame when the coordinator could not finish the backup.
const FAILURE: u8 = b'F';
const END: u8 = b'E';

/// The metadata at the start of a backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupHeader {
    /// The schema version: the number of migrations that had been applied.
    pub schema: u32,
    /// When the backup was taken, by the ledger's clock.
    pub taken_at: Timestamp,
    /// The ledger's id, which is part of the name of each of its stored objects. `None` if the id had
    /// not been chosen yet.
    #[serde(rename = "owner")]
    pub ledger_id: Option<u64>,
    /// Whether the backup is of the background coordinator, which starts with no set-up.
    pub background: bool,
}

/// A summary of a backup that has been verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackupContents {
    /// The backup's metadata.
    pub header: BackupHeader,
    /// The number of requests.
    pub requests: u64,
    /// The number of rows in all tables.
    pub rows: u64,
    /// The number and total size of the complete blobs.
    pub blobs: BlobTotal,
    /// The number of blobs that were missing or damaged when the backup tried to copy them.
    pub missing_blobs: u64,
}

/// One step of streaming a blob into or out of a backup.
#[derive(Clone, Copy, Debug)]
pub enum BlobPart<'a> {
    /// Starts the blob with this digest.
    Start(Digest),
    /// The blob's next bytes.
    Chunk(&'a [u8]),
    /// Confirms that the bytes since `Start` have its digest. A reader must discard a blob that
    /// ends without this.
    Complete,
}

/// A writer of the backup format. It hashes everything that it writes.
pub struct BackupWriter<W> {
    out: W,
    path: PathBuf,
    hasher: blake3::Hasher,
}

impl<W: Write> BackupWriter<W> {
    /// Starts a backup in `out`. `path` is used only in error messages.
    pub fn new(out: W, path: &Path) -> Result<Self> {
        let mut writer = Self { out, path: path.to_owned(), hasher: blake3::Hasher::new() };
        writer.put(&[MAGIC, VERSION].concat()).map(|()| writer)
    }

    /// Writes one part of a blob. Blobs must come after all tables.
    pub fn blob(&mut self, part: BlobPart<'_>) -> Result<()> {
        match part {
            BlobPart::Start(digest) => self.json(BLOB, &digest),
            BlobPart::Chunk(bytes) => self.frame(CHUNK, bytes),
            BlobPart::Complete => self.frame(COMPLETE, &[]),
        }
    }

    /// Ends the backup, and returns the underlying writer. If `outcome` is an error, writes that
    /// error in place of the final digest, so that a reader fails with it.
    pub fn finish(mut self, outcome: Result<()>) -> Result<W> {
        match outcome {
            Ok(()) => self.frame(END, self.hasher.finalize().as_bytes())?,
            Err(problem) => self.json(FAILURE, &problem)?,
        }
        Ok(self.out)
    }

    pub(crate) fn header(&mut self, header: &BackupHeader) -> Result<()> {
        self.json(HEADER, header)
    }

    pub(crate) fn table(&mut self, heading: &TableHeading) -> Result<()> {
        self.json(TABLE, heading)
    }

    pub(crate) fn rows(&mut self, rows: &[Vec<Value>]) -> Result<()> {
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

/// A decoded frame from the body of a backup.
pub(crate) enum BackupEntry<'a> {
    Table(TableHeading),
    Rows(Vec<Vec<Value>>),
    Blob(BlobPart<'a>),
}

/// A reader of a backup file. [`Self::open`] reads only the header. [`Self::verify`] and
/// [`Self::each_blob_part`] read to the end, and fail if the file is truncated or damaged.
pub struct BackupReader {
    file: BufReader<File>,
    path: PathBuf,
    hasher: blake3::Hasher,
    /// The backup's metadata. It is not known to be intact until the whole file has been read.
    pub header: BackupHeader,
}

impl BackupReader {
    /// Opens a backup and reads its header. Fails if the format is newer than this program's.
    pub fn open(path: &Path) -> Result<Self> {
        let file = BufReader::new(File::open(path).at("read", path)?);
        let header =
            BackupHeader { schema: 0, taken_at: Timestamp(0), ledger_id: None, background: false };
        let mut reader =
            Self { file, path: path.to_owned(), hasher: blake3::Hasher::new(), header };
        if reader.take(MAGIC.len())? != MAGIC {
            return Err(reader.invalid("it does not start with a backup's header"));
        }
        if reader.take(VERSION.len())? != VERSION {
            let message = format!("{} is a backup in a newer format", path.display());
            return Err(Problem::new(Code::StateTooNew, message, "upgrade Toki"));
        }
        reader.header = match reader.frame()? {
            Some((HEADER, body)) => reader.json(&body)?,
            _ => return Err(reader.damaged()),
        };
        Ok(reader)
    }

    /// Reads the whole backup, checks its digest and counts what it holds.
    pub fn verify(self) -> Result<BackupContents> {
        let (header, blobs) = (self.header, BlobTotal::default());
        let mut found = BackupContents { header, requests: 0, rows: 0, blobs, missing_blobs: 0 };
        let (mut table, mut started, mut size) = (String::new(), 0, 0);
        self.each(|entry| {
            match entry {
                BackupEntry::Table(heading) => table = heading.name,
                BackupEntry::Rows(rows) => {
                    found.rows += rows.len() as u64;
                    found.requests += if table == "requests" { rows.len() as u64 } else { 0 };
                }
                BackupEntry::Blob(BlobPart::Start(_)) => (started, size) = (started + 1, 0),
                BackupEntry::Blob(BlobPart::Chunk(bytes)) => size += bytes.len() as u64,
                BackupEntry::Blob(BlobPart::Complete) => found.blobs.add(size),
            }
            Ok(())
        })?;
        Ok(BackupContents {
            missing_blobs: u64::saturating_sub(started, found.blobs.count),
            ..found
        })
    }

    /// Calls `each` with every part of every blob, in order.
    pub fn each_blob_part(self, mut each: impl FnMut(BlobPart<'_>) -> Result<()>) -> Result<()> {
        self.each(|entry| if let BackupEntry::Blob(part) = entry { each(part) } else { Ok(()) })
    }

    /// Calls `each` with every table heading and page of rows. It stops at the first blob, before
    /// the digest, so call [`BackupReader::verify`] on the file first.
    pub(crate) fn each_table_entry(
        mut self,
        mut each: impl FnMut(BackupEntry<'_>) -> Result<()>,
    ) -> Result<()> {
        while let Some((tag @ (TABLE | ROWS), body)) = self.frame()? {
            each(self.decode(tag, &body)?)?;
        }
        Ok(())
    }

    fn each(mut self, mut each: impl FnMut(BackupEntry<'_>) -> Result<()>) -> Result<()> {
        while let Some((tag, body)) = self.frame()? {
            each(self.decode(tag, &body)?)?;
        }
        Ok(())
    }

    fn decode<'a>(&self, tag: u8, body: &'a [u8]) -> Result<BackupEntry<'a>> {
        Ok(match tag {
            TABLE => BackupEntry::Table(self.json(body)?),
            ROWS => BackupEntry::Rows(postcard::from_bytes(body).map_err(|_| self.damaged())?),
            BLOB => BackupEntry::Blob(BlobPart::Start(self.json(body)?)),
            CHUNK => BackupEntry::Blob(BlobPart::Chunk(body)),
            COMPLETE => BackupEntry::Blob(BlobPart::Complete),
            _ => return Err(self.damaged()),
        })
    }

    /// Reads the next frame's tag and body. Returns `None` at the end of the backup, if the digest
    /// is right and nothing follows it.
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

    /// Reads and hashes exactly `length` bytes.
    fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        io::copy(&mut self.file.by_ref().take(length as u64), &mut bytes).at("read", &self.path)?;
        if bytes.len() < length {
            return Err(self.invalid("it is truncated"));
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

    pub(crate) fn invalid(&self, why: &str) -> Problem {
        Problem::new(
            Code::InvalidBackup,
            format!("{} is not a valid backup: {why}", self.path.display()),
            "use another backup that `toki backup` wrote; nothing has been changed",
        )
    }
}
