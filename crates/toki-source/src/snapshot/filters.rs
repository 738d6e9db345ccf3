//! Finds the files that Git stores through a filter, such as LFS. Workers run no filters, so these
//! files' contents are sent in the overlay.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};
use toki_model::{Code, IoContext, Problem, Result};

use crate::{
    git::{self, Git},
    listing::to_native,
    repository::Repository,
};

/// The size limit of an LFS pointer, in bytes.
pub(super) const MAX_POINTER: u64 = 1024;

/// The kind of a file's `filter` attribute.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Filter {
    Lfs,
    Other,
}

/// Returns those of `paths` that have a filter, by completing and running the command `check_attr`.
pub(super) fn filtered<'a>(
    check_attr: Git,
    paths: impl IntoIterator<Item = &'a BString>,
) -> Result<Vec<(BString, Filter)>> {
    let output = check_attr.arg("-z").arg("--stdin").arg("filter").input_records(paths).run()?;
    let records: Vec<_> = git::records(&output).collect();
    let filter = |[path, _, value]: &[&[u8]; 3]| match *value {
        b"unspecified" | b"unset" | b"set" | b"" => None,
        b"lfs" => Some(((*path).into(), Filter::Lfs)),
        _ => Some(((*path).into(), Filter::Other)),
    };
    Ok(records.as_chunks().0.iter().filter_map(filter).collect())
}

impl Filter {
    /// Fails if a file of the working tree is an LFS pointer instead of its contents.
    pub(super) fn require_contents(self, file: &Path, path: &[u8]) -> Result<()> {
        if self == Self::Lfs && !file.is_symlink() {
            let mut start = Vec::new();
            let read = File::open(file).and_then(|it| it.take(MAX_POINTER).read_to_end(&mut start));
            read.at("read", file)?;
            if LfsPointer::parse(&start).is_some() {
                return Err(not_downloaded(path, "run `git lfs pull`"));
            }
        }
        Ok(())
    }
}

/// An LFS pointer: the blob that Git stores in place of an LFS file's contents.
pub(super) struct LfsPointer {
    sha256: String,
    pub(super) size: u64,
}

impl LfsPointer {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let text = bytes.to_str().ok().filter(|text| (text.len() as u64) < MAX_POINTER)?;
        text.strip_prefix("version https://git-lfs.github.com/spec/")?;
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
        let is_hash = |hash: &&str| hash.len() == 64 && hash.bytes().all(|b| b.is_ascii_hexdigit());
        let sha256 = value("oid sha256:").filter(is_hash)?.to_owned();
        Some(Self { sha256, size: value("size ")?.parse().ok()? })
    }

    /// Returns the path of the contents in the LFS `storage`, if they are there and have the right
    /// size.
    pub(super) fn find(&self, storage: &Path) -> Option<PathBuf> {
        let hash = &self.sha256;
        let file = storage.join("objects").join(&hash[..2]).join(&hash[2..4]).join(hash);
        file.metadata().is_ok_and(|status| status.len() == self.size).then_some(file)
    }
}

/// Returns the folder in which a repository keeps its LFS files.
pub(super) fn lfs_storage(repository: &Repository) -> Result<PathBuf> {
    let setting = repository.git().call("config --get lfs.storage").run_query()?;
    Ok(repository.common_dir.join(to_native(setting.as_deref().unwrap_or(b"lfs").trim_ascii())))
}

/// Returns the problem for an LFS file whose contents have not been downloaded.
pub(super) fn not_downloaded(path: &[u8], hint: &str) -> Problem {
    let message =
        format!("{} is in Git LFS, and its contents have not been downloaded", path.as_bstr());
    Problem::new(Code::SourceUnavailable, message, hint)
}
