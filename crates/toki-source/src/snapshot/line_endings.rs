//! Finds the files that have CRLF line endings on disk, and that a worker gets with LF.

use std::{
    collections::BTreeMap,
    fs,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bstr::{BString, ByteSlice};
use toki_model::Result;

use super::{Snapshot, memo::Memo};
use crate::{
    file_metadata::{TIMESTAMP_MARGIN, changed},
    git,
    listing::{self, to_native},
};

/// The size above which a file is not searched.
const MAX_BYTES: u64 = 16 << 20;

impl Snapshot {
    /// Returns the working tree's files whose line endings Git has converted, from the repository's
    /// root. Submodules are not searched.
    pub fn converted_files(&self) -> Result<Vec<String>> {
        if !self.may_convert()? {
            return Ok(Vec::new());
        }
        let with_crlf = self.files_with_crlf();
        if with_crlf.is_empty() {
            return Ok(Vec::new());
        }
        let names = String::from_iter(
            with_crlf.iter().map(|path| format!("{}:{path}\n", self.source.tree)),
        );
        let sizes =
            self.cache.git().call("cat-file --batch-check=%(objectsize)").input(names).run()?;
        let attributes = self
            .repository
            .git()
            .call("check-attr -z --stdin eol")
            .input_records(&with_crlf)
            .run()?;
        let endings = git::records(&attributes).skip(2).step_by(3);
        let is_converted = |((path, size), ending): &((&String, &[u8]), &[u8])| {
            let on_disk = self.repository.folder().join(path).metadata().map_or(0, |it| it.len());
            let stored = size.to_str().ok().and_then(|size| size.parse::<u64>().ok());
            stored.is_some_and(|stored| stored < on_disk) && *ending != b"crlf"
        };
        let files = with_crlf.iter().zip(sizes.lines()).zip(endings).filter(is_converted);
        Ok(files.map(|((path, _), _)| path.clone()).collect())
    }

    /// Whether any setting or attribute could make Git convert a file.
    fn may_convert(&self) -> Result<bool> {
        let has_attributes = |path: &BString| listing::split(path).1 == b".gitattributes";
        let settings = self
            .repository
            .git()
            .call("config --get-regexp")
            .arg(r"^core\.(autocrlf|attributesfile)$");
        Ok(!self.recorded.is_empty()
            && (self.recorded.iter().any(has_attributes)
                || self.repository.common_dir.join("info/attributes").exists()
                || settings.run_query()?.is_some()))
    }

    /// Returns the recorded files that have CRLF. It reads only those that are new or have changed
    /// since its last call.
    fn files_with_crlf(&self) -> Vec<String> {
        let (memo, started) = (Memo::of(self, "line endings/v1"), SystemTime::now());
        let (seconds, known) = memo.load().unwrap_or_default();
        let since = UNIX_EPOCH + Duration::from_secs(seconds.parse().unwrap_or(0));
        let known = known.iter().filter_map(|line| line.split_once(' '));
        let known = BTreeMap::from_iter(known.map(|(ending, path)| (path, ending == "crlf")));
        let mut has_read = false;
        let mut has_crlf = |path: &str| {
            let file = self.repository.folder().join(to_native(path.as_bytes()));
            let status =
                file.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_BYTES);
            match (status.as_ref().and_then(changed), known.get(path)) {
                (Some(changed), Some(known)) if changed + TIMESTAMP_MARGIN < since => *known,
                (Some(_), _) => {
                    has_read = true;
                    fs::read(file).is_ok_and(|bytes| bytes.contains_str("\r\n"))
                }
                (None, _) => false,
            }
        };
        let paths = self.recorded.iter().filter_map(|path| path.to_str().ok());
        let files =
            Vec::from_iter(paths.filter(|it| !it.contains('\n')).map(|it| (it, has_crlf(it))));
        if has_read {
            let line = |(path, crlf): &(&str, bool)| {
                format!("{} {path}", if *crlf { "crlf" } else { "lf" })
            };
            let seconds = started.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            memo.save(&seconds.to_string(), &Vec::from_iter(files.iter().map(line)));
        }
        files.into_iter().filter(|(_, crlf)| *crlf).map(|(path, _)| path.to_owned()).collect()
    }
}
