//! Finds and merges Cargo's configuration: files, variables and `--config`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::{Environment, Result};
use toml::{Table, Value};

use crate::{
    document::{self, items, lookup},
    paths::{normalize, program_path},
    sent_source::{SentFiles, SentSource},
    variables::USER_HOME,
};

/// The tables of Cargo's configuration that cannot alter what a build produces.
pub const INERT_TABLES: [&str; 12] = [
    "alias",
    "cache",
    "cargo-new",
    "credential-alias",
    "doc",
    "future-incompat-report",
    "http",
    "install",
    "net",
    "registries",
    "registry",
    "term",
];

/// The configuration that a Cargo command will see.
#[derive(Debug)]
pub struct Config {
    directory: PathBuf,
    environment: Environment,
    /// The least important first: the files that Cargo finds, and then the `--config` arguments.
    layers: Vec<Layer>,
    includes: Vec<Include>,
}

/// An entry of `include` whose file exists.
#[derive(Debug)]
pub(crate) struct Include {
    /// The folder that a relative `path` starts from.
    pub(crate) base: PathBuf,
    /// The path as it is written.
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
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

    /// Whether a worker that is sent `source` will find the setting too.
    pub(crate) fn is_sent_with(&self, source: SentSource<'_>) -> bool {
        let is_left_out = match (self, source.files) {
            (Self::Folder(folder), SentFiles::WorkingTree(is_left_out)) => {
                config_file_in(&folder.join(".cargo")).is_some_and(|file| is_left_out(&file))
            }
            _ => false,
        };
        self.travels_with(source.root) && !is_left_out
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

    /// Returns the program and the arguments that a string or an array names, as for a runner.
    pub fn command(&self) -> Option<Vec<String>> {
        let mut words: Vec<_> = match &self.value {
            Value::String(line) => line.split_whitespace().map(str::to_owned).collect(),
            Value::Array(items) => {
                items.iter().map(|item| item.as_str().map(str::to_owned)).collect::<Option<_>>()?
            }
            _ => return None,
        };
        let program = words.first_mut()?;
        *program = program_path(program, &self.base).to_str()?.to_owned();
        Some(words)
    }
}

/// Returns Cargo's home, for a command with this environment that starts in `directory`.
pub fn cargo_home(directory: &Path, environment: &Environment) -> Option<PathBuf> {
    let variable = |name| environment.get(name).filter(|value| !value.is_empty());
    (variable("CARGO_HOME").map(|home| directory.join(home)))
        .or_else(|| Some(Path::new(variable(USER_HOME)?).join(".cargo")))
}

/// The names of a configuration file, in the order in which Cargo tries them.
const FILE_NAMES: [&str; 2] = ["config", "config.toml"];

/// Returns the configuration file in a `.cargo` folder or in Cargo's home.
pub fn config_file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// Reads a configuration file, if it exists. If `source` is a commit, its files replace those of
/// the working tree.
fn read_file(file: &Path, source: Option<SentSource<'_>>) -> Result<Option<Table>> {
    if let Some(SentSource { root, files: SentFiles::Commit(read) }) = source
        && let Ok(path) = file.strip_prefix(root)
    {
        let parse = |bytes| document::parse(&String::from_utf8_lossy(bytes), file.display());
        return read(path)?.as_deref().map(parse).transpose();
    }
    file.is_file().then(|| document::read(file)).transpose()
}

impl Config {
    /// Reads the files that Cargo finds from `directory`, given its complete environment.
    pub(crate) fn discover(
        directory: &Path,
        environment: Environment,
        source: Option<SentSource<'_>>,
    ) -> Result<Self> {
        let mut folders: Vec<_> = (directory.ancestors())
            .map(|above| (above.join(".cargo"), Origin::Folder(above.to_owned())))
            .collect();
        if let Some(home) = cargo_home(directory, &environment)
            && folders.iter().all(|(folder, _)| *folder != home)
        {
            folders.push((home, Origin::CargoHome));
        }
        let directory = directory.to_owned();
        let mut config = Self { directory, environment, layers: Vec::new(), includes: Vec::new() };
        for (folder, origin) in folders.iter().rev() {
            for name in FILE_NAMES {
                if config.add_file(&folder.join(name), origin, source, &mut Vec::new())? {
                    break;
                }
            }
        }
        Ok(config)
    }

