//! What runs and workers report beyond the fields of the first release. These types can grow.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{RelativePath, text::words, tolerant};

/// The later fields of a summary and of a receipt. An older worker or coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunDetails {
    /// How the worker learnt what the builds read. Absent for a fresh workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<Observation>,
    /// The ignored paths that the warm workspace kept between runs, from the repository's root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<RelativePath>,
}

tolerant!(RunDetails { "observation": Option<Observation> });

/// The later fields of a worker's description. An older worker or coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerDetails {
    /// The newest protocol version that it speaks, which decides the options that it knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<u32>,
    /// How it learns what builds read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<Observation>,
}

tolerant!(WorkerDetails { "observation": Option<Observation> });

words! {
    /// How a worker decides which build output a changed file makes stale.
    #[non_exhaustive]
    ObservationMode {
        /// It records what each build read, and rebuilds what read a changed file.
        Observed = "observed",
        /// It has no such record, and rebuilds whatever could have read a changed file.
        Conservative = "conservative",
    }
    unknown = Conservative;
}

/// Whether the files that builds read are observed, and if not, why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Observation {
    /// The mode that applies.
    pub mode: ObservationMode,
    /// Why builds are not observed. Present if the mode is `conservative`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

tolerant!(Observation { "mode": ObservationMode });

impl Observation {
    /// Returns the state in which builds are observed.
    pub fn observed() -> Self {
        Self { mode: ObservationMode::Observed, reason: None }
    }

    /// Returns the state in which builds are not observed, for this reason.
    pub fn conservative(reason: impl Into<String>) -> Self {
        Self { mode: ObservationMode::Conservative, reason: Some(reason.into()) }
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Some(reason) => write!(f, "{}: {reason}", self.mode),
            None => self.mode.fmt(f),
        }
    }
}
