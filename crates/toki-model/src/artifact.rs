//! Artefacts: the files that a request asks to keep, and those that a run kept.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Digest, Problem, RelativePath, Result, inputs::is_absolute};

/// The files that a request asks to keep from its run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Wanted")]
pub struct ArtifactFilter {
    /// Patterns, relative to the repository's root or to the command's working directory.
    pub globs: Vec<String>,
    /// Whether to keep Cargo's final outputs, such as executables and libraries.
    pub pull: bool,
}

impl ArtifactFilter {
    /// Returns whether the filter asks for no files.
    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses a pattern that could match files outside the workspace.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let leaves =
            |glob: &&String| is_absolute(glob) || glob.split(['/', '\\']).any(|part| part == "..");
        if let Some(glob) = self.globs.iter().find(leaves) {
            let message = format!("the artefact pattern {glob:?} could leave the workspace");
            let hint = "write it from the repository's root, without `..`";
            return Err(Problem::new(Code::PathUnsupported, message, hint));
        }
        Ok(())
    }
}

/// Whether a path is that of a snapshot which a test has written for the user to review.
#[doc(hidden)]
pub fn awaits_review(path: &str) -> bool {
    [".snap.new", ".pending-snap"].iter().any(|end| path.ends_with(end))
}

/// A file that was kept from a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// Its path below the folder that `--out` names.
    pub name: RelativePath,
    /// The BLAKE3 digest of its bytes.
    pub digest: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it has the executable permission.
    pub executable: bool,
    /// The coordinator's route for its bytes.
    pub href: String,
}
