//! Invites and tokens: one line of text with a coordinator's address, its certificate pin and a secret.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use toki_model::{Code, Digest, Malformed, Problem, Role, Secret};

use crate::Pin;

/// The start of every invite, which includes the format's version.
const PREFIX: &str = "toki1_";
const TOKEN_PREFIX: &str = "tokitoken1_";
const CHECK_BYTES: usize = 4;

/// A coordinator's address, and the pin by which to authenticate it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// Where the coordinator listens.
    pub address: Address,
    /// The authority that must vouch for its certificate.
    pub pin: Pin,
}

/// A network address, written `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    /// Returns the host, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.0.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']))
    }
}

impl From<std::net::SocketAddr> for Address {
    fn from(address: std::net::SocketAddr) -> Self {
        Self(address.to_string())
    }
}

impl FromStr for Address {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let is_name = |host: &str| {
            !host.is_empty()
                && host.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b))
        };
        let named = (text.rsplit_once(':'))
            .is_some_and(|(host, port)| is_name(host) && port.parse::<u16>().is_ok());
        if named || text.parse::<std::net::SocketAddr>().is_ok() {
            return Ok(Self(text.to_owned()));
        }
        Err(Malformed::new(text, "HOST:PORT, such as build.example:7420"))
    }
}

impl TryFrom<String> for Address {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// An invite to a fleet, which its holder exchanges for a credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invite {
    /// The role that the credential will have.
    pub role: Role,
    /// The coordinator that issued it.
    pub endpoint: Endpoint,
    /// The secret that proves the invite to that coordinator.
    pub secret: Secret,
}

impl Invite {
    /// Returns the line that users paste, which holds the secret. It ends in a checksum, so that a
    /// damaged copy is recognised.
    pub fn expose(&self) -> String {
        self.write(PREFIX)
    }

    fn write(&self, prefix: &str) -> String {
        let Self { role, endpoint: Endpoint { address, pin }, secret } = self;
        let mut bytes = format!("{role} {address} {pin} {}", secret.expose()).into_bytes();
        bytes.extend_from_slice(&check_sum(&bytes));
        format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    fn read(line: &str, prefix: &str) -> Option<Self> {
        // Mail and chat programs wrap long lines.
        let line: String = line.split_whitespace().collect();
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(line.strip_prefix(prefix)?).ok()?;
        let (fields, _) =
            bytes.split_last_chunk().filter(|(fields, sum)| check_sum(fields) == **sum)?;
        let mut fields = str::from_utf8(fields).ok()?.split(' ');
        Some(Self {
            role: fields.next()?.parse().ok()?,
            endpoint: Endpoint {
                address: fields.next()?.parse().ok()?,
                pin: fields.next()?.parse().ok()?,
            },
            secret: Secret::presented(fields.next()?),
        })
    }
}

fn check_sum(bytes: &[u8]) -> [u8; CHECK_BYTES] {
    *Digest::of(bytes).as_bytes().first_chunk().expect("a digest is longer")
}

impl FromStr for Invite {
    type Err = Problem;

    fn from_str(line: &str) -> Result<Self, Problem> {
        Self::read(line, PREFIX).ok_or_else(|| {
            Problem::new(
                Code::InvalidInvite,
                "this is not an invite, or not a whole one",
                format!("copy the whole line that `toki invite` printed; it starts with {PREFIX}"),
            )
        })
    }
}

/// The value of `TOKI_TOKEN`. It has an invite's fields, but its secret is itself a credential, which
/// works until it is revoked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token(pub Invite);

impl Token {
    /// Returns the line for `TOKI_TOKEN`, which holds the secret.
    pub fn expose(&self) -> String {
        self.0.write(TOKEN_PREFIX)
    }
}

impl FromStr for Token {
    /// The error never repeats the line, which may hold most of a secret.
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        Invite::read(line, TOKEN_PREFIX).map(Self).ok_or_else(|| {
            format!("it is not a whole line from `toki token`, which starts with {TOKEN_PREFIX}")
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn invite() -> Invite {
        let endpoint = Endpoint {
            address: "[::1]:7420".parse().unwrap(),
            pin: Pin::Authority(Digest::of(b"pin")),
        };
        Invite { role: Role::Worker, endpoint, secret: Secret::from_bytes([7; 32]) }
    }

    #[test]
    fn an_invite_survives_being_wrapped() {
        let mut line = invite().expose();
        line.insert_str(70, "\r\n  ");
        assert_eq!(line.parse(), Ok(invite()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cut_or_changed_invite_is_refused(at: prop::sample::Index, cut: bool) {
            let mut line = invite().expose();
            let at = at.index(line.len());
            let other = if &line[at..=at] == "A" { "B" } else { "A" };
            if cut { line.truncate(at) } else { line.replace_range(at..=at, other) }
            prop_assert_eq!(line.parse::<Invite>().unwrap_err().code, Code::InvalidInvite);
        }
    }
}
