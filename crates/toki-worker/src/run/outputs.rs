//! Copies a run's artefacts into the CAS, before the workspace goes to another run.

use toki_blob::{Manifest, ManifestEntry};
use toki_model::{Artifact, ArtifactFilter, Digest, Result};
use toki_workspace::{FoundArtifacts, Workspace};

use super::named_paths::OutputTail;
use crate::{shared::SharedState, spool::Spool};

/// Copies the files that `filter` selects into the CAS, and lists them under `action_key`. It notes
/// in the log which globs matched nothing, and how many files it left out.
pub(super) fn store_artifacts(
    shared: &SharedState,
    workspace: &Workspace,
    filter: &ArtifactFilter,
    action_key: &Digest,
    output: &OutputTail,
    spool: &mut Spool,
) -> Result<Vec<Artifact>> {
    if filter.is_nothing() {
        return Ok(Vec::new());
    }
    let mut found = workspace.artifacts(filter)?;
    for glob in &found.unmatched {
        spool.warn(format!("nothing matches --artifact {glob:?}"));
    }
    if found.withheld > 0 {
        spool.warn(format!(
            "{} of the matching files were built by earlier runs and are left out; --fresh builds them anew",
            found.withheld
        ));
    }
    if filter.pull && workspace.invocation().has_no_run() {
        add_test_binaries(workspace, output, &mut found, spool)?;
    }

    let artifacts = store_files(shared, found)?;
    let entry = |&Artifact { ref name, digest, size, executable, .. }| ManifestEntry {
        name: name.to_string(),
        digest,
        size,
        executable,
    };
    let mut manifest = Manifest::default();
    manifest.outputs.extend(artifacts.iter().map(entry));
    shared.cas.record(action_key, &manifest)?;
    Ok(artifacts)
}

/// Adds the test binaries that Cargo has named, and so has found or made current.
fn add_test_binaries(
    workspace: &Workspace,
    output: &OutputTail,
    found: &mut FoundArtifacts,
    spool: &mut Spool,
) -> Result<()> {
    let (text, count) = (output.text(), found.files.len());
    found.files.extend(workspace.hashed_programs()?.into_iter().filter_map(|path| {
        let name = path.file_name()?.to_str().filter(|name| text.contains(name))?;
        Some((format!("deps/{name}").parse().ok()?, (path, true)))
    }));
    if found.files.len() == count {
        spool.warn("--pull keeps the test binaries that `cargo test --no-run` names, and it named none; leave out --quiet".to_owned());
    }
    Ok(())
}

/// Copies files into the CAS, and describes them.
pub(crate) fn store_files(shared: &SharedState, found: FoundArtifacts) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    for (name, (path, executable)) in found.files {
        let (digest, size) = shared.cas.put_file(&path)?;
        let href = format!("/v1/blobs/{digest}");
        artifacts.push(Artifact { name, digest, size, executable, href });
    }
    shared.cas.prune(shared.settings.disk_budget / 4)?;
    Ok(artifacts)
}
