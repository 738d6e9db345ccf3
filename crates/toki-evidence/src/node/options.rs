//! Finds which of Node's options are on, from every place in which a user can set one.

use std::{collections::HashMap, fs};

use serde_json::Value;

use crate::Run;

/// Whether each long option that was given is on, by its name without dashes.
#[derive(Default)]
pub(super) struct Options(HashMap<String, bool>);

impl Options {
    pub(super) fn of(run: &Run<'_>) -> Self {
        let variable = run.variable("NODE_OPTIONS").map(|value| value.to_string_lossy());
        let read = |file: &str| fs::read_to_string(run.invocation.start().join(file)).ok();
        Self::from_sources(&run.invocation.command().args, variable.as_deref(), read)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.get(name) == Some(&true)
    }

    /// Reads a configuration file, `NODE_OPTIONS` and the arguments, each of which overrides the last.
    fn from_sources(
        args: &[String],
        variable: Option<&str>,
        read: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let (mut config, mut from_env_file) = (None, None);
        for (name, value) in long_options(args) {
            match &*name {
                "experimental-default-config-file" => config = config.or(Some("node.config.json")),
                "experimental-config-file" => config = value,
                "env-file" | "env-file-if-exists" => {
                    let text = value.and_then(&read).unwrap_or_default();
                    from_env_file = node_options_in(&text).or(from_env_file);
                }
                _ => {}
            }
        }
        let mut options = Self::default();
        if let Some(config) = config.and_then(read).and_then(|text| text.parse().ok()) {
            options.add_config(&config);
        }
        let variable = variable.or(from_env_file.as_deref()).unwrap_or_default();
        let words = variable.split_whitespace().map(|word| word.replace('"', ""));
        options.add_words(&Vec::from_iter(words));
        options.add_words(args);
        options
    }

    fn add_words(&mut self, words: &[String]) {
        for (name, _) in long_options(words) {
            match name.strip_prefix("no-") {
                Some(name) => self.0.insert(name.to_owned(), false),
                None => self.0.insert(name, true),
            };
        }
    }

    /// Options are grouped in sections, and one named after an option turns that on.
    fn add_config(&mut self, config: &Value) {
        for (section, options) in config.as_object().into_iter().flatten() {
            self.0.entry(section.clone()).or_insert(true);
            for (name, value) in options.as_object().into_iter().flatten() {
                self.0.insert(name.clone(), *value != Value::Bool(false));
            }
        }
    }
}

/// Returns each long option before `--`, with the word that is its value if it takes one.
fn long_options(words: &[String]) -> impl Iterator<Item = (String, Option<&str>)> {
    let own = words.iter().enumerate().take_while(|(_, word)| *word != "--");
    own.filter_map(|(at, word)| {
        let option = word.strip_prefix("--")?;
        let (name, value) = match option.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (option, words.get(at + 1).map(String::as_str)),
        };
        Some((name.replace('_', "-"), value))
    })
}

/// Returns the value that an environment file gives `NODE_OPTIONS`.
fn node_options_in(text: &str) -> Option<String> {
    text.lines().rev().find_map(|line| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let value = value.trim();
        let value = match value.chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => value.split(quote).nth(1),
            _ => value.split('#').next(),
        };
        value.filter(|_| name.trim() == "NODE_OPTIONS").map(str::to_owned)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_source_to_name_an_option_decides() {
        let read = |file: &str| {
            Some(match file {
                "node.config.json" => r#"{"nodeOptions": {"permission": true}}"#.to_owned(),
                "off.json" => r#"{"nodeOptions": {"permission": false}}"#.to_owned(),
                "on.env" => "A=1\nexport NODE_OPTIONS='--permission' # why".to_owned(),
                "off.env" => "# NODE_OPTIONS=--permission\nNODE_OPTIONS= # --permission".to_owned(),
                _ => return None,
            })
        };
        for (args, variable, expected) in [
            ("--test", None, false),
            ("--test --permission", None, true),
            ("--test -- --permission", None, false),
            ("--test", Some("--no-warnings \"--permission\""), true),
            ("--test --no-permission", Some("--permission"), false),
            ("--test --experimental_default_config_file", None, true),
            ("--test --experimental-config-file off.json", None, false),
            ("--test --experimental-config-file=absent.json", None, false),
            ("--test --env-file=on.env", None, true),
            ("--test --env-file=on.env", Some("--no-warnings"), false),
            ("--test --env-file on.env --env-file off.env", None, false),
        ] {
            let words = Vec::from_iter(args.split(' ').map(str::to_owned));
            let options = Options::from_sources(&words, variable, read);
            assert_eq!(options.has("permission"), expected, "{args} {variable:?}");
        }
    }
}
