//! Finds the files that an ended attempt left in a warm workspace, for as long as no other has used it.

use std::{collections::HashMap, path::Path};

use serde::{Deserialize, Serialize};
use toki_cargo::is_profile;
use toki_contain::Mount;
use toki_model::{AttemptId, Code, Problem, Result};

use super::{ArtifactSearch, FoundArtifacts};
use crate::{
    files::{Slot, StoredPath, storage},
    output::{BuildOutput, Preserved},
    pool::Workspaces,
    record::WorkspaceRecord,
};

/// The stored note of the attempt whose files a workspace holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct LastAttempt {
    id: String,
    root: StoredPath,
    /// The folder and the path of the mount through which it saw the workspace.
    mount: Option<[StoredPath; 2]>,
}

impl LastAttempt {
    pub(crate) fn save(
        slot: &Slot,
        id: &AttemptId,
        root: &Path,
        mount: Option<&Mount>,
    ) -> Result<()> {
        let mount = mount.map(|it| [&it.folder, &it.path].map(|path| path.as_path().into()));
        storage::save(&slot.attempt(), &Self { id: id.to_string(), root: root.into(), mount })
    }

    fn load(slot: &Slot, id: &AttemptId) -> Option<Self> {
        storage::load(&slot.attempt()).filter(|last: &Self| last.id == id.as_str())
    }
}

impl Workspaces {
    /// Calls `read` with the files that an attempt left and that match `globs`, from the repository's
    /// root. No run changes them meanwhile. Files of the source are left out.
    ///
    /// With `is_in_place`, so are those in a profile's folder. It fails if a glob matches no other.
    pub fn left_by<T>(
        &self,
        attempt: &AttemptId,
        globs: &[String],
        is_in_place: bool,
        read: impl FnOnce(FoundArtifacts) -> Result<T>,
    ) -> Result<T> {
        let held =
            self.hold_where(|slot| LastAttempt::load(slot, attempt).is_some()).ok_or_else(gone)?;
        // Another run may have come and gone before it was held.
        let last = LastAttempt::load(&held.slot, attempt).ok_or_else(gone)?;
        let record: WorkspaceRecord = storage::load(&held.slot.record()).ok_or_else(gone)?;

        let (base, root) = (&held.slot.base(), &*last.root);
        let output = &BuildOutput::read(base, &record.source, &Preserved::default())?;
        let mount = last
            .mount
            .map(|[folder, path]| Mount { folder: folder.to_path_buf(), path: path.to_path_buf() });
        let (mount, since) = (mount.as_ref(), record.built_until);
        let search = ArtifactSearch { base, root, directory: root, output, mount, since };
        let is_source =
            |path: &Path| path.strip_prefix(base).is_ok_and(|it| record.source.holds(it));
        let mut known = HashMap::new();
        let mut is_in_profile = |path: &Path| {
            let mut folders = path.ancestors().skip(1).take_while(|it| *it != root);
            folders.any(|it| *known.entry(it.to_owned()).or_insert_with(|| is_profile(it)))
        };
        let mut all = FoundArtifacts::default();
        for glob in globs {
            let mut found = search.find_at(glob)?;
            found.files.retain(|name, _| !is_source(&root.join(name.as_str())));
            if found.files.is_empty() {
                return Err(Problem::new(
                    Code::NotFound,
                    format!("the run left no file at {glob:?}"),
                    "check the path; `toki apply` brings the source's files that a run changed",
                ));
            }
            if is_in_place {
                found.files.retain(|name, _| !is_in_profile(&root.join(name.as_str())));
            }
            if found.files.is_empty() {
                return Err(Problem::new(
                    Code::PathUnsupported,
                    format!(
                        "{glob:?} is in a profile's folder, where local Cargo would take it for its own"
                    ),
                    "give `toki fetch` another folder with --out",
                ));
            }
            all.files.extend(found.files);
        }
        read(all)
    }
}

fn gone() -> Problem {
    Problem::new(
        Code::ArtifactExpired,
        "the run's files are gone: its workspace was fresh, was deleted, or has served a later run",
        "run the command again and fetch at once, or give it --artifact PATH",
    )
}
