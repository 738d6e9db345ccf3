//! Turns nextest's recording on, and finds the run in the folder where nextest stores them.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use toki_cargo::{CargoArgs, tool_home};
use toml::{Table, Value};

use super::{events::Event, recording};
use crate::{Run, records::Gap};

const STATE_VARIABLE: &str = "NEXTEST_STATE_DIR";

/// The folder in which nextest records the run.
pub(super) struct Store {
    folder: PathBuf,
    /// The user does not record runs, so the folder is the attempt's own.
    is_temporary: bool,
    /// The user's configuration of nextest with recording on. The run has it among its arguments.
    config_file: String,
}

impl Store {
    /// Writes the configuration in the hooks' folder. A user who records runs keeps their store.
    pub(super) fn enable(run: &Run<'_>, args: &CargoArgs, hooks: &Path) -> Result<Self, Gap> {
        let mut config = users_config(run, args)?;
        let was_allowed = switch_on(&mut config, "experimental", "record")
            || run.variable("NEXTEST_EXPERIMENTAL_RECORD").is_some_and(|value| value == "1");
        let was_enabled = switch_on(&mut config, "record", "enabled");
        let overrides = config.get_mut("overrides").and_then(Value::as_array_mut);
        for entry in overrides.into_iter().flatten() {
            if let Some(record) = entry.get_mut("record").and_then(Value::as_table_mut) {
                record.remove("enabled");
            }
        }
        let file = hooks.join("nextest.toml");
        fs::write(&file, config.to_string())
            .map_err(|error| format!("cannot write {}: {error}", file.display()))?;

        let users = users_store(run).filter(|_| was_allowed && was_enabled);
        Ok(Self {
            is_temporary: users.is_none(),
            folder: users.unwrap_or_else(|| hooks.join("state")),
            config_file: file.to_string_lossy().into_owned(),
        })
    }

    /// Returns the value for `--user-config-file`.
    pub(super) fn config_file(&self) -> &str {
        &self.config_file
    }

    pub(super) fn is_temporary(&self) -> bool {
        self.is_temporary
    }

    /// Returns the variable that makes nextest use this store, if it needs one.
    pub(super) fn variable(&self) -> Option<(String, Option<String>)> {
        let folder = self.folder.to_string_lossy().into_owned();
        self.is_temporary.then(|| (STATE_VARIABLE.to_owned(), Some(folder)))
    }

    /// Returns the run's folder. There may be others, such as those of a nextest that a test ran.
    pub(super) fn find_run(&self) -> Option<PathBuf> {
        let entries = |folder: PathBuf| {
            fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let mut runs = entries(self.folder.join("projects"))
            .flat_map(|project| entries(project.join("records").join("runs")));
        runs.find(|run| {
            let first = recording::events(run).ok().and_then(|mut events| events.next());
            matches!(first, Some(Ok(Event::RunStarted { cli_args })) if cli_args.contains(&self.config_file))
        })
    }
}

/// Sets `section.key` to true, and returns whether it already was.
fn switch_on(config: &mut Table, section: &str, key: &str) -> bool {
    let section = config.entry(section).or_insert_with(|| Table::new().into()).as_table_mut();
    section.and_then(|section| section.insert(key.to_owned(), true.into())) == Some(true.into())
}

/// Reads the user configuration that nextest would have read.
fn users_config(run: &Run<'_>, args: &CargoArgs) -> Result<Table, Gap> {
    let named = (args.value("--user-config-file").map(Path::new))
        .or(run.variable("NEXTEST_USER_CONFIG_FILE").map(Path::new));
    let file = match named {
        Some(name) if name == Path::new("none") => None,
        Some(name) => Some(real_path(run, name)),
        None => {
            let native = run.variable("APPDATA").filter(|_| cfg!(windows)).map(PathBuf::from);
            (native.into_iter().chain(tool_home(run.environment, "XDG_CONFIG_HOME", ".config")))
                .map(|folder| real_path(run, &folder).join("nextest").join("config.toml"))
                .find(|file| file.exists())
        }
    };
    let Some(file) = file else { return Ok(Table::new()) };
    (fs::read_to_string(&file).and_then(|text| text.parse().map_err(io::Error::other)))
        .map_err(|error| format!("cannot read {}: {error}", file.display()))
}

/// Returns the folder in which nextest would have stored the run.
fn users_store(run: &Run<'_>) -> Option<PathBuf> {
    let base = match cfg!(windows) {
        true => run.variable("LOCALAPPDATA").map(PathBuf::from),
        false => tool_home(run.environment, "XDG_STATE_HOME", ".local/state"),
    };
    let named = run.variable(STATE_VARIABLE).map(PathBuf::from);
    Some(real_path(run, &named.or(base.map(|base| base.join("nextest")))?))
}

/// Returns where this process finds a path that the command is given.
fn real_path(run: &Run<'_>, path: &Path) -> PathBuf {
    let path = run.mount.map_or_else(|| path.to_owned(), |mount| mount.outside(path));
    run.invocation.start().join(path)
}
