//! nextest's listing of the tests.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

/// The listing, as `cargo nextest list --message-format json` prints it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct NextestListing {
    /// The test binaries, by binary id.
    pub(crate) rust_suites: BTreeMap<String, ListedBinary>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ListedBinary {
    /// The target's name.
    pub(crate) binary_name: String,
    pub(crate) binary_path: PathBuf,
    /// The target's kind, as Cargo names it.
    pub(crate) kind: String,
    /// The package's folder.
    pub(crate) cwd: PathBuf,
    pub(crate) testcases: BTreeMap<String, ListedTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ListedTest {
    pub(crate) ignored: bool,
    pub(crate) filter_match: FilterMatch,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub(crate) enum FilterMatch {
    Matches,
    Mismatch { reason: String },
}

impl NextestListing {
    /// Returns whether a filter left out any test.
    pub(crate) fn is_filtered(&self) -> bool {
        let mut tests = self.rust_suites.values().flat_map(|binary| binary.testcases.values());
        tests.any(|test| !test.is_selected() && !test.is_ignored())
    }
}

impl ListedTest {
    pub(super) fn is_selected(&self) -> bool {
        matches!(self.filter_match, FilterMatch::Matches)
    }

    /// Returns whether nextest left the test out because it has `#[ignore]`.
    fn is_ignored(&self) -> bool {
        self.ignored
            && matches!(&self.filter_match, FilterMatch::Mismatch { reason } if reason == "ignored")
    }
}
