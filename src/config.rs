//! Reads `toki.toml`, which holds a repository's defaults for its runs.

mod keys;
mod quarantine;
mod value;

use std::{fs, io, path::Path};

use toki_model::{Code, IoContext, Problem, Result, decode_text};
use toki_run::SourceConfig;
use toml::{Spanned, de::DeTable};

pub(crate) use self::keys::{KEYS, template};
use self::value::{ParseError, Value, parse_bool, parse_list, parse_one};
use crate::cli::{RunOptions, Size, nearest};

/// The name of the file, at the repository's root.
pub(crate) const FILE: &str = "toki.toml";

/// The contents of `toki.toml`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Config {
    /// The run options that apply where the command line gives none. Their paths are absolute.
    pub(crate) defaults: RunOptions,
    /// Patterns for the names of variables to send when they are set.
    pub(crate) env: Vec<globset::Glob>,
    /// Patterns for the names of variables to send when they are set, for the tests alone.
    pub(crate) runtime_env: Vec<globset::Glob>,
    /// Patterns for the names of variables that are left behind on purpose.
    pub(crate) local_env: Vec<globset::Glob>,
    /// The custom commands that the background worker may run.
    pub(crate) allow: Vec<toki_model::CommandPrefix>,
    /// The tests that are known to fail.
    pub(crate) quarantine: Vec<toki_model::QuarantineEntry>,
    /// The settings for what a snapshot holds.
    pub(crate) source: SourceConfig,
}

