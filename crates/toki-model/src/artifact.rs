//! Files that a request asks to keep, and those that a run kept.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Digest, Problem, RelativePath, Result, inputs::is_absolute};

/// Which of a run's files to keep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Wanted")]
pub struct ArtifactFilter {
    /// From the repository's root, or from where the command starts.
    pub globs: Vec<String>,
    /// Cargo's final outputs.
    pub pull: bool,
}

impl ArtifactFilter {
    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let leaves =
            |glob: &&String| is_absolute(glob) || glob.split(['/', '\\']).any(|part| part == "..");
        self.globs.iter().find(leaves).map_or(Ok(()), |glob| {
            let message = format!("the artefact pattern {glob:?} could leave the workspace");
            Err(Problem::new(
                Code::PathUnsupported,
                message,
                "write it from the repository's root, without `..`",
            ))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// Where it goes below `--out`.
    pub name: RelativePath,
    pub digest: Digest,
    pub size: u64,
    pub executable: bool,
    /// The coordinator's route for its bytes.
    pub href: String,
}
