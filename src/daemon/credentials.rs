//! The credential files that the daemons keep in their own folders.

use std::path::Path;

use toki_client::Credential;
use toki_coordinator::Coordinator;
use toki_model::{Identity, Problem, Result, Role};

/// Returns a credential for a subject on the coordinator's own machine, and saves it at `path`. A
/// token that is already there is reused if it is still valid.
pub(super) fn enrol(
    coordinator: &Coordinator,
    name: &str,
    role: Role,
    path: &Path,
) -> Result<Credential> {
    let identity = Identity { subject: name.parse().map_err(Problem::internal)?, role };
    let earlier = Credential::load(path).ok().flatten();
    let token =
        coordinator.enrol(&identity, earlier.as_ref().map(|earlier| earlier.token.clone()))?;
    let credential = Credential::new(coordinator.local_endpoint(), token);
    if earlier.as_ref() != Some(&credential) {
        credential.save(path)?;
    }
    Ok(credential)
}
