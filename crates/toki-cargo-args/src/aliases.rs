//! Expands configured aliases into a command line that means the same to Cargo without them.

use std::fmt;

use crate::{CargoArgs, GivenOption};

/// Cargo's own subcommands. It ignores an alias with one of these names.
pub const BUILT_IN_COMMANDS: &[&str] = &[
    "add",
    "bench",
    "build",
    "check",
    "clean",
    "config",
    "doc",
    "fetch",
    "fix",
    "generate-lockfile",
    "git-checkout",
    "help",
    "info",
    "init",
    "install",
    "locate-project",
    "login",
    "logout",
    "metadata",
    "new",
    "owner",
    "package",
    "pkgid",
    "publish",
    "read-manifest",
    "remove",
    "report",
    "run",
    "rustc",
    "rustdoc",
    "search",
    "test",
    "tree",
    "uninstall",
    "update",
    "vendor",
    "verify-project",
    "version",
    "yank",
];

/// The aliases that Cargo has unless the configuration redefines them.
const BUILT_IN_ALIASES: [&str; 6] = ["b", "c", "d", "r", "rm", "t"];

/// The options that may be repeated, and that lose their values before the subcommand when they
/// are also given after it.
const LIST_OPTIONS: [&str; 2] = ["--config", "-Z"];

/// Why an alias cannot be expanded. Cargo refuses it too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AliasError {
    /// The alias with this name expands to itself, directly or through others.
    Cycle(String),
    /// The alias with this name does not start with options and a subcommand.
    NoSubcommand(String),
}

impl fmt::Display for AliasError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cycle(name) => write!(f, "the Cargo alias {name:?} expands to itself"),
            Self::NoSubcommand(name) => write!(f, "the Cargo alias {name:?} names no subcommand"),
        }
    }
}

impl std::error::Error for AliasError {}

impl CargoArgs {
    /// Expands configured aliases recursively. `definition` returns the words of one, if it exists.
    ///
    /// Cargo's built-in aliases, such as `t`, are left as they are unless they are redefined.
    pub fn expand_aliases(
        &self,
        mut definition: impl FnMut(&str) -> Option<Vec<String>>,
    ) -> Result<Self, AliasError> {
        let mut expanded_names: Vec<String> = Vec::new();
        let mut current = self.clone();
        while !current.names_built_in_command()
            && let Some(name) = current.subcommand_name().map(str::to_owned)
            && let Some(mut words) = definition(&name)
        {
            if expanded_names.contains(&name) {
                return Err(AliasError::Cycle(name));
            }
            let is_malformed = words.is_empty() || words[0].starts_with('+');
            words.extend_from_slice(&current.words[current.name_index + 1..]);
            current = Self::parse(words);
            if is_malformed || current.subcommand_name().is_none() {
                return Err(AliasError::NoSubcommand(name));
            }
            expanded_names.push(name);
        }
        Ok(if expanded_names.is_empty() { current } else { self.joined_with(&current) })
    }

    pub(crate) fn names_built_in_command(&self) -> bool {
        self.subcommand_name().is_some_and(|name| BUILT_IN_COMMANDS.contains(&name))
    }

    /// Puts the words that precede this command's alias in front of the alias's last `expansion`.
    ///
    /// Cargo parses the two apart and then merges their global options, so joining the words as
    /// they are would repeat some options and lose others.
    fn joined_with(&self, expansion: &Self) -> Self {
        let is_alias =
            expansion.subcommand_name().is_some_and(|name| BUILT_IN_ALIASES.contains(&name));
        let is_overridden = |option: &GivenOption| {
            let is_repeated = |name: &&str| option.is(name) && expansion.has_after_subcommand(name);
            option.is_global
                && expansion.names_built_in_command()
                && LIST_OPTIONS.iter().any(is_repeated)
        };
        // Cargo ignores `-C` in an alias, and all global options of one that leads to another.
        let inner = expansion.without(|option| {
            option.is_global && (is_alias || option.is("-C") || is_overridden(option))
        });

        let is_duplicate = |option: &GivenOption| {
            let may_repeat = option.is("--verbose") || LIST_OPTIONS.iter().any(|it| option.is(it));
            !may_repeat && inner.options.iter().any(|it| it.is_global && it.spec == option.spec)
        };
        let outer = self.without(|option| is_overridden(option) || is_duplicate(option));
        let moved: Vec<_> = (self.options.iter().filter(|option| is_overridden(option)))
            .flat_map(|option| [Some(option.spelling.as_str()), option.value.as_deref()])
            .flatten()
            .collect();
        let inner = inner.inserting((inner.name_index + 1).min(inner.words.len()), &moved);
        Self::parse([outer.global_words(), &inner.words].concat())
    }
}
