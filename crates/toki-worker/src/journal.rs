//! The journal: a slot's crash-safe record of the attempt that it may have begun, and its outcome.
//!
//! The file has two records, each `magic, version, length, digest, JSON`: the intent at offset 0,
//! and then the outcome. Its space is allocated beforehand, so a full disk does not stop a write.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use toki_model::{Code, Digest, Fence, IoContext, Outcome, Problem, Result};

const MAGIC: &[u8; 4] = b"TOKJ";
const VERSION: u32 = 1;
/// The size of a record's magic, version, length and digest.
const HEADER: usize = 4 + 4 + 4 + 32;

const INTENT_AT: usize = 0;
/// The outcome has its own disk block, so that a torn write of it cannot damage the intent.
const OUTCOME_AT: usize = 4 << 10;
/// How many bytes of the file are allocated beforehand.
const RESERVED: usize = 1 << 20;

/// Durable storage for a slot's current attempt: a file, or a fake disk in the simulation.
pub trait Journal {
    /// Records that the attempt under `grant` may begin. It is durable when this returns.
    fn record_intent(&mut self, grant: &Fence) -> Result<()>;
    /// Records the attempt's outcome. It is durable when this returns.
    fn record(&mut self, grant: &Fence, outcome: &Outcome) -> Result<()>;
    /// Erases the entry. This need not be durable: an entry that reappears is settled again.
    fn clear(&mut self);
}

/// The unsettled attempt that a journal holds.
#[derive(Clone, Debug, PartialEq)]
pub struct JournalEntry {
    /// The fence under which the attempt was assigned.
    pub grant: Fence,
    /// How the attempt ended. It is absent if the worker stopped before recording that.
    pub outcome: Option<Outcome>,
}

/// A [`Journal`] in a file.
pub(crate) struct JournalFile {
    file: File,
    path: PathBuf,
}

/// The result of reading one of the journal's two records.
enum StoredRecord<T> {
    /// Never written, or erased.
    Blank,
    Valid(T),
    /// Partly written, or damaged.
    Torn,
    /// Written in a newer version of the format.
    Newer,
}

impl JournalFile {
    /// Opens or creates the journal, and returns its entry. A torn record counts as never written,
    /// which at worst leaves an outcome unknown; a copy of the file is saved before it is erased.
    pub(crate) fn open(path: &Path) -> Result<(Self, Option<JournalEntry>)> {
        if let Some(folder) = path.parent() {
            toki_blob::create_private_folder(folder)?;
        }
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .at("open", path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at("read", path)?;
        let intent = StoredRecord::<Fence>::read(bytes.get(INTENT_AT..).unwrap_or_default());
        let outcome =
            StoredRecord::<(Fence, Outcome)>::read(bytes.get(OUTCOME_AT..).unwrap_or_default());
        if matches!(intent, StoredRecord::Newer) || matches!(outcome, StoredRecord::Newer) {
            let message = format!("{} was written by a newer Toki", path.display());
            return Err(Problem::new(
                Code::StateTooNew,
                message,
                "upgrade Toki; the journal has not been changed",
            ));
        }
        let mut journal = Self { file, path: path.to_owned() };
        for (at, is_torn) in [
            (INTENT_AT, matches!(intent, StoredRecord::Torn)),
            (OUTCOME_AT, matches!(outcome, StoredRecord::Torn)),
        ] {
            if is_torn {
                let copy = path.with_extension(format!("torn-{}", Digest::of(&bytes).short()));
                toki_blob::replace(&copy, &bytes)?;
                tracing::warn!(
                    "the journal has a torn record, which counts as unwritten; it is kept as {}",
                    copy.display()
                );
                journal.write(at, &[0; HEADER])?;
            }
        }
        if bytes.len() < RESERVED {
            let start = bytes.len();
            journal.write(start, &vec![0; RESERVED - start])?;
            if let Some(folder) = path.parent() {
                toki_blob::sync_folder(folder)?;
            }
        }
        let entry = match (intent, outcome) {
            (StoredRecord::Valid(grant), StoredRecord::Valid((outcome_grant, outcome)))
                if outcome_grant == grant =>
            {
                Some(JournalEntry { grant, outcome: Some(outcome) })
            }
            (StoredRecord::Valid(grant), _) => Some(JournalEntry { grant, outcome: None }),
            (StoredRecord::Torn, StoredRecord::Valid((grant, outcome))) => {
                Some(JournalEntry { grant, outcome: Some(outcome) })
            }
            _ => None,
        };
        Ok((journal, entry))
    }

    /// Writes `value` as a record at the offset `at`, and syncs it.
    fn write_record(&mut self, at: usize, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).map_err(Problem::internal)?;
        let length = u32::try_from(json.len()).map_err(Problem::internal)?;
        let digest = Digest::of(&json);
        self.write(
            at,
            &[MAGIC, &VERSION.to_le_bytes()[..], &length.to_le_bytes(), digest.as_bytes(), &json]
                .concat(),
        )
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<()> {
        self.write_unsynced(at, bytes).and_then(|()| self.file.sync_data()).at("write", &self.path)
    }

    fn write_unsynced(&mut self, at: usize, bytes: &[u8]) -> std::io::Result<()> {
        self.file.seek(SeekFrom::Start(at as u64)).and_then(|_| self.file.write_all(bytes))
    }
}

impl Journal for JournalFile {
    fn record_intent(&mut self, grant: &Fence) -> Result<()> {
        // What is written to a deleted file would not be found after a restart.
        if !self.path.exists() {
            (*self, _) = Self::open(&self.path)?;
        }
        self.write_record(INTENT_AT, grant)
    }

