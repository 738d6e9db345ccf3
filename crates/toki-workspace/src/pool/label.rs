//! What is stored about a warm workspace, to choose between workspaces without their records.

use std::{collections::BTreeSet, path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, ObjectId, PlacedSource, Project, SourceId, VariableClass, looks_secret};

use super::{file_digests::FileDigests, key::Key};
use crate::plan::Plan;

/// How many checkouts a workspace remembers.
const MOST_CHECKOUTS: usize = 16;

/// A warm workspace's users, source and history.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) project: Project,
    pub(crate) source: SourceId,
    pub(crate) commit: Option<ObjectId>,
    pub(crate) key: Key,
    /// The boot that last changed the workspace. Another can trust it only if it was synced.
    pub(super) boot: String,
    /// The checkouts that use it, the latest last. Requests that name none count as one checkout.
    pub(super) checkouts: Vec<Option<Digest>>,
    pub(crate) lineage: Lineage,
}

/// The history of a workspace's output, which its clones and seeds inherit.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// The kinds of build that have run.
    pub(crate) kinds: BTreeSet<Digest>,
    /// The digest of the system on which the first of them ran.
    pub(crate) system: Digest,
    /// Whether a build had a variable that looks secret.
    pub(crate) has_seen_secret: bool,
    /// The part of the record's build time that a seed already holds.
    pub(crate) seeded_time: Duration,
}

impl Lineage {
    /// Forgets the builds of a workspace that was emptied, on a machine with this `system`.
    pub(super) fn restart(&mut self, system: Digest) {
        (self.kinds, self.system, self.seeded_time) = (BTreeSet::new(), system, Duration::ZERO);
    }
}

impl Label {
    /// Returns the label of an empty workspace in `folder`, for this command.
    pub(super) fn new(plan: &Plan, folder: &Path, boot: &str, digests: &FileDigests) -> Self {
        let PlacedSource { identity: source, commit, .. } = plan.tree.placed();
        let lineage = Lineage {
            kinds: BTreeSet::new(),
            system: digests.system(),
            has_seen_secret: has_secret(plan),
            seeded_time: Duration::ZERO,
        };
        Self {
            project: plan.project.clone(),
            source,
            commit,
            key: Key::of(plan, folder, digests),
            boot: boot.into(),
            checkouts: vec![plan.checkout],
            lineage,
        }
    }

    /// Returns this new label as it is for a workspace that had an `earlier` one.
    pub(super) fn after(&self, earlier: &Self) -> Self {
        let others = earlier.checkouts.iter().filter(|it| !self.checkouts.contains(it));
        let mut checkouts: Vec<_> = others.chain(&self.checkouts).copied().collect();
        checkouts.drain(..checkouts.len().saturating_sub(MOST_CHECKOUTS));
        Self { checkouts, lineage: earlier.lineage.clone(), ..self.clone() }
    }

    /// Returns the checkout that used the workspace last.
    pub(super) fn checkout(&self) -> Option<Digest> {
        self.checkouts.last().copied().flatten()
    }

    /// Whether the workspace is for the same project, and for Cargo only if the `wanted` one is.
    pub(super) fn is_related_to(&self, wanted: &Self) -> bool {
        self.project == wanted.project && self.key.is_cargo == wanted.key.is_cargo
    }

    pub(crate) fn suits(&self, wanted: &Self) -> bool {
        self.is_related_to(wanted) && wanted.key.conflict(&self.key).is_none()
    }
}

fn has_secret(plan: &Plan) -> bool {
    plan.environment.iter().any(|(name, value)| {
        let name = name.to_string_lossy();
        // Most machines behind a proxy name it with no password.
        let is_open_proxy = name.to_ascii_uppercase().ends_with("_PROXY")
            && !value.as_encoded_bytes().contains(&b'@');
        looks_secret(&name) && !VariableClass::RunTime.includes(&name) && !is_open_proxy
    })
}
