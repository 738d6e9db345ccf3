//! Computes the action key: a digest of everything that determines a run's work.
//!
//! A key only records provenance. It is never used to reuse a result: every submitted command is
//! non-hermetic, and runs every time.

use crate::{
    ActionId, Command, Digest, Digester, Environment, Input, Inputs, PlacedSource, Platform,
    RelativePath, RequestOptions, Toolchain, environment::looks_secret,
};

/// The version of the key's derivation. Change it with the derivation, so that keys never collide.
const SCHEME: &str = "toki.action/v1";

/// The version of the derivation that adds the names of run-time variables to a key.
const WITHHOLDING_SCHEME: &str = "toki.action.withholding/v1";

/// The version of the derivation that adds the globs of plain suites to a key.
const PLAIN_SUITES_SCHEME: &str = "toki.action.plain-suites/v1";
/// The versions of the derivations that add the other options for suites.
const SERIAL_SUITES_SCHEME: &str = "toki.action.serial-suites/v1";
const SWITCHES_SCHEME: &str = "toki.action.switches/v1";
const MEMBER_SCHEME: &str = "toki.action.member/v1";
const JUNIT_SCHEME: &str = "toki.action.junit/v1";
/// The version of the derivation that adds the Cargo configuration of the worker's machine.
const CARGO_CONFIG_SCHEME: &str = "toki.action.cargo-config/v1";

/// The inputs of an action key: everything that could alter a result.
#[derive(Clone, Copy, Debug)]
pub struct Action<'a> {
    /// The source, as the worker placed it.
    pub source: &'a PlacedSource,
    /// The digest of the version-control data that a build can read: tags and submodule commits.
    pub history: Digest,
    /// The digests of other actions' artefacts that this one reads.
    pub upstream: &'a [Digest],
    /// The command, as the request has it.
    pub command: &'a Command,
    /// The folder in which the command starts, from the repository's root.
    pub directory: &'a RelativePath,
    /// The declared variables and the operator's.
    pub environment: &'a Environment,
    /// The worker's platform.
    pub platform: Platform,
    /// The tools that the worker measured.
    pub toolchain: &'a Toolchain,
}

impl Action<'_> {
    /// Returns the action key. A variable that looks secret counts by its name alone, so that its
    /// value cannot be guessed from the key.
    pub fn key(&self) -> Digest {
        let Self {
            source,
            history,
            upstream,
            command,
            directory,
            environment,
            platform,
            toolchain,
        } = self;
        let mut digester = Digester::new(SCHEME);
        digester.field(source.identity.to_string()).field(&source.checkout);
        digester.field(source.commit.as_ref().map_or("", |commit| commit.as_str()));
        digester.field(history.as_bytes()).count(upstream.len());
        for artifact in *upstream {
            digester.field(artifact.as_bytes());
        }
        digester.field(&command.program).count(command.args.len());
        for argument in &command.args {
            digester.field(argument);
        }
        let variables = Inputs::of(environment);
        digester.field(directory.as_str()).count(variables.len());
        for Input { name, digest } in &variables {
            digester.field(name).field(digest.as_ref().map_or(&[][..], |digest| digest.as_bytes()));
        }
        digester.field(platform.to_string()).count(toolchain.tools.len());
        for tool in &toolchain.tools {
            digester.field(&tool.name).field(tool.digest.as_bytes());
        }
        digester.finish()
    }

    /// Returns the key of this action with the variables in `withheld` kept from its build, and its
    /// suites run as `options` say. With neither, that is [`Action::key`].
    #[doc(hidden)]
    pub fn key_with(&self, withheld: &Environment, options: &RequestOptions) -> Digest {
        let RequestOptions { parallel, failed, changed, allow_quarantined, .. } = *options;
        let switches = [
            ("parallel", parallel),
            ("failed", failed),
            ("changed", changed),
            ("no-fail-fast", allow_quarantined),
        ];
        let switches = Vec::from_iter(switches.into_iter().filter(|it| it.1).map(|it| it.0));
        let key = extend_key(self.key(), WITHHOLDING_SCHEME, withheld.0.keys());
        let key = extend_key(key, PLAIN_SUITES_SCHEME, options.plain_suites.iter());
        let key = extend_key(key, SERIAL_SUITES_SCHEME, options.serial_suites.iter());
        let member = options.member.zip(options.shards).map(|(it, all)| format!("{it} of {all}"));
        let key = extend_key(key, MEMBER_SCHEME, member.iter());
        let key = extend_key(key, JUNIT_SCHEME, options.junit.iter());
        extend_key(key, SWITCHES_SCHEME, switches.iter())
    }

    /// Returns `key` extended by the Cargo settings of the worker's machine, each a dotted key and its
    /// value; `key` itself if there are none. A setting that looks secret counts by its name alone.
    #[doc(hidden)]
    pub fn key_with_cargo_config(key: Digest, settings: &[(String, String)]) -> Digest {
        let covered = |(name, value): &(String, String)| {
            let is_secret = looks_secret(&name.replace(['.', '-'], "_"));
            if is_secret { name.clone() } else { format!("{name}={value}") }
        };
        extend_key(key, CARGO_CONFIG_SCHEME, settings.iter().map(covered))
    }
}

