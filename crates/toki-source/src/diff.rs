//! Shows how two sets of files differ, as Git does.

use std::path::Path;

use toki_model::Result;

use crate::git::Git;

/// Returns the patch that turns the files in `folder/a` into those in `folder/b`.
pub fn diff(folder: &Path) -> Result<Vec<u8>> {
    let git = Git::isolated(folder).set("core.quotePath", "false");
    git.call("diff --no-index --no-prefix --no-renames --no-ext-diff a b").run_to_difference()
}
