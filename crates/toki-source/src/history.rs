//! The history blob, which lists a source's tags and the commits at which its history is cut off.

use std::{fs, io};

use bstr::{BString, ByteSlice};
use toki_model::{Code, IoContext, ObjectId, Problem, Result};

use crate::{
    git::{self, Git},
    repository::Repository,
};

const HEADER: &str = "toki-history/v1";

/// The contents of a history blob.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct HistoryBlob {
    /// The commits whose parents a shallow clone lacks.
    pub(crate) shallow: Vec<ObjectId>,
    /// Each tag's object and full name, which starts with `refs/tags/`.
    pub(crate) tags: Vec<(ObjectId, BString)>,
}

impl HistoryBlob {
    /// Reads a repository's shallow commits and tags.
    pub(crate) fn of(repository: &Repository) -> Result<Self> {
        let path = repository.common_dir.join("shallow");
        let shallow = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.at("read", &path)?,
        };
        let list = repository.git().call("for-each-ref --format=%(objectname)%20%(refname)");
        Self::from_lines(shallow.lines().chain(list.arg("refs/tags").run()?.lines()))
    }

    /// Reads and parses a history blob.
    pub(crate) fn read(git: Git, blob: &ObjectId) -> Result<Self> {
        let bytes = git.call("cat-file blob").arg(blob.as_str()).run()?;
        let mut lines = bytes.lines();
        if lines.next() != Some(HEADER.as_bytes()) {
            return Err(unreadable());
        }
        Self::from_lines(lines)
    }

    /// Parses lines that are each a shallow commit's id, or an id and a tag's name.
    fn from_lines<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Result<Self> {
        let mut history = Self::default();
        let object = |bytes| git::object_id(bytes).map_err(|_| unreadable());
        for line in lines {
            match line.split_once_str(" ") {
                None => history.shallow.push(object(line)?),
                Some((id, name)) if name.starts_with(b"refs/tags/") => {
                    history.tags.push((object(id)?, name.into()));
                }
                Some(_) => return Err(unreadable()),
            }
        }
        Ok(history)
    }

    pub(crate) fn to_blob(&self) -> Vec<u8> {
        [format!("{HEADER}\n").into(), self.shallow_file(), self.packed_refs()].concat()
    }

    /// Returns the contents of `.git/shallow`.
    pub(crate) fn shallow_file(&self) -> Vec<u8> {
        self.shallow.iter().flat_map(|id| format!("{id}\n").into_bytes()).collect()
    }

    /// Returns the contents of `.git/packed-refs`.
    pub(crate) fn packed_refs(&self) -> Vec<u8> {
        let line =
            |(id, name): &(ObjectId, BString)| [id.as_str().as_bytes(), b" ", name, b"\n"].concat();
        self.tags.iter().flat_map(line).collect()
    }
}

fn unreadable() -> Problem {
    Problem::new(
        Code::SourceCorrupt,
        "the source's list of tags is damaged, or from a newer Toki",
        "run the same release of Toki on the client and the worker",
    )
}
