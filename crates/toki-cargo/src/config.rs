//! Finds and merges Cargo's configuration: files, variables and `--config`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::{Environment, Result};
use toml::{Table, Value};

use crate::{
    document::{self, items, lookup, normalize},
    option_values,
};

/// The configuration that a Cargo command would see.
pub struct Config {
    directory: PathBuf,
    environment: Environment,
    /// From files, the least important first.
    found: Vec<Layer>,
    /// From `--config`, likewise. Variables rank between the two.
    given: Vec<Layer>,
    files: Vec<PathBuf>,
}

struct Layer {
    table: Table,
    base: PathBuf,
}

/// A value, and the folder that a relative path in it starts from.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// A variable's value is always a string.
    pub value: Value,
    pub base: PathBuf,
}

impl Setting {
    pub fn path(&self) -> Option<PathBuf> {
        Some(normalize(&self.base.join(self.value.as_str()?)))
    }
}

/// Cargo's home, for a command with this environment that starts in `directory`.
pub fn cargo_home(directory: &Path, environment: &Environment) -> Option<PathBuf> {
    let variable = |name| environment.get(name).filter(|value| !value.is_empty());
    let user_home = || variable(if cfg!(windows) { "USERPROFILE" } else { "HOME" });
    (variable("CARGO_HOME").map(|home| directory.join(home)))
        .or_else(|| Some(Path::new(user_home()?).join(".cargo")))
}

/// The configuration file in a `.cargo` folder or Cargo's home. The older name wins.
pub fn config_file_in(folder: &Path) -> Option<PathBuf> {
    ["config", "config.toml"].iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

impl Config {
    /// The configuration of a Cargo command with this complete environment and these arguments.
    pub fn load(directory: &Path, environment: &Environment, args: &[String]) -> Result<Self> {
        let mut folders: Vec<_> = directory.ancestors().map(|above| above.join(".cargo")).collect();
        folders.extend(cargo_home(directory, environment).filter(|home| !folders.contains(home)));

        let (mut found, mut given, mut files) = (Vec::new(), Vec::new(), Vec::new());
        for file in folders.iter().rev().filter_map(|folder| config_file_in(folder)) {
            add_file(file, &mut found, &mut files, 0)?;
        }
        for argument in option_values(args, "--config") {
            let file = directory.join(argument);
            if file.is_file() {
                add_file(normalize(&file), &mut given, &mut files, 0)?;
            } else {
                let table = document::parse(argument, "a `--config` argument")?;
                given.push(Layer { table, base: directory.to_owned() });
            }
        }
        let (directory, environment) = (directory.to_owned(), environment.clone());
        Ok(Self { directory, environment, found, given, files })
    }

    /// Every file that was read, included ones too.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// What each file and `--config` argument sets, the least important first, with the folder
    /// that its relative paths start from.
    pub fn layers(&self) -> impl Iterator<Item = (&Path, &Table)> {
        self.found.iter().chain(&self.given).map(|layer| (layer.base.as_path(), &layer.table))
    }

    /// The most important definition of a dotted key, such as `["build", "target-dir"]`.
    pub fn get(&self, key: &[&str]) -> Option<Setting> {
        self.definitions(key).pop()
    }

    /// The words that `cargo NAME` stands for, if the configuration defines it.
    pub fn alias(&self, name: &str) -> Option<Vec<String>> {
        Some(match self.get(&["alias", name])?.value {
            Value::Array(words) => {
                words.iter().filter_map(Value::as_str).map(str::to_owned).collect()
            }
            line => line.as_str()?.split_whitespace().map(str::to_owned).collect(),
        })
    }

    /// Every definition of a key, the least important first. Cargo joins most lists, such as
    /// `rustflags`, in this order.
    pub fn definitions(&self, key: &[&str]) -> Vec<Setting> {
        let defined = |layer: &Layer| {
            Some(Setting { value: lookup(&layer.table, key)?.clone(), base: layer.base.clone() })
        };
        let name = format!("CARGO_{}", key.join("_").replace(['-', '.'], "_").to_uppercase());
        let variable = (self.environment.get(&name))
            .map(|text| Setting { value: text.into(), base: self.directory.clone() });
        let given = self.given.iter().filter_map(defined);
        self.found.iter().filter_map(defined).chain(variable).chain(given).collect()
    }

    /// The keys of a table, such as the triples and `cfg(…)` expressions under `["target"]`.
    pub fn keys(&self, key: &[&str]) -> BTreeSet<&str> {
        (self.found.iter().chain(&self.given))
            .filter_map(|layer| lookup(&layer.table, key)?.as_table())
            .flat_map(|table| table.keys().map(String::as_str))
            .collect()
    }
}

/// Adds a file behind those that it includes, which it overrides.
fn add_file(
    file: PathBuf,
    layers: &mut Vec<Layer>,
    files: &mut Vec<PathBuf>,
    depth: u8,
) -> Result<()> {
    // Cargo refuses a cycle of includes; here it only has to end.
    if depth > 0 && files.contains(&file) {
        return Ok(());
    }
    let table = document::read(&file)?;
    let folder = file.parent().unwrap_or(&file).to_owned();
    files.push(file);
    for include in items(table.get("include")) {
        let path = include.get("path").unwrap_or(include).as_str().map(|path| folder.join(path));
        if let Some(path) = path.filter(|path| path.is_file()) {
            add_file(normalize(&path), layers, files, depth.saturating_add(1))?;
        }
    }
    layers.push(Layer { table, base: folder.parent().unwrap_or(&folder).to_owned() });
    Ok(())
}
