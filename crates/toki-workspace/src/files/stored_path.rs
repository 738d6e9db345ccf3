//! Paths as they are stored, and as they are shown to users.

use std::{
    borrow::Borrow,
    ffi::OsString,
    ops::Deref,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path that can be serialised even if it is not Unicode. Most are relative to a workspace's base.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoredPath(PathBuf);

impl<P: Into<PathBuf>> From<P> for StoredPath {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

impl Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for StoredPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl Serialize for StoredPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_os_str().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        OsString::deserialize(deserializer).map(Self::from)
    }
}

/// Returns a path below the base as its user knows it: from the repository's `root`, on one line.
pub(crate) fn shown(path: &Path, root: &Path) -> String {
    let shared = root.ancestors().enumerate().find(|(_, above)| path.starts_with(above));
    let (climbs, above) = shared.unwrap_or((0, Path::new("")));
    let rest = path.strip_prefix(above).unwrap_or(path).to_string_lossy();
    "../".repeat(climbs) + &rest.replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_beside_the_repository_is_shown_with_its_climb() {
        assert_eq!(shown(Path::new("a/dep/x"), Path::new("a/repo")), "../dep/x");
    }
}
