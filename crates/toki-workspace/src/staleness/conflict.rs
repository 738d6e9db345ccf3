//! Predicts whether another source would make a workspace rebuild anything.
//!
//! It only decides between sharing a workspace and cloning it, so a wrong answer costs only time.

use std::path::Path;

use foldhash::HashSet;

use super::inputs::BuildInputs;
use crate::{
    hooks::{Access, Trace},
    source::{Change, ChangeKind, Packages, SourceRecord, is_lock},
};

/// Whether these changes, and those of the commit if `is_other_commit`, may make a unit stale.
/// `traces` are those of the builds that `inputs` do not cover yet.
pub(crate) fn would_rebuild<'a>(
    (source, packages, inputs): (&SourceRecord, &Packages, &'a BuildInputs),
    traces: impl Iterator<Item = &'a Trace> + Clone,
    changes: &[Change],
    is_other_commit: bool,
) -> bool {
    let traced_gaps = traces.clone().filter(|trace| trace.gap.is_some()).map(|it| &*it.package);
    let mut unobserved = inputs.gaps().map(|(package, _)| package).chain(traced_gaps);
    if unobserved.any(|package| packages.is_local(package)) {
        return is_other_commit || !changes.is_empty();
    }

    let recorded = inputs.units.values().flat_map(|unit| &unit.source);
    let traced = traces.flat_map(|trace| &trace.paths).map(|used| (&used.path, &used.access));
    let (mut used, mut listed) = (HashSet::<&Path>::default(), HashSet::<&Path>::default());
    for (path, access) in recorded.chain(traced).filter(|(_, access)| **access != Access::Entry) {
        if *access == Access::List {
            listed.insert(path)
        } else {
            used.insert(path)
        };
    }
    let affects_build = |Change { path, kind, .. }: &Change| {
        used.contains(&**path)
            || *kind != ChangeKind::Edited && path.parent().is_some_and(|it| listed.contains(it))
            || packages.may_depend_on(path)
            || is_lock(path)
            || path.iter().any(|name| name == ".cargo")
            // Unless a script says what it reads, Cargo runs it after any change in its package.
            || path.ancestors().any(|folder| source.holds(&folder.join("build.rs")))
    };
    changes.iter().any(affects_build)
        || is_other_commit && used.iter().any(|path| source.metadata.holds(path))
}