    /// Adds the values of `--config`, each a file or a `KEY=VALUE`, the least important first.
    pub(crate) fn with_arguments<'a>(
        mut self,
        arguments: impl Iterator<Item = &'a str>,
        source: Option<SentSource<'_>>,
    ) -> Result<Self> {
        let (directory, origin) = (self.directory.clone(), Origin::Argument);
        for argument in arguments {
            if !self.add_file(&directory.join(argument), &origin, source, &mut Vec::new())? {
                let table = document::parse(argument, "a `--config` argument")?;
                self.add_includes(&table, &directory, &origin, source, &mut Vec::new())?;
                self.layers.push(Layer { table, base: directory.clone(), origin: origin.clone() });
            }
        }
        Ok(self)
    }

    /// Adds a file after those that it includes, which it overrides. Returns whether it exists.
    fn add_file(
        &mut self,
        file: &Path,
        origin: &Origin,
        source: Option<SentSource<'_>>,
        seen: &mut Vec<PathBuf>,
    ) -> Result<bool> {
        let file = normalize(file);
        // Cargo refuses a cycle of includes; here it only has to end.
        if seen.contains(&file) {
            return Ok(true);
        }
        let Some(table) = read_file(&file, source)? else { return Ok(false) };
        let folder = file.parent().unwrap_or(&file).to_owned();
        seen.push(file);
        self.add_includes(&table, &folder, origin, source, seen)?;
        let base = folder.parent().unwrap_or(&folder).to_owned();
        self.layers.push(Layer { table, base, origin: origin.clone() });
        Ok(true)
    }

    fn add_includes(
        &mut self,
        table: &Table,
        folder: &Path,
        origin: &Origin,
        source: Option<SentSource<'_>>,
        seen: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let paths = items(table.get("include"))
            .filter_map(|include| include.get("path").unwrap_or(include).as_str());
        for path in paths {
            if self.add_file(&folder.join(path), origin, source, seen)? {
                let (base, origin) = (folder.to_owned(), origin.clone());
                self.includes.push(Include { base, path: path.into(), origin });
            }
        }
        Ok(())
    }

    /// Returns the files that were read because an `include` names them.
    pub(crate) fn includes(&self) -> &[Include] {
        &self.includes
    }

    /// Returns a `.cargo` folder that Cargo reads only because it lies above `folder`, and so would
    /// miss if it saw `folder` directly below the root.
    pub fn inherited_by(&self, folder: &Path) -> Option<PathBuf> {
        let home = cargo_home(&self.directory, &self.environment);
        self.layers.iter().find_map(|layer| match &layer.origin {
            Origin::Folder(above) if !above.starts_with(folder) && above.parent().is_some() => {
                Some(above.join(".cargo")).filter(|found| Some(found) != home.as_ref())
            }
            _ => None,
        })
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

    /// Returns the dotted key and the value of each setting that comes from a file outside `source` and
    /// can alter a run, the least important first.
    pub fn machine_settings(&self, source: &Path) -> Vec<(String, String)> {
        let mut settings = Vec::new();
        for layer in self.layers.iter().filter(|layer| !layer.origin.travels_with(source)) {
            for (name, value) in &layer.table {
                // An alias decides which command runs, and `doc` what `cargo doc` writes. The files
                // of `include` are layers themselves.
                let is_inert = INERT_TABLES.contains(&name.as_str()) || name == "include";
                if !is_inert || name == "alias" || name == "doc" {
                    flatten(name.clone(), value, &mut settings);
                }
            }
        }
        settings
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

/// Adds the value at the dotted `key` to `settings` or, if it is a table, every value below it.
fn flatten(key: String, value: &Value, settings: &mut Vec<(String, String)>) {
    let Some(table) = value.as_table() else { return settings.push((key, value.to_string())) };
    for (name, value) in table {
        flatten(format!("{key}.{name}"), value, settings);
    }
}
