//! The form that `login.json` has after a login over SSH.

use std::fs;

use serde::{Deserialize, Serialize, de::IgnoredAny};
use toki_model::{Code, Problem, Result};

use super::destination::Destination;
use crate::home::Home;

/// The version of the format. Version 1 is a credential. A Toki that knows only that one refuses
/// this file, and so does not run commands on its own machine by mistake.
const VERSION: u32 = 2;

/// The contents of the file. It has no secret: each tunnel gets the credential anew.
#[derive(Serialize, Deserialize)]
struct LoginFile<T> {
    version: u32,
    ssh: T,
}

/// Whether the home's login is one over SSH, in a format that this release reads.
pub(crate) fn is_logged_in(home: &Home) -> bool {
    read(home).is_some()
}

/// Returns the file's bytes, if it holds such a login.
fn read(home: &Home) -> Option<Vec<u8>> {
    let bytes = fs::read(home.login()).ok()?;
    let file: LoginFile<IgnoredAny> = serde_json::from_slice(&bytes).ok()?;
    (file.version == VERSION).then_some(bytes)
}

/// Returns the machine that the home is logged in to.
pub(crate) fn load_login(home: &Home) -> Result<Destination> {
    let (path, hint) = (home.login(), "run `toki login ssh://HOST`");
    let bytes =
        read(home).ok_or_else(|| Problem::new(Code::Unauthenticated, "the login is gone", hint))?;
    serde_json::from_slice(&bytes).map(|LoginFile { ssh, .. }| ssh).map_err(|error| {
        Problem::new(Code::StateCorrupt, format!("{} is damaged: {error}", path.display()), hint)
    })
}

/// Replaces the home's login, of either kind.
pub(crate) fn save_login(home: &Home, destination: &Destination) -> Result<()> {
    let json = serde_json::to_vec_pretty(&LoginFile { version: VERSION, ssh: destination });
    toki_blob::replace(&home.login(), &json.map_err(Problem::internal)?)
}
