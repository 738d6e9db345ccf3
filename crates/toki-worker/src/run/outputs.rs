//! Copies a run's artefacts into the CAS, before the workspace goes to another run.

use toki_blob::{Manifest, ManifestEntry};
use toki_model::{Artifact, ArtifactFilter, Digest, Result};
use toki_workspace::{FoundArtifacts, Workspace};

use crate::{shared::SharedState, spool::Spool};

/// Copies the files that `filter` selects into the CAS, and lists them under `action_key`. It notes
/// in the log which globs matched nothing, and how many files it left out.
pub(super) fn store_artifacts(
    shared: &SharedState,
    workspace: &Workspace,
    filter: &ArtifactFilter,
    action_key: &Digest,
    spool: &mut Spool,
) -> Result<Vec<Artifact>> {
    if filter.is_nothing() {
        return Ok(Vec::new());
    }
    let FoundArtifacts { files, withheld, unmatched } = workspace.artifacts(filter)?;
    for glob in unmatched {
        spool.warn(format!("nothing matches --artifact {glob:?}"));
    }
    if withheld > 0 {
        let note = format!(
            "{withheld} of the matching files were built by earlier runs and are left out; --fresh builds them anew"
        );
        spool.warn(note);
    }

    let (mut artifacts, mut manifest) = (Vec::new(), Manifest::default());
    for (name, (path, executable)) in files {
        let (digest, size) = shared.cas.put_file(&path)?;
        manifest.outputs.push(ManifestEntry { name: name.to_string(), digest, size, executable });
        artifacts.push(Artifact {
            name,
            digest,
            size,
            executable,
            href: format!("/v1/blobs/{digest}"),
        });
    }
    shared.cas.record(action_key, &manifest)?;
    shared.cas.prune(shared.settings.disk_budget / 4)?;
    Ok(artifacts)
}
