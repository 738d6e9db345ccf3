//! Credentials, and the file in which one is stored.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Digest, IoContext, Problem, Result, Secret};
use toki_wire::{Endpoint, Invite};

/// The version of the credential file's format.
const VERSION: u32 = 1;

/// What a client or worker needs to call its coordinator: the address, the pin and a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    /// The coordinator that accepts the credential.
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// The bearer secret that is sent with each call.
    pub token: Secret,
    /// The digest of the invite that it was exchanged for, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) invite: Option<Digest>,
}

/// A file's contents, with the version of its format.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

impl Credential {
    /// Creates a credential from a coordinator's endpoint and a bearer secret.
    pub fn new(endpoint: Endpoint, token: Secret) -> Self {
        Self { endpoint, token, invite: None }
    }

    /// Reads a credential file. Returns `None` if there is no such file.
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

    /// Writes the credential to a file that only this user can read.
    pub fn save(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_vec_pretty(&Versioned { version: VERSION, contents: self });
        toki_blob::replace(path, &json.map_err(Problem::internal)?)
    }

    /// Returns whether this credential was obtained with `invite`.
    pub fn is_from_invite(&self, invite: &Invite) -> bool {
        self.invite == Some(invite.secret.digest())
    }

    /// The released name of [`Self::is_from_invite`].
    #[deprecated(note = "renamed to `is_from_invite`")]
    pub fn came_from(&self, invite: &Invite) -> bool {
        self.is_from_invite(invite)
    }
}
