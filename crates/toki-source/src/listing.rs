//! Parses Git's file listings, and works with the paths in them, which are bytes separated by `/`.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice, ByteVec};
use toki_model::{Code, ObjectId, Problem, RelativePath, Result};

use crate::{
    Kind,
    git::{self, Git},
};

/// One entry of a recursive listing of a Git tree. [`Kind::Folder`] stands for a submodule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TreeItem {
    pub(crate) path: BString,
    pub(crate) kind: Kind,
    pub(crate) object: ObjectId,
}

impl Kind {
    /// Returns the file mode that Git stores for this kind.
    pub(crate) fn mode(self) -> u32 {
        match self {
            Self::File => 0o100_644,
            Self::Executable => 0o100_755,
            Self::Link => 0o120_000,
            Self::Folder => 0o160_000,
        }
    }

    pub(crate) fn from_mode(octal: &[u8]) -> Result<Self> {
        match octal {
            b"100644" => Ok(Self::File),
            b"100755" => Ok(Self::Executable),
            b"120000" => Ok(Self::Link),
            b"160000" => Ok(Self::Folder),
            _ => Err(git::unexpected(octal)),
        }
    }

    pub(crate) fn is_file(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

/// Lists every file, link and submodule in a tree, recursively.
pub(crate) fn items(git: Git, tree: &ObjectId) -> Result<Vec<TreeItem>> {
    let output = git.call("ls-tree -r -z --full-tree").arg(tree.as_str()).run()?;
    let item = |record| {
        let ([mode, _, object], path) = fields(record)?;
        Ok(TreeItem {
            path: path.into(),
            kind: Kind::from_mode(mode)?,
            object: git::object_id(object)?,
        })
    };
    git::records(&output).map(item).collect()
}

/// Splits a record into the words before its tab and the path after it.
pub(crate) fn fields<const N: usize>(record: &[u8]) -> Result<([&[u8]; N], &[u8])> {
    let (words, path) = record.split_once_str("\t").ok_or_else(|| git::unexpected(record))?;
    let words: Vec<_> = words.split_str(" ").collect();
    Ok((words.try_into().map_err(|_| git::unexpected(record))?, path))
}

/// Joins two paths, either of which may be empty.
pub(crate) fn join(folder: impl AsRef<[u8]>, path: impl AsRef<[u8]>) -> BString {
    match (folder.as_ref(), path.as_ref()) {
        (b"", only) | (only, b"") => only.into(),
        (folder, path) => [folder, b"/", path].concat().into(),
    }
}

/// Splits a path into its folder, which is empty at the root, and its file name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

/// Returns the ancestors of a path, outermost first, without the root.
pub(crate) fn folders(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.find_iter("/").map(|end| &path[..end])
}

/// Returns `path` relative to `folder`, if it lies inside it.
pub(crate) fn inside<'a>(folder: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix(b"/") }
}

pub(crate) fn to_native(path: &[u8]) -> PathBuf {
    path.to_path_lossy().components().collect()
}

pub(crate) fn from_native(path: &Path) -> BString {
    let bytes = Vec::from_path_lossy(path);
    if cfg!(windows) { bytes.replace("\\", "/").into() } else { bytes.into_owned().into() }
}

/// Converts a folder's path to the UTF-8 form that a request carries.
pub(crate) fn to_relative(path: &[u8]) -> Result<RelativePath> {
    path.to_str().ok().and_then(|text| text.parse().ok()).ok_or_else(|| {
        let message = format!("a request cannot name the folder {:?}", path.as_bstr());
        Problem::new(Code::PathUnsupported, message, "give the folder a name in UTF-8")
    })
}