impl Config {
    /// Reads the file in the folder `root`. If there is none, returns the defaults.
    pub(crate) fn load(root: &Path) -> Result<Self> {
        let path = root.join(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.at("read", &path)?,
        };
        let text = decode_text(&bytes).map_err(|why| {
            let message = format!("{} cannot be read: {why}", path.display());
            Problem::new(Code::InvalidConfiguration, message, "save it as UTF-8")
        })?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut config = Self::parse(&text).map_err(|ParseError { at, message, hint }| {
            let line = text.bytes().take(at.start).filter(|&byte| byte == b'\n').count() + 1;
            Problem::new(
                Code::InvalidConfiguration,
                format!("{}, line {line}: {message}", path.display()),
                hint,
            )
        })?;
        for path in
            [&mut config.defaults.require_tests, &mut config.defaults.out].into_iter().flatten()
        {
            *path = root.join(&*path);
        }
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self, ParseError> {
        let table = DeTable::parse(text).map_err(|error| ParseError {
            at: error.span().unwrap_or_default(),
            message: error.message().trim().to_owned(),
            hint: "correct it; text goes in straight quotes, as in timeout = \"10m\"".to_owned(),
        })?;
        let mut config = Self::default();
        for (key, value) in table.get_ref() {
            config.set(key, value)?;
        }
        Ok(config)
    }

    /// Applies one entry of the file. In a key, `_` is accepted for `-`.
    fn set(&mut self, key: &Spanned<impl AsRef<str>>, value: &Value<'_>) -> Result<(), ParseError> {
        let name = key.get_ref().as_ref();
        let defaults = &mut self.defaults;
        let set = match name.replace('_', "-").as_str() {
            "project" => parse_one(value).map(|read| defaults.project = Some(read)),
            "env" => parse_list(value).map(|read| self.env = read),
            "runtime-env" => parse_list(value).map(|read| self.runtime_env = read),
            "local-env" => parse_list(value).map(|read| self.local_env = read),
            "allow" => parse_list(value).map(|read| self.allow = read),
            "keep" => parse_list(value).map(|read| defaults.keep = read),
            "fixed-path" => parse_bool(value).map(|read| defaults.no_fixed_path = !read),
            "include" => parse_list(value).map(|read| self.source.include = read),
            "verbatim" => parse_list(value).map(|read| self.source.verbatim = read),
            "history" => parse_bool(value).map(|read| self.source.history = read),
            "worker" => parse_one(value).map(|read| defaults.worker = Some(read)),
            "platform" => parse_list(value).map(|read| defaults.platform = read),
            "timeout" => parse_one(value).map(|read| defaults.timeout = Some(read)),
            "queue-timeout" => parse_one(value).map(|read| defaults.queue_timeout = Some(read)),
            "cpus" => parse_one(value).map(|read| defaults.cpus = Some(read)),
            "memory" => parse_one(value).map(|read| defaults.memory = Some(read)),
            "tasks" => parse_one(value).map(|read| defaults.tasks = Some(read)),
            "fresh" => parse_bool(value).map(|read| defaults.fresh = read),
            "warm" => parse_bool(value).map(|read| defaults.warm = read),
            "toolchain-digest" => {
                parse_one(value).map(|read| defaults.toolchain_digest = Some(read))
            }
            "artifact" => parse_list(value).map(|read| defaults.artifact = read),
            "pull" => parse_bool(value).map(|read| defaults.pull = read),
            "out" => parse_one(value).map(|read| defaults.out = Some(read)),
            "require-tests" | "select" if defaults.require_tests.is_some() => {
                Err("`require-tests` and `select` are one key, which is set twice".to_owned())
            }
            "require-tests" | "select" => {
                parse_one(value).map(|read| defaults.require_tests = Some(read))
            }
            "plain-suites" => parse_list(value).map(|read| defaults.plain_suites = read),
            "parallel" => parse_bool(value).map(|read| defaults.parallel = read),
            "shards" => parse_one(value).map(|read| defaults.shards = Some(read)),
            "serial-suites" => parse_list(value).map(|read| defaults.serial_suites = read),
            "quarantine" => return quarantine::parse(value).map(|read| self.quarantine = read),
            "failed" | "changed" | "allow-quarantined" => {
                return Err(ParseError {
                    at: key.span(),
                    message: format!("`{name}` is no key, so that no file can turn CI green"),
                    hint: format!("take the line out, and give --{name} on the command line"),
                });
            }
            "allow-no-tests" => parse_bool(value).map(|read| defaults.allow_no_tests = read),
            "max-files" => parse_one(value).map(|read| self.source.max_files = Some(read)),
            "max-size" => parse_one(value).map(|Size(bytes)| self.source.max_bytes = Some(bytes)),
            _ => {
                let hint = format!(
                    "the nearest known key is `{}`",
                    nearest(name, KEYS.iter().map(|key| key.name)).0
                );
                return Err(ParseError {
                    at: key.span(),
                    message: format!("unknown key {name:?}"),
                    hint,
                });
            }
        };
        let both = self.defaults.fresh && self.defaults.warm;
        set.and_then(|()| {
            if both { Err("`fresh` and `warm` exclude each other".to_owned()) } else { Ok(()) }
        })
        .map_err(|why| ParseError {
            at: value.span(),
            message: format!("`{name}` cannot be used: {why}"),
            hint: "correct it, or take the line out".to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(bytes: impl AsRef<[u8]>) -> Result<Config> {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join(FILE), bytes).unwrap();
        Config::load(root.path())
    }

    #[test]
    fn the_encoding_and_line_endings_make_no_difference() {
        let text =
            "project = \"café\"\nqueue_timeout = \"10m\" # long\ninclude = [\n  \"data/*\",\n]\n";
        let expected = load(text).unwrap();
        assert_eq!(expected.defaults.project, "café".parse().ok());
        let utf16: Vec<u8> =
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in
            [format!("\u{feff}{text}").into_bytes(), text.replace('\n', "\r\n").into_bytes(), utf16]
        {
            assert_eq!(load(saved).unwrap(), expected);
        }
    }

    #[test]
    fn an_unknown_key_gets_its_line_and_the_nearest_known_one() {
        let problem = load("history = true\n\ntimout = \"5m\"\n").unwrap_err();
        assert!(
            problem.message.ends_with("toki.toml, line 3: unknown key \"timout\""),
            "{problem}"
        );
        assert_eq!(problem.hint, "the nearest known key is `timeout`");
    }

    #[test]
    fn the_template_sets_nothing_until_a_line_is_uncommented() {
        assert_eq!(load(template()).unwrap(), Config::default());
        for key in KEYS.iter().map(|key| key.name) {
            let set = load(template().replace(&format!("#{key} ="), &format!("{key} =")));
            assert_ne!(set.unwrap(), Config::default(), "{key}");
        }
    }

    #[test]
    fn every_key_that_a_hint_can_name_is_known() {
        for key in KEYS.iter().map(|key| key.name) {
            let problem = load(format!("{key} = {{}}")).unwrap_err();
            assert!(problem.message.contains(&format!("`{key}` cannot be used")), "{problem}");
        }
    }
}
