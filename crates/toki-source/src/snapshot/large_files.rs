//! Spares Git from reading a large untracked file again, which no index has stat data for.

use std::{fs::Metadata, path::Path, time::SystemTime};

use bstr::{BString, ByteSlice};
use toki_model::{Digest, Digester, ObjectId, Result};

use super::raw_files::{RawFileWriter, cache_key};
use crate::{
    Kind,
    file_metadata::kind_of,
    git::{self, Git},
    listing::to_native,
};

/// The size from which reading a file costs more than the calls that save it.
const MIN_BYTES: u64 = 4 << 20;
/// The most files that are named to Git in one command.
const MAX_NAMED: usize = 64;

/// One repository's large untracked files.
#[derive(Default)]
pub(super) struct LargeFiles(Vec<LargeFile>);

struct LargeFile {
    path: BString,
    size: u64,
    /// A digest of its metadata, which changes whenever it does.
    key: Digest,
}

impl LargeFiles {
    /// Adds an untracked file, if it is large and has not just been written.
    pub(super) fn consider(&mut self, path: &[u8], file: &Path, status: &Metadata) {
        if status.len() >= MIN_BYTES
            && kind_of(status) == Kind::File
            && let Some(key) = cache_key(file, status, SystemTime::now())
        {
            let key = Digester::new("untracked").field(key.as_bytes()).finish();
            self.0.push(LargeFile { path: path.into(), size: status.len(), key });
        }
    }

    /// Puts the files whose blobs are known in the index of `git`, marked so that Git does not read them.
    pub(super) fn stage_known(
        &self,
        cache: &mut RawFileWriter,
        git: impl Fn() -> Git,
    ) -> Result<()> {
        let known =
            Vec::from_iter(self.0.iter().filter_map(|it| Some((&it.path, cache.cached(it.key)?))));
        if known.is_empty() {
            return Ok(());
        }
        let entries = known
            .iter()
            .map(|(path, blob)| [format!("100644 {blob}\t").as_bytes(), path.as_slice()].concat());
        git().call("update-index -z --index-info").input_records(entries).run()?;
        let mark = git().call("update-index -z --assume-unchanged --stdin");
        mark.input_records(known.iter().map(|(path, _)| path)).run().map(drop)
    }

    /// Remembers the blobs that the other files have in `tree`, unless Git converted them.
    pub(super) fn remember(
        &self,
        cache: &mut RawFileWriter,
        git: Git,
        tree: &ObjectId,
    ) -> Result<()> {
        let unknown = Vec::from_iter(
            self.0.iter().filter(|it| cache.cached(it.key).is_none()).take(MAX_NAMED),
        );
        if unknown.is_empty() {
            return Ok(());
        }
        let list = git
            .env("GIT_LITERAL_PATHSPECS", "1")
            .call("ls-tree -z -l --full-tree")
            .arg(tree.as_str());
        let listed =
            unknown.iter().fold(list.arg("--"), |git, it| git.arg(to_native(&it.path))).run()?;
        for (words, path) in git::records(&listed).filter_map(|record| record.split_once_str("\t"))
        {
            if let Some(file) = unknown.iter().find(|file| file.path == path)
                && let [_, _, blob, size] = Vec::from_iter(words.fields_with(|c| c == ' '))[..]
                && size == file.size.to_string().as_bytes()
            {
                cache.insert(file.key, git::object_id(blob)?);
            }
        }
        Ok(())
    }
}
