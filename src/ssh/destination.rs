//! The address of a machine: `ssh://[USER@]HOST[:PORT]`.

use std::{fmt, net::Ipv6Addr, num::NonZeroU16, str::FromStr};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Problem, Result};

const SCHEME: &str = "ssh://";

/// A machine to reach with `ssh`. Its user and host cannot be mistaken for an option, and hold
/// nothing that a shell would expand in a `ProxyCommand`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Destination {
    user: Option<String>,
    /// A name, an alias from ssh's configuration, or an address without brackets.
    host: String,
    port: Option<NonZeroU16>,
}

impl Destination {
    /// Whether `text` is meant as a destination, and not as an invite.
    pub(crate) fn is_meant(text: &str) -> bool {
        text.starts_with("ssh:")
    }

    pub(crate) fn host(&self) -> &str {
        &self.host
    }

    /// Returns the arguments that name the machine to `ssh`, and end its options.
    pub(super) fn arguments(&self) -> Vec<String> {
        let port = self.port.into_iter().flat_map(|port| ["-p".to_owned(), port.to_string()]);
        port.chain(["--".to_owned(), self.user_prefix() + &self.host]).collect()
    }

    fn user_prefix(&self) -> String {
        self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default()
    }
}

impl FromStr for Destination {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let rest =
            text.strip_prefix(SCHEME).ok_or_else(|| invalid("does not start with ssh://"))?;
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (user, rest) = match rest.rsplit_once('@') {
            Some((user, _)) if user.contains(':') => return Err(invalid("cannot hold a password")),
            Some((user, rest)) => (Some(name("user", user)?), rest),
            None => (None, rest),
        };
        if rest.contains('/') {
            return Err(invalid("cannot have a path"));
        }
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, Some(port)),
            None => (rest, None),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) if address.parse::<Ipv6Addr>().is_ok() => address.to_owned(),
            _ => name("host", host)?,
        };
        let port = port.map(str::parse).transpose();
        let port = port.map_err(|_| invalid("has a port that is not a number from 1 to 65535"))?;
        Ok(Self { user, host, port })
    }
}

/// Checks the name of a user or a host. `part` says which, for the error.
fn name(part: &str, text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_alphanumeric() || "._-+@".contains(c);
    if text.is_empty() {
        Err(invalid(format_args!("has an empty {part}")))
    } else if text.starts_with('-') {
        Err(invalid(format_args!("has the {part} {text:?}, which starts with `-`")))
    } else if let Some(c) = text.chars().find(|&c| !is_allowed(c)) {
        Err(invalid(format_args!("has {c:?} in its {part}")))
    } else {
        Ok(text.to_owned())
    }
}

fn invalid(fault: impl fmt::Display) -> Problem {
    Problem::new(
        Code::Usage,
        format!("the SSH address {fault}"),
        "write ssh://[USER@]HOST[:PORT]; HOST can be an alias from your ssh configuration",
    )
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{SCHEME}{}{open}{}{close}", self.user_prefix(), self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> Self {
        destination.to_string()
    }
}

impl TryFrom<String> for Destination {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_becomes_arguments_and_prints_as_it_was_written() {
        for (text, arguments) in [
            ("ssh://big1", "-- big1"),
            ("ssh://ada@big1.example:2222", "-p 2222 -- ada@big1.example"),
            ("ssh://ada@corp@10.0.0.1", "-- ada@corp@10.0.0.1"),
            ("ssh://[::1]", "-- ::1"),
            ("ssh://ada@[::1]:22", "-p 22 -- ada@::1"),
        ] {
            let destination: Destination = text.parse().unwrap();
            assert_eq!(destination.arguments().join(" "), arguments);
            assert_eq!(destination.to_string(), text);
        }
        assert_eq!("ssh://big1/".parse::<Destination>(), "ssh://big1".parse());
    }

    #[test]
    fn a_bad_address_is_refused_with_its_fault() {
        for (text, fault) in [
            ("ssh:big1", "does not start with"),
            ("ssh://", "empty host"),
            ("ssh://@big1", "empty user"),
            ("ssh://-v", "starts with `-`"),
            ("ssh://-v@big1", "starts with `-`"),
            ("ssh://[-v]", "'[' in its host"),
            ("ssh://big 1", "' ' in its host"),
            ("ssh://$USER@big1", "'$' in its user"),
            ("ssh://ada:hunter2@big1", "password"),
            ("ssh://big1/srv", "path"),
            ("ssh://big1:0", "port"),
            ("ssh://big1:", "port"),
        ] {
            let message = text.parse::<Destination>().unwrap_err().message;
            assert!(message.contains(fault) && !message.contains("hunter2"), "{text}: {message}");
        }
    }
}
