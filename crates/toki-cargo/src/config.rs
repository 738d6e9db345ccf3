//! Finds and merges Cargo's configuration: files, variables and `--config`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::{Environment, Result};
use toml::{Table, Value};

use crate::{
    document::{self, items, lookup},
    paths::normalize,
    variables::USER_HOME,
};

/// The configuration that a Cargo command will see.
#[derive(Debug)]
pub struct Config {
    directory: PathBuf,
    environment: Environment,
    /// The least important first: the files that Cargo finds, and then the `--config` arguments.
    layers: Vec<Layer>,
}

/// The settings of one file or one `--config` argument.
#[derive(Debug)]
struct Layer {
    table: Table,
    /// The folder that relative paths in it start from.
    base: PathBuf,
    origin: Origin,
}

/// Where a setting comes from. An included file has the origin of what includes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The file in Cargo's home, unless that is also one of the `.cargo` folders.
    CargoHome,
    /// The file in the `.cargo` folder of this folder.
    Folder(PathBuf),
    /// A `CARGO_…` variable.
    Variable,
    /// A `--config` argument, or the file that it names.
    Argument,
}

impl Origin {
    /// Whether the setting travels with a command whose source is the folder `root`. Other settings
    /// belong to the machine.
    pub(crate) fn travels_with(&self, root: &Path) -> bool {
        match self {
            Self::Folder(folder) => folder.starts_with(root),
            Self::Argument => true,
            Self::CargoHome | Self::Variable => false,
        }
    }
}

/// One definition of a configuration key.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// The value. A variable's is always a string.
    pub value: Value,
    /// The folder that a relative path in the value starts from.
    pub base: PathBuf,
    /// Where it is defined.
    pub origin: Origin,
}

impl Setting {
    /// Returns the value as an absolute path, if it is a string.
    pub fn path(&self) -> Option<PathBuf> {
        Some(normalize(&self.base.join(self.value.as_str()?)))
    }
}

/// Returns Cargo's home, for a command with this environment that starts in `directory`.
pub fn cargo_home(directory: &Path, environment: &Environment) -> Option<PathBuf> {
    let variable = |name| environment.get(name).filter(|value| !value.is_empty());
    (variable("CARGO_HOME").map(|home| directory.join(home)))
        .or_else(|| Some(Path::new(variable(USER_HOME)?).join(".cargo")))
}

