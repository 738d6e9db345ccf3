//! Tracks the crates whose assembly may include files, as `.incbin` does.
//!
//! rustc's dep-info does not list those files, and its incremental state does not cover them.

use std::collections::BTreeSet;

use crate::{files::StoredPath, hooks::Compilation};

/// Adds to `crates` the compilations that have such assembly, and all that depend on one of
/// `crates`: a dependency's macro can put its assembly in any of them.
pub(super) fn add_crates(crates: &mut BTreeSet<StoredPath>, compilations: &[&Compilation]) {
    while let Some(new) = compilations.iter().find(|it| {
        !crates.contains(&it.id)
            && (it.has_assembly_includes || it.dependencies.iter().any(|id| crates.contains(id)))
    }) {
        crates.insert(new.id.clone());
    }
}
