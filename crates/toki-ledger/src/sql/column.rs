//! Converts Toki's types to and from SQL column values.

use serde::{Serialize, de::DeserializeOwned};
use toki_model::{
    AttemptId, AttemptState, Branch, Digest, EntryId, Epoch, IdempotencyKey, LeaseId, ObjectId,
    Platform, ProcessId, Project, ReceiptId, RequestId, RequestState, Result, Role, RunNumber,
    Schema, Subject, TestKey, Timestamp, WorkerName,
};

use super::{errors::damaged, presence::Presence};

/// A column value in either database. Backups encode the variants by position, so do not reorder
/// them.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub(crate) enum Value {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// The columns of a result row that have not been read yet.
pub(crate) type Row = std::vec::IntoIter<Value>;

/// A type that can be a statement's parameter.
pub(crate) trait ToValue {
    fn to_value(&self) -> Value;
}

/// A type that is read from the next columns of a row.
pub(crate) trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Result<Self>;
}

/// A value stored as JSON text.
pub(crate) struct Json<T>(pub(crate) T);

fn mistyped<T>() -> toki_model::Problem {
    damaged(format!("a column does not hold a valid {}", std::any::type_name::<T>()))
}

/// Implements [`ToValue`] and [`FromRow`] for types that are stored as one variant of [`Value`].
macro_rules! columns {
    ($variant:ident, $to:expr, $from:expr, [$($type:ty),+]) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value {
                let to: fn(&Self) -> _ = $to;
                Value::$variant(to(self))
            }
        }

        impl FromRow for $type {
            fn from_row(row: &mut Row) -> Result<Self> {
                let from: fn(_) -> Option<Self> = $from;
                match row.next() {
                    Some(Value::$variant(value)) => from(value),
                    _ => None,
                }
                .ok_or_else(mistyped::<Self>)
            }
        }
    )+};
}

columns!(
    Text,
    ToString::to_string,
    |text: String| text.parse().ok(),
    [
        String,
        AttemptId,
        AttemptState,
        Branch,
        Digest,
        EntryId,
        IdempotencyKey,
        LeaseId,
        ObjectId,
        toki_blob::ObjectName,
        Platform,
        Presence,
        ProcessId,
        Project,
        ReceiptId,
        RequestId,
        RequestState,
        Role,
        Schema,
        Subject,
        WorkerName
    ]
);
columns!(Integer, |&n| i64::try_from(n).unwrap_or(i64::MAX), |n: i64| n.try_into().ok(), [u64]);
columns!(Integer, |&n| n.into(), |n: i64| n.try_into().ok(), [u32]);
columns!(Integer, |time| time.0, |n| Some(Timestamp(n)), [Timestamp]);
columns!(Integer, |epoch| epoch.0.into(), |n: i64| n.try_into().ok().map(Epoch), [Epoch]);
columns!(Integer, |key| key.0.cast_signed(), |n: i64| n.try_into().ok().map(TestKey), [TestKey]);
columns!(
    Integer,
    |run| run.0.cast_signed(),
    |n: i64| n.try_into().ok().map(RunNumber),
    [RunNumber]
);
columns!(Bytes, Clone::clone, Some, [Vec<u8>]);

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

/// Reads `None` if the first column is null. Only that column is consumed, so an optional value of
/// several columns must come last in its row.
impl<T: FromRow> FromRow for Option<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        if row.as_slice().first() == Some(&Value::Null) {
            row.next();
            return Ok(None);
        }
        T::from_row(row).map(Some)
    }
}

impl<T: Serialize> ToValue for Json<T> {
    fn to_value(&self) -> Value {
        Value::Text(serde_json::to_string(&self.0).expect("stored types have only string keys"))
    }
}

impl<T: DeserializeOwned> FromRow for Json<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        let Some(Value::Text(json)) = row.next() else { return Err(mistyped::<T>()) };
        serde_json::from_str(&json).map(Self).map_err(|_| mistyped::<T>())
    }
}

impl FromRow for () {
    fn from_row(_: &mut Row) -> Result<Self> {
        Ok(())
    }
}

macro_rules! tuples {
    ($only:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: FromRow, $($rest: FromRow),+> FromRow for ($first, $($rest),+) {
            fn from_row(row: &mut Row) -> Result<Self> {
                Ok(($first::from_row(row)?, $($rest::from_row(row)?),+))
            }
        }

        tuples!($($rest)+);
    };
}

tuples!(A B C D E F G H);
