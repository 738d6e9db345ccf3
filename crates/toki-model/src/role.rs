//! Roles, identities and secrets, by which the coordinator authorises calls.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Digest, Digester, Problem, Result, Subject, text::words, tolerant};

words! {
    /// The role of a credential, which decides the routes that it may call.
    Role {
        /// Manages the fleet, and may do all that a client or a consumer may.
        Admin = "admin",
        /// Submits and reads requests.
        Client = "client",
        /// Runs attempts.
        Worker = "worker",
        /// Reads and acknowledges the outbox.
        Consumer = "consumer",
        /// Sends CI's test reports.
        Ingest = "ingest",
    }
    one_of = ["admin", "client", "worker", "consumer", "ingest"];
}

/// The holder of a credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The name under which the credential was issued.
    pub subject: Subject,
    /// What the credential may do.
    pub role: Role,
}

tolerant!(Identity { "role": Role });

impl Identity {
    /// Fails with `forbidden` unless this identity has one of `roles`.
    pub fn require(&self, roles: &[Role]) -> Result<()> {
        if roles.contains(&self.role) {
            return Ok(());
        }
        let roles = roles.iter().map(|role| role.as_str()).collect::<Vec<_>>().join(" or ");
        Err(Problem::new(
            Code::Forbidden,
            format!("{} has the role {}, and this needs {roles}", self.subject, self.role),
            "use a credential of that role; an administrator makes one with `toki invite --role ROLE --name NAME`",
        ))
    }

    /// Fails with `forbidden` unless this is `owner` or an administrator, who alone may cancel or
    /// retry a request, or fetch the files that it left.
    pub fn require_owner(&self, owner: &Subject) -> Result<()> {
        if self.role == Role::Admin || self.subject == *owner {
            return Ok(());
        }
        Err(Problem::new(
            Code::Forbidden,
            format!("the request belongs to {owner}, not to {}", self.subject),
            "ask its owner or an administrator",
        ))
    }
}

/// A 256-bit bearer secret, as text.
// It has no `Display`, and its `Debug` hides it, so that it cannot be logged by accident.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Secret(String);

impl Secret {
    /// Creates a secret from random bytes.
    pub fn from_bytes(random: [u8; 32]) -> Self {
        Self(blake3::Hash::from(random).to_hex().to_string())
    }

    /// Wraps the text that a caller presented as a secret, without validating it.
    pub fn presented(text: &str) -> Self {
        Self(text.to_owned())
    }

    /// Returns the secret's text. Keep it out of logs and messages.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Returns the digest that the ledger stores instead of the secret.
    pub fn digest(&self) -> Digest {
        Digester::new("toki.secret/v1").field(&self.0).finish()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}
