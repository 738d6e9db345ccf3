//! Finds the runners that the user configured, so that Toki's can stand in front of each.
//!
//! Toki overrides every one under its own key and adds one for all other targets. Cargo then
//! chooses among them as it would have, and Toki never has to evaluate a `cfg(…)` itself.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_cargo::{Config, Setting, config_file_in};
use toki_model::Environment;
use toml::Value;

use crate::collector::Gap;

pub(super) struct Runner {
    /// A triple or `cfg(…)` expression under `[target]`.
    pub(super) key: String,
    /// The user's program and its arguments; empty if there is none.
    pub(super) words: Vec<String>,
    /// Cargo refuses to override an array with a string, or a string with an array.
    pub(super) is_array: bool,
    /// The configuration file that it comes from, if that is in a usual place.
    pub(super) file: Option<PathBuf>,
}

/// The runner for targets that the user gave none, and then the user's. `targets` are the triples
/// that the command builds for.
pub(super) fn runners(
    config: &Config,
    environment: &Environment,
    targets: &BTreeSet<String>,
) -> Result<Vec<Runner>, Gap> {
    let mut keys: BTreeSet<_> = config.keys(&["target"]).into_iter().map(str::to_owned).collect();
    for (name, _) in environment.iter() {
        let triple =
            name.strip_prefix("CARGO_TARGET_").and_then(|rest| rest.strip_suffix("_RUNNER"));
        keys.extend(triple.map(|triple| triple_of_variable(triple, targets)));
    }

    let mut runners = Vec::new();
    for key in keys {
        let definitions = config.definitions(&["target", &key, "runner"]);
        let Some(setting) = definitions.last() else { continue };
        let words = words(setting).ok_or_else(|| format!("`target.{key}.runner` is malformed"))?;
        let is_array = definitions.iter().any(|setting| setting.value.is_array());
        let file = config_file_in(&setting.base.join(".cargo"));
        runners.push(Runner { key, words, is_array, file });
    }

    // Two `cfg(…)` runners may not both match, and one for a triple wins over either.
    let conditions =
        runners.iter().filter_map(|runner| runner.key.strip_prefix("cfg(")?.strip_suffix(')'));
    let key = format!("cfg(not(any({})))", conditions.collect::<Vec<_>>().join(", "));
    runners.insert(0, Runner { key, words: Vec::new(), is_array: false, file: None });
    Ok(runners)
}

/// A variable's name has `_` for each `-` and `.`. If the triple is none that the command names,
/// only a host's can matter, and among those only `x86_64` has a `_` of its own.
fn triple_of_variable(spelling: &str, targets: &BTreeSet<String>) -> String {
    let named = targets
        .iter()
        .find(|triple| triple.replace(['-', '.'], "_").eq_ignore_ascii_case(spelling));
    named
        .cloned()
        .unwrap_or_else(|| spelling.to_lowercase().replace('_', "-").replace("x86-64", "x86_64"))
}

fn words(setting: &Setting) -> Option<Vec<String>> {
    let mut words: Vec<_> = match &setting.value {
        Value::String(line) => line.split_whitespace().map(str::to_owned).collect(),
        Value::Array(items) => {
            items.iter().map(|item| item.as_str().map(str::to_owned)).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let program = words.first_mut()?;
    *program = resolve(program, &setting.base).to_str()?.to_owned();
    Some(words)
}

/// A program as Cargo's configuration names it: a bare name is looked up in `PATH`.
pub(super) fn resolve(program: &str, base: &Path) -> PathBuf {
    if program.contains(std::path::is_separator) { base.join(program) } else { program.into() }
}
