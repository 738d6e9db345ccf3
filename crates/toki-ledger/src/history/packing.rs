//! The stored encoding of test results, suites and failure records: a version byte, then a list in
//! postcard's format.

use serde::{Serialize, de::DeserializeOwned};
use toki_model::{
    Code, FailureRecord, Problem, RecordedSetup, RecordedSuite, Result, RunNumber, TestKey,
    TestOutcome, Try,
};

use crate::sql::{FromRow, Row, ToValue, Value, damaged};

const VERSION: u8 = 1;

/// The outcomes by their stored number. Only append to this list.
const OUTCOMES: [TestOutcome; 4] =
    [TestOutcome::Passed, TestOutcome::Failed, TestOutcome::Skipped, TestOutcome::Missing];

/// A list that is encoded into one column.
pub(super) struct Packed<T>(pub(super) T);

/// An item of a [`Packed`] list.
pub(super) trait Packable: Sized {
    type Stored: Serialize + DeserializeOwned;

    fn pack(&self) -> Self::Stored;
    fn unpack(stored: Self::Stored) -> Option<Self>;
}

impl Packable for Try {
    /// The key is stored as bytes, which is shorter and quicker than a varint of 63 random bits.
    type Stored = ([u8; 8], u8, Option<u64>);

    fn pack(&self) -> Self::Stored {
        let outcome = OUTCOMES.iter().position(|it| *it == self.outcome).expect("all are listed");
        (self.test.0.to_le_bytes(), (outcome as u8) << 1 | u8::from(self.retried), self.duration_us)
    }

    fn unpack((test, flags, duration_us): Self::Stored) -> Option<Self> {
        let outcome = *OUTCOMES.get(usize::from(flags >> 1))?;
        let test = TestKey(u64::from_le_bytes(test));
        Some(Self { test, outcome, retried: flags & 1 == 1, duration_us })
    }
}

impl Packable for FailureRecord {
    type Stored = (TestKey, u32, Option<RunNumber>, bool);

    fn pack(&self) -> Self::Stored {
        (self.test, self.failures, self.passed_in, self.repeated)
    }

    fn unpack((test, failures, passed_in, repeated): Self::Stored) -> Option<Self> {
        Some(Self { test, failures, passed_in, repeated })
    }
}

impl Packable for RecordedSuite {
    type Stored = ([u8; 8], bool, Option<[[u8; 8]; 2]>);

    fn pack(&self) -> Self::Stored {
        let setup = self.setup.map(|it| [it.start, it.process].map(u64::to_le_bytes));
        (self.suite.0.to_le_bytes(), self.is_whole, setup)
    }

    fn unpack((suite, is_whole, setup): Self::Stored) -> Option<Self> {
        let setup = setup.map(|words| words.map(u64::from_le_bytes));
        let setup = setup.map(|[start, process]| RecordedSetup { start, process });
        Some(Self { suite: TestKey(u64::from_le_bytes(suite)), is_whole, setup })
    }
}

impl<T: Packable> ToValue for Packed<&[T]> {
    fn to_value(&self) -> Value {
        let stored: Vec<_> = self.0.iter().map(T::pack).collect();
        Value::Bytes(postcard::to_extend(&stored, vec![VERSION]).expect("numbers always pack"))
    }
}

impl<T: Packable> FromRow for Packed<Vec<T>> {
    fn from_row(row: &mut Row) -> Result<Self> {
        let list = match Vec::<u8>::from_row(row)?.split_first() {
            Some((&VERSION, bytes)) => (postcard::from_bytes::<Vec<T::Stored>>(bytes).ok())
                .and_then(|stored| stored.into_iter().map(T::unpack).collect()),
            Some((&version, _)) if version > VERSION => {
                let message = "test history holds results from a newer Toki";
                return Err(Problem::new(Code::StateTooNew, message, "upgrade the coordinator"));
            }
            _ => None,
        };
        list.map(Self).ok_or_else(|| damaged("a page of test results cannot be read"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(bytes: &[u8]) -> Result<Vec<Try>> {
        Packed::from_row(&mut vec![Value::Bytes(bytes.to_vec())].into_iter()).map(|it| it.0)
    }

    #[test]
    fn the_format_is_frozen_and_other_bytes_are_refused() {
        let outcome = TestOutcome::Failed;
        let tries = [Try { test: TestKey(7), outcome, retried: true, duration_us: Some(300) }];
        let bytes = [1, 1, 7, 0, 0, 0, 0, 0, 0, 0, 3, 1, 172, 2];
        assert_eq!(Packed(&tries[..]).to_value(), Value::Bytes(bytes.to_vec()));
        assert_eq!(unpack(&bytes).unwrap(), tries);
        assert_eq!(unpack(&bytes[..13]).unwrap_err().code, Code::StateCorrupt);
        assert_eq!(unpack(&[2, 0]).unwrap_err().code, Code::StateTooNew);
    }
}
