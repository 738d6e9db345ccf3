//! Lists what a working tree has and its snapshot lacks.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use toki_model::Result;

use super::{Snapshot, build_output::is_build_output};
use crate::{git, jj};

/// The paths that a worker lacks, from the repository's root. A folder stands for all that is in it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct LeftOut {
    /// Those that Git ignores, but for Cargo's build output and jj's state.
    pub ignored: Vec<String>,
    /// The folders that hold no file, which Git cannot record.
    pub empty_folders: Vec<String>,
}

impl Snapshot {
    /// Lists what the working tree has now, and this snapshot of it has nothing of.
    pub fn left_out(&self) -> Result<LeftOut> {
        let list = |options: &[&str]| -> Result<BTreeSet<String>> {
            let git =
                self.repository.git().call("ls-files -z --others --exclude-standard --directory");
            let listed = options.iter().fold(git, git::Git::arg).run()?;
            Ok(git::records(&listed)
                .map(|it| it.to_str_lossy().trim_end_matches('/').to_owned())
                .collect())
        };
        let sent = BTreeSet::from_iter(self.files()?.into_iter().map(|file| file.path));
        let is_lacking = |path: &String| {
            let inside = format!("{path}/");
            !sent.contains(path)
                && !sent.range(inside.clone()..).next().is_some_and(|it| it.starts_with(&inside))
                && !path.starts_with(jj::FOLDER)
                && !is_build_output(&self.repository.folder().join(path))
        };
        let ignored = Vec::from_iter(list(&["--ignored"])?.into_iter().filter(is_lacking));
        let empty = &list(&[])? - &list(&["--no-empty-directory"])?;
        let empty_folders = empty.into_iter().filter(|it| is_lacking(it) && !ignored.contains(it));
        Ok(LeftOut { empty_folders: empty_folders.collect(), ignored })
    }
}
