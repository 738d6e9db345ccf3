//! Identifiers and names. Randomness comes from the caller, so that a simulation can replay it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{checked_string, is_lower_hex};

/// Declares an id that is a prefix followed by 24 hexadecimal digits.
macro_rules! prefixed_id {
    ($(#[$doc:meta])* $type:ident, $prefix:literal) => {
        checked_string!($(#[$doc])* $type, concat!("`", $prefix, "` and 24 hexadecimal digits"), |text| {
            text.strip_prefix($prefix).is_some_and(|digits| digits.len() == 24 && is_lower_hex(digits))
        });

        impl $type {
            /// The text with which every id of this type starts.
            pub const PREFIX: &str = $prefix;

            /// Creates an id from the low 96 bits of `bits`.
            pub fn from_bits(bits: u128) -> Self {
                Self(format!("{}{:024x}", $prefix, bits & (u128::MAX >> 32)))
            }
        }
    };
}

prefixed_id!(
    /// The id of a request.
    RequestId, "req-"
);
prefixed_id!(
    /// The id of the work that a request describes. Requests for the same work share it.
    ActionId, "act-"
);
prefixed_id!(
    /// The id of an attempt: one dispatch of a request to a worker.
    AttemptId, "att-"
);
prefixed_id!(
    /// The id of a lease. It is random because restoring a backup can make epochs repeat.
    LeaseId, "lease-"
);
prefixed_id!(
    /// The id of a receipt: the record of a finished attempt.
    ReceiptId, "rcpt-"
);
prefixed_id!(
    /// The id of an outbox entry.
    EntryId, "out-"
);
prefixed_id!(
    /// The id of a worker or coordinator process. A restarted process has a new one.
    ProcessId, "proc-"
);

impl From<&AttemptId> for ReceiptId {
    /// Derives the id from the attempt's, so that publishing twice cannot make two receipts.
    fn from(attempt: &AttemptId) -> Self {
        Self(attempt.0.replacen(AttemptId::PREFIX, Self::PREFIX, 1))
    }
}

impl From<&RequestId> for EntryId {
    /// Derives the id from the request's, because a request exports at most one payload.
    fn from(request: &RequestId) -> Self {
        Self(request.0.replacen(RequestId::PREFIX, Self::PREFIX, 1))
    }
}

/// A counter that rises with each lease of a request. Writes under an older epoch are rejected.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub struct Epoch(pub u32);

impl Epoch {
    /// Returns the epoch after this one.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

const NAME: &str =
    "a name of 1 to 64 letters, digits, `.`, `_`, `@` or `-` that starts with a letter or digit";

fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._@-".contains(&byte))
}

/// Returns whether `text` is 1 to 200 bytes with no control character.
pub(crate) fn is_line(text: &str) -> bool {
    (1..=200).contains(&text.len()) && !text.contains(char::is_control)
}

checked_string!(
    /// The name of a credential's holder: a person, a machine or a service.
    Subject, NAME, is_name
);
checked_string!(
    /// A label for a class of workers, which `--worker class:LABEL` selects.
    Label, NAME, is_name
);
checked_string!(
    /// The name that a worker's operator gave a repository, by which `--repo` refers to it.
    RepoName, NAME, is_name
);
checked_string!(
    /// The name of a code base, which all its clones and worktrees share.
    Project, "a project name of 1 to 200 bytes on one line", is_line
);
checked_string!(
    /// A key that makes a submission safe to repeat: for one subject, one key names one request.
    IdempotencyKey, "a key of 1 to 200 bytes on one line", is_line
);
checked_string!(
    /// A worker's name: its subject, followed by `#N` for the further workers that `--count` starts.
    WorkerName, "a subject, optionally followed by `#` and a number", |text| match text.split_once('#') {
        Some((subject, number)) => is_name(subject) && number.parse::<u16>().is_ok(),
        None => is_name(text),
    }
);

impl WorkerName {
    /// Returns the name of the subject's worker `number`, counted from 1.
    pub fn new(subject: &Subject, number: u16) -> Self {
        Self(if number == 1 { subject.to_string() } else { format!("{subject}#{number}") })
    }

    /// Returns the subject, which is the name without its number.
    pub fn subject(&self) -> Subject {
        Subject(self.0.split_once('#').map_or(self.as_str(), |(subject, _)| subject).to_owned())
    }
}

checked_string!(
    /// A `/`-separated path that stays below some root folder. The empty path is the root itself.
    RelativePath, "a relative path with `/` between its parts and no `.` or `..`", |text| {
        text.is_empty() || text.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0'))
    }
);

impl Default for RelativePath {
    fn default() -> Self {
        Self::root()
    }
}

impl RelativePath {
    /// Returns the empty path.
    pub fn root() -> Self {
        Self(String::new())
    }

    /// Returns whether the path is empty.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Joins this path to `root`. Returns `None` if it would have another meaning on this system: on
    /// Windows a part such as `C:` or `..\x` would leave the root.
    pub fn below(&self, root: &std::path::Path) -> Option<std::path::PathBuf> {
        if cfg!(windows) && self.0.contains(['\\', ':']) {
            return None;
        }
        let mut path = root.to_owned();
        path.extend(self.0.split('/').filter(|part| !part.is_empty()));
        Some(path)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bits_make_an_id_that_parses(bits: u128) {
            let id = RequestId::from_bits(bits);
            prop_assert_eq!(id.as_str().parse(), Ok(id));
        }

        #[test]
        fn a_relative_path_never_leaves_its_root(text in "[a./]{0,8}") {
            if let Ok(path) = text.parse::<RelativePath>() {
                let below = path.below(std::path::Path::new("root")).unwrap();
                prop_assert!(below.starts_with("root"));
                prop_assert!(below.components().all(|part| matches!(part, std::path::Component::Normal(_))));
            }
        }
    }

    #[test]
    fn numbered_workers_share_their_subject() {
        let subject: Subject = "big1".parse().unwrap();
        assert_eq!(WorkerName::new(&subject, 1).as_str(), "big1");
        assert_eq!(WorkerName::new(&subject, 3).as_str(), "big1#3");
        assert_eq!(WorkerName::new(&subject, 3).subject(), subject);
    }
}