/// Returns the key that `scheme` derives from `key` and `names`; `key` itself if there are none.
fn extend_key(
    key: Digest,
    scheme: &'static str,
    names: impl ExactSizeIterator<Item: AsRef<[u8]>>,
) -> Digest {
    if names.len() == 0 {
        return key;
    }
    let mut digester = Digester::new(scheme);
    digester.field(key.as_bytes()).count(names.len());
    for name in names {
        digester.field(name);
    }
    digester.finish()
}

impl From<&Digest> for ActionId {
    /// Takes the first 96 bits of an action key.
    fn from(key: &Digest) -> Self {
        let start = key.as_bytes().first_chunk().expect("a digest is longer");
        Self::from_bits(u128::from_be_bytes(*start) >> 32)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{Execution, Tool};

    #[derive(Clone)]
    struct Parts {
        source: PlacedSource,
        history: Digest,
        upstream: Vec<Digest>,
        command: Command,
        directory: RelativePath,
        environment: Environment,
        platform: Platform,
        tool: Tool,
        options: RequestOptions,
    }

    fn key(change: impl FnOnce(&mut Parts)) -> Digest {
        let mut parts = Parts {
            source: Execution::example().source,
            history: Digest::of(b"history"),
            upstream: Vec::new(),
            command: Command::new("cargo", ["test", "--lib"]),
            directory: "shop".parse().unwrap(),
            environment: [("API_TOKEN", "one"), ("RUSTFLAGS", "-g")].into_iter().collect(),
            platform: "linux-x86_64".parse().unwrap(),
            tool: Tool {
                name: "rustc".to_owned(),
                version: String::new(),
                digest: Digest::of(b"rustc"),
            },
            options: RequestOptions::default(),
        };
        change(&mut parts);
        let Parts {
            source,
            history,
            upstream,
            command,
            directory,
            environment,
            platform,
            tool,
            options,
        } = &parts;
        let (history, platform, toolchain) =
            (*history, *platform, &Toolchain::new(vec![tool.clone()]));
        Action { source, history, upstream, command, directory, environment, platform, toolchain }
            .key_with(&Environment::default(), options)
    }

    #[test]
    fn the_derivation_is_frozen() {
        let key = key(|_| ());
        assert_eq!(
            key.to_string(),
            "7c19ae1d18a491cde2bff0f1aa8be60b90278fa89b5b9ccc9ebd737891c4b8d1"
        );
        assert_eq!(ActionId::from(&key).as_str(), "act-7c19ae1d18a491cde2bff0f1");
    }

    #[test]
    fn changing_any_one_component_changes_the_key() {
        let changes: &[fn(&mut Parts)] = &[
            |_| (),
            |parts| parts.source.identity.digest = Digest::of(b"other"),
            |parts| parts.source.identity.provider = crate::Provider::Gin,
            |parts| parts.source.commit = "1".repeat(40).parse().ok(),
            |parts| parts.source.checkout.push('2'),
            |parts| parts.history = Digest::of(b"other"),
            |parts| parts.upstream.push(Digest::of(b"other")),
            |parts| parts.command.program = "rustc".to_owned(),
            |parts| parts.command.args = vec!["test --lib".to_owned()],
            |parts| parts.command.args.push("--target=wasm32-wasip1".to_owned()),
            |parts| parts.directory = RelativePath::root(),
            |parts| _ = parts.environment.0.insert("RUSTFLAGS".to_owned(), "-O".to_owned()),
            |parts| _ = parts.environment.0.remove("API_TOKEN"),
            |parts| parts.platform.os = crate::Os::Macos,
            |parts| parts.platform.arch = crate::Arch::Aarch64,
            |parts| _ = parts.options.plain_suites.insert("shop::cli".to_owned()),
            |parts| _ = parts.options.serial_suites.insert("shop::cli".to_owned()),
            |parts| parts.options.parallel = true,
            |parts| parts.options.failed = true,
            |parts| parts.options.changed = true,
            |parts| parts.tool.name.push('2'),
            |parts| parts.tool.digest = Digest::of(b"other"),
        ];
        assert_eq!(changes.iter().map(key).collect::<BTreeSet<_>>().len(), changes.len());
    }

    #[test]
    fn a_secrets_value_cannot_be_guessed_from_the_key() {
        assert_eq!(
            key(|parts| _ = parts.environment.0.insert("API_TOKEN".to_owned(), "two".to_owned())),
            key(|_| ())
        );
    }
}
