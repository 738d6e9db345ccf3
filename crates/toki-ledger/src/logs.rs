//! Stores and reads each attempt's log, as a series of segments.

use std::ops::Range;

use toki_model::{AttemptId, Code, Digest, Problem, RequestId, Result, Timestamp};

use crate::{
    Ledger, blobs,
    sql::{FromRow, Row, Transaction},
};

/// A contiguous part of an attempt's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogSegment {
    /// The segment's byte range within the log.
    pub offsets: Range<u64>,
    /// The segment's content.
    pub bytes: SegmentBytes,
}

/// The content of a log segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SegmentBytes {
    /// The bytes themselves, which the ledger stores.
    Inline(Vec<u8>),
    /// The digest of a blob that is already stored durably.
    Blob(Digest),
}

impl Ledger {
    /// Returns the segment that holds the byte at `offset`, or `None` past the end of the log.
    /// Fails if the log has expired.
    pub fn log_segment(&self, attempt: &AttemptId, offset: u64) -> Result<Option<LogSegment>> {
        self.read(|tx| {
            let segment = tx.first(
                "SELECT start_offset, end_offset, digest, bytes FROM log_segments
                 WHERE attempt = $1 AND end_offset > $2 ORDER BY end_offset LIMIT 1",
                &[attempt, &offset],
            )?;
            let not_expired = "SELECT 1 FROM attempts WHERE id = $1 AND log_expired_at IS NULL";
            if segment.is_none() && tx.first::<()>(not_expired, &[attempt])?.is_none() {
                return Err(Problem::new(
                    Code::LogExpired,
                    format!("the log of {attempt} has expired and was deleted"),
                    "`toki show` has the result; the coordinator's --keep-logs and --logs-budget decide how long logs stay",
                ));
            }
            Ok(segment)
        })
    }
}

impl FromRow for LogSegment {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (start, end, digest) = FromRow::from_row(row)?;
        let bytes = match digest {
            Some(digest) => SegmentBytes::Blob(digest),
            None => SegmentBytes::Inline(FromRow::from_row(row)?),
        };
        Ok(Self { offsets: start..end, bytes })
    }
}

/// Returns the number of bytes stored of the attempt's log.
pub(crate) fn length(tx: &mut Transaction<'_>, attempt: &AttemptId) -> Result<u64> {
    tx.one("SELECT log_length FROM attempts WHERE id = $1", &[attempt])
}

/// Returns the number of bytes stored of a group's log, which is its members' latest logs in turn.
pub(crate) fn length_of_group(tx: &mut Transaction<'_>, group: &RequestId) -> Result<u64> {
    tx.one(
        "SELECT CAST(coalesce(sum(log_length), 0) AS BIGINT)
         FROM requests JOIN attempts ON attempts.id = attempt WHERE parent = $1",
        &[group],
    )
}

/// Stores the segment if it extends the log without leaving a gap. Returns the log's length.
pub(crate) fn append(
    tx: &mut Transaction<'_>,
    attempt: &AttemptId,
    segment: &LogSegment,
) -> Result<u64> {
    let stored = length(tx, attempt)?;
    if !segment.offsets.contains(&stored) {
        return Ok(stored);
    }
    let Range { start, end } = segment.offsets;
    let (digest, bytes) = match &segment.bytes {
        SegmentBytes::Inline(bytes) => (None, Some(bytes)),
        SegmentBytes::Blob(digest) if blobs::claim(tx, digest)? => (Some(digest), None),
        SegmentBytes::Blob(digest) => {
            let message = format!("the blob {digest} was collected before a log referred to it");
            return Err(Problem::new(Code::BlobsUnavailable, message, "the worker sends it again"));
        }
    };
    tx.run(
        "INSERT INTO log_segments (attempt, start_offset, end_offset, digest, bytes) VALUES ($1, $2, $3, $4, $5)",
        &[attempt, &start, &end, &digest, &bytes],
    )?;
    tx.run("UPDATE attempts SET log_length = $2 WHERE id = $1", &[attempt, &end])?;
    Ok(end)
}

/// Deletes the log of an attempt that can no longer change. Its length stays recorded.
pub(crate) fn expire(tx: &mut Transaction<'_>, attempt: &AttemptId, now: Timestamp) -> Result<()> {
    tx.run("UPDATE attempts SET log_expired_at = $2 WHERE id = $1", &[attempt, &now])?;
    tx.run("DELETE FROM log_segments WHERE attempt = $1", &[attempt])
}
