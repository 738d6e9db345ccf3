//! Looks variables up in a command's complete environment, as the command and its tools will.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use toki_model::Environment;

/// The variable that names the user's home folder.
pub(crate) const USER_HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

/// Returns the last value given to `name`. On Windows, names ignore case.
pub fn variable<'a>(environment: &'a [(OsString, OsString)], name: &str) -> Option<&'a OsStr> {
    let matches = |key: &OsStr| key == name || cfg!(windows) && key.eq_ignore_ascii_case(name);
    environment.iter().rfind(|(key, _)| matches(key)).map(|(_, value)| value.as_os_str())
}

/// Returns the folder that a variable such as `RUSTUP_HOME` names, or else the folder `default` in
/// the user's home. An empty variable counts as unset.
pub fn tool_home(
    environment: &[(OsString, OsString)],
    name: &str,
    default: &str,
) -> Option<PathBuf> {
    let folder = |name| variable(environment, name).filter(|it| !it.is_empty()).map(Path::new);
    folder(name).map(Path::to_owned).or_else(|| Some(folder(USER_HOME)?.join(default)))
}

/// Converts an environment to text, replacing whatever is not Unicode.
pub fn environment_as_text(environment: &[(OsString, OsString)]) -> Environment {
    (environment.iter())
        .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()))
        .collect()
}
