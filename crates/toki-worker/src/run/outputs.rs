//! Copies a run's artefacts into the CAS, before the workspace goes to another run.

use toki_blob::{Manifest, Output};
use toki_model::{Artifact, ArtifactFilter, Digest, Result};
use toki_wire::LogFrame;
use toki_workspace::{Found, Workspace};

use crate::{spool::Spool, worker::SharedState};

pub(super) fn keep(
    site: &SharedState,
    workspace: &Workspace,
    wanted: &ArtifactFilter,
    action_key: &Digest,
    spool: &mut Spool,
) -> Result<Vec<Artifact>> {
    if wanted.is_nothing() {
        return Ok(Vec::new());
    }
    let Found { files, withheld, unmatched } = workspace.artifacts(wanted)?;
    for glob in unmatched {
        spool.push(&LogFrame::Note(&format!("nothing matches --artifact {glob:?}")));
    }
    if withheld > 0 {
        let note = format!(
            "{withheld} of the matching files were built by earlier runs and are left out; --fresh builds them anew"
        );
        spool.push(&LogFrame::Note(&note));
    }

    let (mut artifacts, mut manifest) = (Vec::new(), Manifest::default());
    for (name, (path, executable)) in files {
        let (digest, size) = site.cas.put_file(&path)?;
        manifest.outputs.push(Output { name: name.to_string(), digest, size, executable });
        artifacts.push(Artifact {
            name,
            digest,
            size,
            executable,
            href: format!("/v1/blobs/{digest}"),
        });
    }
    site.cas.record(action_key, &manifest)?;
    site.cas.prune(site.settings.disk_budget / 4).map(|_| artifacts)
}
