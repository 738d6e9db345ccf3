//! A credential, its file, and how an invite is traded for one.

use std::{fs, io, path::Path};

use reqwest::Method;
use serde::{Deserialize, Serialize};
use toki_model::{Code, Digest, Identity, IoContext, Problem, Result, Secret, Subject};
use toki_wire::{Endpoint, Invite, Redemption};

use crate::Client;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    pub token: Secret,
    /// The digest of the invite that it was traded for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    invite: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

impl Credential {
    pub fn new(endpoint: Endpoint, token: Secret) -> Self {
        Self { endpoint, token, invite: None }
    }

    /// None if there is no such file.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.at("read", path)?,
        };
        if serde_json::from_slice::<Versioned<()>>(&bytes).is_ok_and(|file| file.version > VERSION)
        {
            let message = format!("{} was written by a newer Toki", path.display());
            return Err(Problem::new(Code::StateTooNew, message, "upgrade Toki"));
        }
        serde_json::from_slice(&bytes).map(|file: Versioned<Self>| Some(file.contents)).map_err(
            |error| {
                let message = format!("{} is damaged: {error}", path.display());
                Problem::new(Code::StateCorrupt, message, "join again with a new invite")
            },
        )
    }

    /// Only this user can read the file.
    pub fn save(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_vec_pretty(&Versioned { version: VERSION, contents: self });
        toki_blob::replace(path, &json.map_err(Problem::internal)?)
    }

    pub fn came_from(&self, invite: &Invite) -> bool {
        self.invite == Some(invite.secret.digest())
    }

    /// Trades the invite for a credential at `path`. One that is there stays until that succeeds.
    ///
    /// The token is saved beside it before the coordinator hears of it, so that joining can be
    /// repeated if the answer is lost. A worker's `replica` counts only if the invite is reusable.
    pub async fn join(
        invite: &Invite,
        replica: Option<Subject>,
        path: &Path,
    ) -> Result<(Self, Identity)> {
        let pending = path.with_extension("joining");
        let mut earlier =
            [&pending, path].into_iter().filter_map(|path| Self::load(path).ok().flatten());
        let earlier = earlier.find(|earlier| earlier.came_from(invite));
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
