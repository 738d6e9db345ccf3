//! Where a coordinator's state lies, for the commands that reach it without the coordinator.

use std::{fs, io, path};

use serde::{Deserialize, Serialize};
use toki_coordinator::{BlobLocation, Storage};
use toki_ledger::Location;
use toki_model::{Code, IoContext, Problem, Result};

use super::coordinator_file;
use crate::{
    cli::{BlobOptions, StateOptions},
    home::CoordinatorFolder,
};

const NAME_BOTH: &str = "pass the --database and --blobs that the coordinator is started with";

/// What the coordinator of a folder last started with. It holds no password.
#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
pub(super) enum Record {
    #[serde(rename = "storage/v1")]
    V1 { database: String, blobs: String },
}

impl Record {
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
            Problem::new(Code::StateCorrupt, message, NAME_BOTH)
        })
    }
}

/// What neither `state` nor the `variable` that names a database says is as the folder's coordinator
/// last had it. The default would be a guess, and may be a ledger that was left behind by a move.
pub(crate) fn find_storage(
    folder: &CoordinatorFolder,
    state: &StateOptions,
    variable: Option<String>,
) -> Result<Storage> {
    let file = state.config.as_deref().map(coordinator_file).transpose()?;
    let (database, options) =
        file.as_ref().map_or((&state.database, &state.blobs), |file| (&file.database, &file.blobs));
    let (mut database, mut blobs) = (database.clone().or(variable), options.blobs.clone());

    if (database.is_none() || blobs.is_none())
        && let Some(Record::V1 { database: last_database, blobs: last_blobs }) =
            Record::load(folder)?
    {
        let unclear = |last: &str, why: &str| {
            let message = format!("the coordinator of this home last used {last}, {why}");
            Err(Problem::new(Code::InvalidConfiguration, message, NAME_BOTH))
        };
        if database.is_none() && matches!(last_database.parse()?, Location::Postgres(_)) {
            return unclear(&last_database, "and how to log in there is not recorded");
        }
        for (named, last, default) in [
            (&mut database, last_database, folder.database()),
            (&mut blobs, last_blobs, folder.blobs()),
        ] {
            if named.is_none() && last != default.display().to_string() {
                // Either a flag gave it, or the file now means the default.
                if file.is_some() {
                    return unclear(&last, "which the configuration file does not name");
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
