//! Finds the runners that the user configured, so that Toki's can stand in front of each.
//!
//! Toki overrides every one under its own key and adds one for all other targets, so that Cargo
//! chooses among them as it would have.

use std::collections::BTreeSet;

use cargo_platform::{Cfg, CfgExpr};
use toki_cargo::Config;

use crate::{Run, records::Gap};

#[derive(Clone)]
pub(super) struct Runner {
    /// A triple or `cfg(…)` expression under `[target]`.
    pub(super) key: String,
    /// The user's program and its arguments; empty if there is none.
    pub(super) words: Vec<String>,
    pub(super) form: Form,
}

/// How Toki overrides a runner: in kind, because Cargo refuses a string over an array or the
/// reverse, and older releases let a variable win over a file given with `--config`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    String,
    Array,
    Variable,
}

impl Runner {
    /// The variable that sets the runner of a triple.
    pub(super) fn variable(triple: &str) -> String {
        format!("CARGO_TARGET_{}_RUNNER", triple.replace(['-', '.'], "_").to_uppercase())
    }
}

/// The runner for targets that the user gave none, and then the user's. `triples` are those that
/// the command builds for, the host's included. Paths are as the command sees them.
pub(super) fn configured(
    run: &Run<'_>,
    config: &Config,
    triples: &BTreeSet<&str>,
) -> Result<Vec<Runner>, Gap> {
    let mut runners = Vec::new();
    for key in config.keys(&["target"]).union(triples) {
        let definitions = config.definitions(&["target", key, "runner"]);
        let Some(setting) = definitions.last() else { continue };
        let mut words =
            setting.command().ok_or_else(|| format!("`target.{key}.runner` is malformed"))?;
        words[0] = run.seen(words[0].as_ref()).to_string_lossy().into_owned();
        let is_array = definitions.iter().any(|setting| setting.value.is_array());
        let form = match config.environment().get(&Runner::variable(key)) {
            _ if is_array => Form::Array,
            Some(value) if setting.value.as_str() == Some(value) => Form::Variable,
            _ => Form::String,
        };
        runners.push(Runner { key: (*key).to_owned(), words, form });
    }

    // Two `cfg(…)` runners may not both match, and one for a triple wins over either.
    let conditions =
        runners.iter().filter_map(|runner| runner.key.strip_prefix("cfg(")?.strip_suffix(')'));
    let key = format!("cfg(not(any({})))", conditions.collect::<Vec<_>>().join(", "));
    runners.insert(0, Runner { key, words: Vec::new(), form: Form::String });
    Ok(runners)
}

/// Finds other ways to override arrays, since Cargo often joins two where it should replace one.
///
/// A triple's runner yields to a variable, and a `cfg(…)` runner to one for the triple. `cfg_of`
/// gives what `rustc --print cfg` prints for a triple.
pub(super) fn without_arrays(
    runners: Vec<Runner>,
    triples: &BTreeSet<&str>,
    cfg_of: impl Fn(&str) -> Result<String, Gap>,
) -> Result<Vec<Runner>, Gap> {
    let (arrays, mut runners): (Vec<_>, _) =
        runners.into_iter().partition(|runner| runner.form == Form::Array);
    for &triple in triples {
        if let Some(own) = arrays.iter().find(|runner| runner.key == triple) {
            runners.push(Runner { form: Form::Variable, ..own.clone() });
        } else if arrays.iter().any(|runner| runner.key.starts_with("cfg("))
            && runners.iter().all(|runner| runner.key != triple)
        {
            let cfg: Vec<Cfg> =
                cfg_of(triple)?.lines().filter_map(|line| line.parse().ok()).collect();
            let matching =
                arrays.iter().find(|runner| CfgExpr::matches_key(&runner.key, &cfg)).cloned();
            runners.extend(matching.map(|runner| Runner {
                key: triple.to_owned(),
                form: Form::String,
                ..runner
            }));
        }
    }
    Ok(runners)
}
