//! Describes the source that a client sends with a command.

use std::path::Path;

use toki_model::Result;

/// The checkout in which a command was typed, and which version of its files is sent.
#[derive(Clone, Copy)]
pub struct SentSource<'a> {
    /// The checkout's root folder.
    pub root: &'a Path,
    /// The files that the worker will have.
    pub files: SentFiles<'a>,
}

/// A version of a checkout's files.
#[derive(Clone, Copy)]
pub enum SentFiles<'a> {
    /// The files on disk. The function says whether the file at an absolute path is left out.
    WorkingTree(&'a dyn Fn(&Path) -> bool),
    /// A commit's files. The function reads one, by its path from the root.
    Commit(&'a ReadFile<'a>),
}

/// A function that returns a file's contents, or `None` if there is no such file.
pub type ReadFile<'a> = dyn Fn(&Path) -> Result<Option<Vec<u8>>> + 'a;
