//! Joins a fleet, by exchanging an invite for a credential.

use std::{fs, path::Path};

use reqwest::Method;
use toki_model::{Identity, IoContext, Result, Secret, Subject};
use toki_wire::{Invite, Redemption};

use crate::{Client, Credential};

impl Credential {
    /// Exchanges the invite for a credential, and saves it at `path`. An existing file stays until
    /// that succeeds.
    ///
    /// The new token is saved beside `path` before it is sent, so that joining can be repeated if the
    /// answer is lost. A worker's `replica` name is used only if the invite is reusable.
    pub async fn join(
        invite: &Invite,
        replica: Option<Subject>,
        path: &Path,
    ) -> Result<(Self, Identity)> {
        let pending = path.with_extension("joining");
        let mut earlier =
            [&pending, path].into_iter().filter_map(|path| Self::load(path).ok().flatten());
        let earlier = earlier.find(|earlier| earlier.is_from_invite(invite));
        let credential = Self {
            endpoint: invite.endpoint.clone(),
            token: earlier.map_or_else(|| Secret::from_bytes(crate::random()), |it| it.token),
            invite: Some(invite.secret.digest()),
        };
        credential.save(&pending)?;

        let client = Client::new(&credential)?;
        let redemption =
            Redemption { invite: invite.secret.clone(), token: credential.token.digest(), replica };
        let identity = client.json(client.call(Method::POST, &["join"])?.json(&redemption)).await?;
        credential.save(path)?;
        fs::remove_file(&pending).at("remove", &pending)?;
        Ok((credential, identity))
    }
}
