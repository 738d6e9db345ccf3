//! Lists the paths that builds looked for and the source lacks. The user may have an ignored file there.

use std::{collections::BTreeSet, path::Path};

use toki_model::{RelativePath, Result};

use super::changes::from_root;
use crate::{
    files::Slot,
    hooks::{self, Trace},
    record::WorkspaceRecord,
};

/// The most paths that one run reports.
const MAX_PATHS: usize = 200;

/// Returns the absent paths of the last run's builds and of those that it reused, from the
/// repository's `root`. Those nearest the root come first.
pub(crate) fn absent_paths(
    slot: &Slot,
    record: &WorkspaceRecord,
    root: &Path,
) -> Result<Vec<RelativePath>> {
    let (traces, source) = (hooks::read_all_traces(slot)?, &record.source);
    let reused = record.inputs.source_paths(|unit| traces.iter().all(|it| it.unit != *unit));
    // rustc looks for each module at two paths, and names a missing one itself.
    let may_be_users = |path: &&Path| {
        path.extension().is_none_or(|extension| extension != "rs")
            && !source.holds(path)
            && !source.is_in_output(path)
            && !source.metadata.holds(path)
    };
    let paths = traces.iter().flat_map(Trace::absent).chain(reused).filter(may_be_users);
    let by_depth = BTreeSet::from_iter(paths.map(|path| (path.iter().count(), path)));
    let paths =
        by_depth.into_iter().filter_map(|(_, path)| from_root(&slot.base().join(path), root));
    Ok(paths.take(MAX_PATHS).collect())
}
