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
    /// A digest of its metadata and, once known, of the rules by which Git converts it.
    key: Digest,
}

impl LargeFiles {
    /// Adds an untracked file, if it is large and has not just been written.
    pub(super) fn consider(&mut self, path: &[u8], file: &Path, status: &Metadata) {
        if status.len() >= MIN_BYTES
            && kind_of(status) == Kind::File
            && let Some(key) = cache_key(file, status, SystemTime::now())
        {
            self.0.push(LargeFile { path: path.into(), key });
        }
    }

    /// Puts the files whose blobs are known in the index of `git`, marked so that Git does not read them.
    pub(super) fn stage_known(
        &mut self,
        cache: &mut RawFileWriter,
        git: impl Fn() -> Git,
    ) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.add_conversion_rules(&git)?;
        let mut known =
            Vec::from_iter(self.0.iter().filter_map(|it| Some((&it.path, cache.cached(it.key)?))));
        // A blob that was found in the user's repository may have been pruned since.
        let names = String::from_iter(known.iter().map(|(_, blob)| format!("{blob}\n")));
        let kinds = git().call("cat-file --batch-check=%(objecttype)").input(names).run()?;
        let mut kinds = kinds.lines();
        known.retain(|_| kinds.next() == Some(b"blob"));
        let entries = known
            .iter()
            .map(|(path, blob)| [format!("100644 {blob}\t").as_bytes(), path.as_slice()].concat());
        git().call("update-index -z --index-info").input_records(entries).run()?;
        let mark = git().call("update-index -z --assume-unchanged --stdin");
        mark.input_records(known.iter().map(|(path, _)| path)).run().map(drop)
    }

    /// Adds to each file's key what decides how Git converts it, and drops the files that have a
    /// filter, whose output nothing predicts.
    fn add_conversion_rules(&mut self, git: impl Fn() -> Git) -> Result<()> {
        let setting = git().call("config --get core.autocrlf").run_query()?.unwrap_or_default();
        let check = git().call("check-attr -z --stdin --all");
        let listed = check.input_records(self.0.iter().map(|it| &it.path)).run()?;
        let records = Vec::from_iter(git::records(&listed));
        self.0.retain_mut(|file| {
            let mut attributes = records.as_chunks::<3>().0.iter().filter(|it| it[0] == file.path);
            let mut key = Digester::new("untracked");
            let key = key.field(file.key.as_bytes()).field(&setting);
            file.key = attributes.clone().flatten().fold(key, |key, it| key.field(it)).finish();
            attributes.all(|it| it[1] != b"filter")
        });
        Ok(())
    }

    /// Remembers the blobs that the other files have in `tree`.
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
        let list =
            git.env("GIT_LITERAL_PATHSPECS", "1").call("ls-tree -z --full-tree").arg(tree.as_str());
        let listed =
            unknown.iter().fold(list.arg("--"), |git, it| git.arg(to_native(&it.path))).run()?;
        for (words, path) in git::records(&listed).filter_map(|record| record.split_once_str("\t"))
        {
            if let Some(file) = unknown.iter().find(|file| file.path == path)
                && let [b"100644", _, blob] = Vec::from_iter(words.split_str(" "))[..]
            {
                cache.insert(file.key, git::object_id(blob)?);
            }
        }
        Ok(())
    }
}
