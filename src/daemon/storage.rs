//! Locates a coordinator's ledger and blobs, for the commands that access them directly.

use std::{fs, io, path};

use clap::CommandFactory;
use serde::{Deserialize, Serialize};
use toki_coordinator::{BlobLocation, Storage};
use toki_ledger::Location;
use toki_model::{Code, IoContext, Problem, Result};

use super::config_file;
use crate::{
    cli::{BlobOptions, CoordinatorOptions, StateOptions},
    home::CoordinatorFolder,
};

const HINT: &str = "pass the --database and --blobs that the coordinator is started with";

/// The contents of `storage.json`: the locations that the coordinator last started with. It
/// contains no password.
#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
pub(super) enum LastStorage {
    #[serde(rename = "storage/v1")]
    V1 { database: String, blobs: String },
}

impl LastStorage {
    pub(super) fn of(database: &Location, blobs: &BlobLocation) -> Result<Self> {
        let absolute = |path| path::absolute(path).at("find", path);
        let database = match database {
            Location::Sqlite(file) => absolute(file)?.display().to_string(),
            server => server.to_string(),
        };
        let blobs = match blobs {
            BlobLocation::Folder(folder) => absolute(folder)?.display().to_string(),
            bucket @ BlobLocation::Bucket(_) => bucket.to_string(),
        };
        Ok(Self::V1 { database, blobs })
    }

    pub(super) fn save(&self, folder: &CoordinatorFolder) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(Problem::internal)?;
        toki_blob::replace(&folder.storage_record(), &json)
    }

    fn load(folder: &CoordinatorFolder) -> Result<Option<Self>> {
        let path = folder.storage_record();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.at("read", &path)?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|error| {
            let message = format!("{} is damaged, or from a newer Toki: {error}", path.display());
            Problem::new(Code::StateCorrupt, message, HINT)
        })
    }
}

/// Returns the locations of the ledger and the blobs, from `state` and then from `variable`, the
/// value of `TOKI_DATABASE`.
///
/// A location that neither gives is the one that the coordinator of `folder` last used. The default
/// location could be wrong: it may hold an old ledger that was left behind by a move.
pub(crate) fn find_storage(
    folder: &CoordinatorFolder,
    state: &StateOptions,
    variable: Option<String>,
) -> Result<Storage> {
    let file = state.config.as_deref().map(read_coordinator_file).transpose()?;
    let (database, options) =
        file.as_ref().map_or((&state.database, &state.blobs), |file| (&file.database, &file.blobs));
    let (mut database, mut blobs) = (database.clone().or(variable), options.blobs.clone());

    if (database.is_none() || blobs.is_none())
        && let Some(LastStorage::V1 { database: last_database, blobs: last_blobs }) =
            LastStorage::load(folder)?
    {
        let ambiguous = |last: &str, why: &str| {
            let message = format!("the coordinator of this home last used {last}, {why}");
            Err(Problem::new(Code::InvalidConfiguration, message, HINT))
        };
        if database.is_none() && matches!(last_database.parse()?, Location::Postgres(_)) {
            return ambiguous(&last_database, "whose login details are not recorded");
        }
        for (named, last, default) in [
            (&mut database, last_database, folder.database()),
            (&mut blobs, last_blobs, folder.blobs()),
        ] {
            if named.is_none() && last != default.display().to_string() {
                // Ambiguous: either a flag overrode the file, or the file has since been changed
                // to use the default.
                if file.is_some() {
                    return ambiguous(&last, "which the configuration file does not name");
                }
                *named = Some(last);
            }
        }
    }
    Ok(Storage {
        database: database
            .map_or_else(|| Ok(Location::Sqlite(folder.database())), |text| text.parse())?,
        blobs: BlobOptions { blobs, ..*options }.location(folder)?,
        backups: folder.backups(),
    })
}

/// Reads a coordinator's configuration file, with no flags to override it.
fn read_coordinator_file(path: &path::Path) -> Result<CoordinatorOptions> {
    let no_flags = CoordinatorOptions::command().get_matches_from(["toki"]);
    config_file::read(path, &no_flags)
}
