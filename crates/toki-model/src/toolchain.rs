//! Toolchains: the one that a request requires, those that a worker offers, and the one that ran.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, Digester, EnumShape, Tolerant, UnknownValue};

/// A compiler, linker, library or SDK.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tool {
    /// The tool's name, such as `rustc`.
    pub name: String,
    /// Its version, for display only. Empty if the tool reports none.
    pub version: String,
    /// The digest of its files' contents, which identifies it wherever it is installed.
    pub digest: Digest,
}

/// The tools that a command ran with, as the worker measured them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Toolchain {
    /// The digest of the tools' names and digests.
    pub digest: Digest,
    /// The tools, sorted by name.
    pub tools: Vec<Tool>,
}

impl Toolchain {
    /// Sorts `tools` and computes their digest.
    pub fn new(mut tools: Vec<Tool>) -> Self {
        tools.sort_by(|a, b| (&a.name, a.digest).cmp(&(&b.name, b.digest)));
        let mut digester = Digester::new("toki.toolchain/v1");
        for tool in &tools {
            digester.field(&tool.name).field(tool.digest.as_bytes());
        }
        Self { digest: digester.finish(), tools }
    }

    /// Returns the names of the tools that differ, or that only one of the two has.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let identities = |side: &'a Self| -> BTreeSet<_> {
            side.tools.iter().map(|tool| (tool.name.as_str(), tool.digest)).collect()
        };
        identities(self).symmetric_difference(&identities(other)).map(|&(name, _)| name).collect()
    }
}

/// The toolchain that a command requires.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ToolchainAsk", transform = EnumShape::plain())]
pub enum ToolchainRequirement {
    /// A Rust toolchain.
    Rust(RustRequirement),
    /// Node, in any version.
    Node,
}

/// The Rust toolchain that a command requires.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "RustAsk")]
pub struct RustRequirement {
    /// The channel or version, as rustup spells it. If absent, the worker's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The rustup components that must be installed, such as `clippy`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub components: BTreeSet<String>,
    /// The target triples that must be installed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub targets: BTreeSet<String>,
}

/// The language of a toolchain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = EnumShape::plain())]
pub enum ToolchainKind {
    /// Rust and Cargo.
    Rust,
    /// Node.
    Node,
}

/// A toolchain that a worker has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ToolchainOffer {
    /// Its language.
    pub kind: ToolchainKind,
    /// Its full name, such as `stable-x86_64-unknown-linux-gnu` or `node`.
    pub name: String,
    /// The shorter names that select it, such as `stable`.
    pub aliases: BTreeSet<String>,
    /// Whether a request that names no toolchain of this kind gets this one.
    pub default: bool,
    /// Its installed components, without the suffix `-preview` or the host's triple.
    pub components: BTreeSet<String>,
    /// Its installed target triples.
    pub targets: BTreeSet<String>,
    /// The digest of its tools. Null until the worker has measured them.
    pub digest: Option<Digest>,
}

impl Tolerant for ToolchainOffer {
    /// A toolchain of an unknown kind is left out of its worker's list.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        match UnknownValue::of::<ToolchainKind>(&json["kind"]) {
            Some(unknown) => Err(unknown),
            None => Ok(()),
        }
    }
}

impl ToolchainOffer {
    /// Returns a default Rust toolchain, for tests.
    #[doc(hidden)]
    pub fn example(digest: Digest) -> Self {
        let (kind, name) = (ToolchainKind::Rust, "stable".to_owned());
        let (aliases, components, targets) = Default::default();
        Self { kind, name, aliases, default: true, components, targets, digest: Some(digest) }
    }
}

impl ToolchainRequirement {
    /// Returns the offer that meets this requirement. The error says what is missing, worded to
    /// follow a worker's name.
    pub fn resolve<'a>(&self, offers: &'a [ToolchainOffer]) -> Result<&'a ToolchainOffer, String> {
        let of = |kind| offers.iter().filter(move |offer| offer.kind == kind);
        match self {
            Self::Rust(requirement) => {
                requirement.resolve(&of(ToolchainKind::Rust).collect::<Vec<_>>())
            }
            Self::Node => of(ToolchainKind::Node).next().ok_or_else(|| "has no node".to_owned()),
        }
    }
}