/// Returns the configuration file in a `.cargo` folder or in Cargo's home. The older name wins.
pub fn config_file_in(folder: &Path) -> Option<PathBuf> {
    ["config", "config.toml"].iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

impl Config {
    /// Reads the files that Cargo finds from `directory`, given its complete environment.
    pub(crate) fn discover(directory: &Path, environment: Environment) -> Result<Self> {
        let mut folders: Vec<_> = (directory.ancestors())
            .map(|above| (above.join(".cargo"), Origin::Folder(above.to_owned())))
            .collect();
        if let Some(home) = cargo_home(directory, &environment)
            && folders.iter().all(|(folder, _)| *folder != home)
        {
            folders.push((home, Origin::CargoHome));
        }
        let mut config = Self { directory: directory.to_owned(), environment, layers: Vec::new() };
        for (folder, origin) in folders.iter().rev() {
            if let Some(file) = config_file_in(folder) {
                config.add_file(file, origin, &mut Vec::new())?;
            }
        }
        Ok(config)
    }

    /// Adds the values of `--config`, each a file or a `KEY=VALUE`, the least important first.
    pub(crate) fn with_arguments<'a>(
        mut self,
        arguments: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let (directory, origin) = (self.directory.clone(), Origin::Argument);
        for argument in arguments {
            let file = directory.join(argument);
            if file.is_file() {
                self.add_file(normalize(&file), &origin, &mut Vec::new())?;
            } else {
                let table = document::parse(argument, "a `--config` argument")?;
                self.add_includes(&table, &directory, &origin, &mut Vec::new())?;
                self.layers.push(Layer { table, base: directory.clone(), origin: origin.clone() });
            }
        }
        Ok(self)
    }

    /// Adds a file behind those that it includes, which it overrides.
    fn add_file(&mut self, file: PathBuf, origin: &Origin, seen: &mut Vec<PathBuf>) -> Result<()> {
        // Cargo refuses a cycle of includes; here it only has to end.
        if seen.contains(&file) {
            return Ok(());
        }
        let table = document::read(&file)?;
        let folder = file.parent().unwrap_or(&file).to_owned();
        seen.push(file);
        self.add_includes(&table, &folder, origin, seen)?;
        let base = folder.parent().unwrap_or(&folder).to_owned();
        self.layers.push(Layer { table, base, origin: origin.clone() });
        Ok(())
    }

    fn add_includes(
        &mut self,
        table: &Table,
        folder: &Path,
        origin: &Origin,
        seen: &mut Vec<PathBuf>,
    ) -> Result<()> {
        for include in items(table.get("include")) {
            let path = include.get("path").unwrap_or(include).as_str().map(|it| folder.join(it));
            if let Some(path) = path.filter(|path| path.is_file()) {
                self.add_file(normalize(&path), origin, seen)?;
            }
        }
        Ok(())
    }

    /// Returns the command's complete environment.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Returns what each file and `--config` argument sets, the least important first, with the
    /// folder that its relative paths start from.
    pub fn layers(&self) -> impl Iterator<Item = (&Path, &Table)> {
        self.layers.iter().map(|layer| (layer.base.as_path(), &layer.table))
    }

    /// Returns the most important definition of a dotted key, such as `["build", "target-dir"]`.
    pub fn get(&self, key: &[&str]) -> Option<Setting> {
        self.definitions(key).pop()
    }

    /// Returns the words that `cargo NAME` stands for, and where they are defined.
    ///
    /// A string replaces the definitions below it. Arrays are joined, and a variable's words are
    /// added to an array.
    pub(crate) fn alias(&self, name: &str) -> Option<(Vec<String>, Vec<Origin>)> {
        let (mut words, mut origins, mut is_array) = (Vec::new(), Vec::new(), false);
        for Setting { value, origin, .. } in self.definitions(&["alias", name]) {
            is_array &= value.is_array() || origin == Origin::Variable;
            if !is_array {
                (words, origins, is_array) = (Vec::new(), Vec::new(), value.is_array());
            }
            let split = value.as_str().into_iter().flat_map(str::split_whitespace);
            let listed = items(Some(&value)).filter_map(Value::as_str);
            words.extend(split.chain(listed).map(str::to_owned));
            origins.push(origin);
        }
        (!origins.is_empty()).then_some((words, origins))
    }

    /// Returns every definition of a key, the least important first: files, the variable, and
    /// `--config`. Cargo joins most lists, such as `rustflags`, in this order.
    pub fn definitions(&self, key: &[&str]) -> Vec<Setting> {
        let defined = |Layer { table, base, origin }: &Layer| {
            let value = lookup(table, key)?.clone();
            Some(Setting { value, base: base.clone(), origin: origin.clone() })
        };
        let name = format!("CARGO_{}", key.join("_").replace(['-', '.'], "_").to_uppercase());
        let variable = self.environment.get(&name).map(|text| Setting {
            value: text.into(),
            base: self.directory.clone(),
            origin: Origin::Variable,
        });
        let file_count = self.layers.partition_point(|layer| layer.origin != Origin::Argument);
        let (files, arguments) = self.layers.split_at(file_count);
        let arguments = arguments.iter().filter_map(defined);
        files.iter().filter_map(defined).chain(variable).chain(arguments).collect()
    }

    /// Returns the keys of a table, such as the triples and `cfg(…)` expressions under `["target"]`.
    pub fn keys(&self, key: &[&str]) -> BTreeSet<&str> {
        (self.layers.iter())
            .filter_map(|layer| lookup(&layer.table, key)?.as_table())
            .flat_map(|table| table.keys().map(String::as_str))
            .collect()
    }
}
