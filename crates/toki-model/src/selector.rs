//! Selectors, which restrict a request to one subject's workers or to a class of workers.

use std::{fmt, str::FromStr};

use crate::{Label, Malformed, Subject, serde_as_text};

/// Which workers may take a request: `SUBJECT` or `class:LABEL`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// The workers that log in under this name.
    Subject(Subject),
    /// The workers that have this class label.
    Class(Label),
}

impl FromStr for Selector {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match text.strip_prefix("class:") {
            Some(label) => label.parse().map(Self::Class),
            None => text.parse().map(Self::Subject),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(subject) => subject.fmt(f),
            Self::Class(label) => write!(f, "class:{label}"),
        }
    }
}

serde_as_text!(Selector);