impl RustRequirement {
    fn resolve<'a>(&self, offers: &[&'a ToolchainOffer]) -> Result<&'a ToolchainOffer, String> {
        let chosen = offers.iter().find(|offer| match &self.channel {
            Some(channel) => offer.name == *channel || offer.aliases.contains(channel),
            None => offer.default,
        });
        let Some(offer) = chosen else {
            let names: Vec<_> = offers.iter().map(|offer| offer.name.as_str()).collect();
            let others = match names.as_slice() {
                [] => String::new(),
                names => format!(" (it has {})", names.join(", ")),
            };
            return Err(match &self.channel {
                Some(channel) => format!("has no Rust {}{others}", channel.escape_debug()),
                None if names.is_empty() => "has no Rust toolchain".to_owned(),
                None => format!("has no default Rust toolchain{others}"),
            });
        };
        let components = (self.components.iter())
            .filter(|name| !offer.components.contains(name.trim_end_matches("-preview")))
            .map(|name| format!("the component {}", name.escape_debug()));
        let targets = (self.targets.difference(&offer.targets))
            .map(|name| format!("the target {}", name.escape_debug()));
        let missing: Vec<_> = components.chain(targets).collect();
        if missing.is_empty() {
            return Ok(offer);
        }
        Err(format!("has Rust {} without {}", offer.name, missing.join(" and ")))
    }
}

impl fmt::Display for Toolchain {
    /// Writes the digest, and then a line for each tool.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "digest {}", self.digest)?;
        let width = self.tools.iter().map(|tool| tool.name.len()).max().unwrap_or(0);
        for Tool { name, version, digest } in &self.tools {
            let line = format!("{name:width$}  {}  {version}", digest.short());
            write!(f, "\n  {}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(|&name| name.to_owned()).collect()
    }

    fn resolve(channel: Option<&str>, components: &[&str], targets: &[&str]) -> String {
        let offer = |channel: &str, components| ToolchainOffer {
            kind: ToolchainKind::Rust,
            name: format!("{channel}-host"),
            aliases: set(&[channel]),
            default: channel == "stable",
            components: set(components),
            targets: set(&["host"]),
            digest: None,
        };
        let offers = [offer("1.80.0", &[]), offer("stable", &["clippy"])];
        let requirement = ToolchainRequirement::Rust(RustRequirement {
            channel: channel.map(str::to_owned),
            components: set(components),
            targets: set(targets),
        });
        requirement.resolve(&offers).map_or_else(|reason| reason, |offer| offer.name.clone())
    }

    #[test]
    fn a_requirement_resolves_to_its_toolchain_or_says_what_is_missing() {
        assert_eq!(resolve(None, &["clippy-preview"], &["host"]), "stable-host");
        assert_eq!(resolve(Some("1.80.0"), &[], &[]), "1.80.0-host");
        assert_eq!(resolve(Some("1.80.0-host"), &[], &[]), "1.80.0-host");
        assert_eq!(
            resolve(Some("1.80"), &[], &[]),
            "has no Rust 1.80 (it has 1.80.0-host, stable-host)"
        );
        assert_eq!(
            resolve(Some("1.80.0"), &["clippy"], &["wasm"]),
            "has Rust 1.80.0-host without the component clippy and the target wasm"
        );
        assert_eq!(ToolchainRequirement::Node.resolve(&[]), Err("has no node".to_owned()));
    }

    #[test]
    fn the_digest_covers_names_and_contents_but_not_order_or_versions() {
        let tool = |name: &str, version: &str, bytes: &str| Tool {
            name: name.to_owned(),
            version: version.to_owned(),
            digest: Digest::of(bytes.as_bytes()),
        };
        let with = |tool_b| Toolchain::new(vec![tool_b, tool("a", "1", "x")]);
        let base = Toolchain::new(vec![tool("a", "1", "x"), tool("b", "1", "y")]);
        assert_eq!(with(tool("b", "2", "y")).digest, base.digest);
        assert_ne!(with(tool("c", "1", "y")).digest, base.digest);
        assert_ne!(with(tool("b", "1", "z")).digest, base.digest);
        assert_eq!(with(tool("b", "1", "z")).differences(&base), ["b"].into());
    }
}
