//! Adds the working tree's ignored files to a commit, so that it builds and tests as the working tree does.

use std::collections::BTreeSet;

use bstr::BString;
use toki_model::Result;

use super::{SnapshotOptions, builder::SnapshotBuilder, include};
use crate::{
    git,
    listing::{self, join, to_native},
    repository::{Commit, Repository},
};

/// Adds to the overlay the lock files and the files that `include` matches, if Git ignores them and
/// the commit has no such path.
pub(super) fn record(
    builder: &mut SnapshotBuilder,
    repository: &Repository,
    commit: &Commit,
    options: &SnapshotOptions,
) -> Result<()> {
    let root = repository.folder();
    let items = listing::items(builder.cache.user_git(repository), &commit.tree)?;
    let committed = BTreeSet::from_iter(items.into_iter().map(|item| item.path));
    let manifests = committed
        .iter()
        .map(|path| listing::split(path))
        .filter(|(_, name)| *name == b"Cargo.toml");
    let mut wanted = include::matches(root, &options.include)?;
    wanted.extend(manifests.map(|(folder, _)| join(folder, "Cargo.lock")));
    wanted.retain(|path| {
        let mut places = listing::folders(path).chain([&***path]);
        !places.any(|it| committed.contains(&BString::from(it)))
            && root.join(to_native(path)).symlink_metadata().is_ok()
    });
    if wanted.is_empty() {
        return Ok(());
    }
    let ignored =
        repository.git().call("check-ignore -z --stdin").input_records(&wanted).run_query()?;
    let ignored = git::records(ignored.as_deref().unwrap_or_default()).map(BString::from).collect();
    let files = builder.store_raw_files(root, ignored)?;
    builder.overlay.extend(files);
    Ok(())
}