    fn record(&mut self, grant: &Fence, outcome: &Outcome) -> Result<()> {
        self.write_record(OUTCOME_AT, &(grant, outcome))
    }

    fn clear(&mut self) {
        for at in [INTENT_AT, OUTCOME_AT] {
            _ = self.write_unsynced(at, &[0; HEADER]);
        }
    }
}

impl<T: DeserializeOwned> StoredRecord<T> {
    /// Decodes the record at the start of `bytes`.
    fn read(bytes: &[u8]) -> Self {
        if bytes.iter().take(HEADER).all(|&byte| byte == 0) {
            return Self::Blank;
        }
        let number = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
        let json = (number(8).filter(|_| bytes.starts_with(MAGIC)))
            .and_then(|length| bytes.get(HEADER..)?.get(..length as usize))
            .filter(|json| Digest::of(json).as_bytes() == &bytes[12..HEADER]);
        match (json, number(4)) {
            (Some(json), Some(VERSION)) => {
                serde_json::from_slice(json).map_or(Self::Torn, Self::Valid)
            }
            (Some(_), Some(version)) if version > VERSION => Self::Newer,
            _ => Self::Torn,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::{prelude::*, test_runner::RngSeed};
    use toki_model::{AttemptId, Epoch, Execution, LeaseId};

    use super::*;

    fn grant(number: u128) -> Fence {
        Fence {
            attempt: AttemptId::from_bits(number),
            lease: LeaseId::from_bits(number),
            epoch: Epoch(1),
        }
    }

    fn finished() -> Outcome {
        Outcome::Finished(Box::new(Execution::example()))
    }

    /// Creates a journal that holds an intent and its outcome.
    fn journal_with_outcome() -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (mut journal, _) = JournalFile::open(&path).unwrap();
        journal.record_intent(&grant(1)).unwrap();
        journal.record(&grant(1), &finished()).unwrap();
        (folder, path)
    }

    #[test]
    fn an_earlier_outcome_is_never_taken_for_a_later_attempts() {
        let (_folder, path) = journal_with_outcome();
        let (mut journal, entry) = JournalFile::open(&path).unwrap();
        assert_eq!(entry, Some(JournalEntry { grant: grant(1), outcome: Some(finished()) }));
        journal.record_intent(&grant(2)).unwrap();
        assert_eq!(
            JournalFile::open(&path).unwrap().1,
            Some(JournalEntry { grant: grant(2), outcome: None })
        );
        journal.clear();
        assert_eq!(JournalFile::open(&path).unwrap().1, None);
    }

    #[test]
    fn a_journal_from_a_newer_toki_is_refused_and_left_alone() {
        let (_folder, path) = journal_with_outcome();
        let mut bytes = fs::read(&path).unwrap();
        bytes[4] = 2;
        fs::write(&path, &bytes).unwrap();
        assert_eq!(JournalFile::open(&path).err().unwrap().code, Code::StateTooNew);
        assert!(fs::read(&path).unwrap() == bytes);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_torn_outcome_is_unknown_and_its_bytes_are_kept(at in 8..400_usize, cut: bool) {
            let (folder, path) = journal_with_outcome();
            let mut bytes = fs::read(&path).unwrap();
            if cut { bytes.truncate(OUTCOME_AT + at) } else { bytes[OUTCOME_AT + at] ^= 1 }
            fs::write(&path, &bytes).unwrap();
            prop_assert_eq!(JournalFile::open(&path).unwrap().1, Some(JournalEntry { grant: grant(1), outcome: None }));
            let mut files = fs::read_dir(folder.path()).unwrap();
            prop_assert!(files.any(|file| fs::read(file.unwrap().path()).unwrap() == bytes));
        }
    }
}
