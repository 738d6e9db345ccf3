//! Who may do what.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Digest, Digester, Problem, Result, Subject, text::words};

words! {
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
}

/// The holder of a credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub subject: Subject,
    pub role: Role,
}

impl Identity {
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

    /// Only a request's own subject and administrators may cancel or retry it.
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

/// A 256-bit bearer secret. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Secret(String);

impl Secret {
    pub fn from_bytes(random: [u8; 32]) -> Self {
        Self(blake3::Hash::from(random).to_hex().to_string())
    }

    /// Whatever a caller presented.
    pub fn presented(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// What the ledger stores in the secret's place.
    pub fn digest(&self) -> Digest {
        Digester::new("toki.secret/v1").field(&self.0).finish()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}
