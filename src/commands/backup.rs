//! `toki backup`: backs up or restores a coordinator's ledger and blobs.

use std::{
    io::{BufWriter, Write},
    path::{self, Path, PathBuf},
    time::SystemTime,
};

use bytesize::ByteSize;
use serde_json::json;
use tempfile::NamedTempFile;
use toki_coordinator::Storage;
use toki_ledger::{BackupContents, BackupReader, BackupWriter, RestoreReport};
use toki_model::{Code, IoContext, Problem, Result};
use toki_wire::BackupQuery;

use super::Context;
use crate::{
    cli::{BackupCommand, BackupOptions, StateOptions},
    connection::Route,
    console::{count, plain},
    daemon,
    home::CoordinatorFolder,
    variables,
};

impl Context {
    pub(super) async fn backup(&self, options: BackupOptions, local: bool) -> Result<()> {
        let BackupOptions { restore, file, without_blobs, state: own } = options;
        match restore {
            None => self.back_up(file, BackupQuery { without_blobs }, &own, local).await,
            Some(_) if file.is_some() || without_blobs || own.are_given() => Err(Problem::new(
                Code::Usage,
                "arguments before `restore` apply only to taking a backup",
                "write `toki backup restore FILE`, and then its options",
            )),
            Some(BackupCommand::Restore { file, state, .. }) => {
                self.restore(file, &state, local).await
            }
        }
    }

    /// Writes a backup, through the coordinator's API or straight from its storage. The file gets
    /// its final name only after it has been read back and verified.
    async fn back_up(
        &self,
        file: Option<PathBuf>,
        query: BackupQuery,
        state: &StateOptions,
        local: bool,
    ) -> Result<()> {
        // Connecting from an unused home would start an empty background coordinator and back that
        // up, so that case is refused below.
        let has_no_fleet = self.connection.route() == Route::Background;
        let is_direct =
            state.are_given() || has_no_fleet && !local && self.home.coordinator().0.exists();
        if has_no_fleet && !is_direct && !self.home.background().database().exists() {
            let message = format!("the home {} has nothing to back up", self.home.0.display());
            let hint = "set TOKI_HOME to the coordinator's home, or log in as an administrator";
            return Err(Problem::new(Code::NotFound, message, hint));
        }
        let path = self.destination(file)?;
        let folder = path.parent().unwrap_or(&path);
        let temporary = NamedTempFile::with_prefix_in(".toki", folder).at("write in", folder)?;

        if is_direct {
            let storage = self.storage(state, local)?;
            let out = BufWriter::new(temporary.reopen().at("write", &path)?);
            let path = path.clone();
            blocking(move || {
                let mut archive = BackupWriter::new(out, &path)?;
                storage.back_up(query, &mut archive)?;
                archive.finish(Ok(()))?.flush().at("write", &path)
            })
            .await?;
        } else {
            self.connection
                .call(async |client| client.back_up(query, temporary.path()).await)
                .await?;
        }
        let contents = BackupReader::open(temporary.path())?.verify()?;
        check_replacement(&path, &contents)?;
        let BackupContents { header, requests, rows, blobs, missing_blobs } = contents;
        let bytes = temporary.as_file().metadata().at("read", &path)?.len();
        toki_blob::persist(temporary, &path)?;

        if missing_blobs > 0 {
            let missing = count(missing_blobs as usize, "blob");
            self.console.warn(format_args!(
                "left out {missing}: lost, damaged, or expired during the backup"
            ));
        }
        self.console.note(format_args!(
            "backed up {} and {} in {}; the file contains the certificate authority's private key",
            count(requests as usize, "request"),
            count(blobs.count as usize, "blob"),
            ByteSize(bytes)
        ));
        let path = path.display().to_string();
        let document = json!({
            "path": path, "bytes": bytes, "takenAt": header.taken_at, "schema": header.schema,
            "requests": requests, "rows": rows, "blobs": blobs.count, "missingBlobs": missing_blobs,
        });
        self.console.report(&document, || plain(&path));
        Ok(())
    }

    /// Returns the absolute path to write to. An existing file is refused unless it is a backup or
    /// is empty.
    fn destination(&self, file: Option<PathBuf>) -> Result<PathBuf> {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let name = format!("toki-{}.backup", now.replace(':', ""));
        let path = match file {
            Some(folder) if folder.is_dir() => folder.join(name),
            Some(file) => file,
            None => {
                let folder = self.home.0.join("backups");
                toki_blob::create_private_folder(&folder).map(|()| folder.join(name))?
            }
        };
        let is_replaceable = |path: &Path| {
            path.is_file()
                && (path.metadata().is_ok_and(|file| file.len() == 0)
                    || BackupReader::open(path).is_ok())
        };
        if path.exists() && !is_replaceable(&path) {
            let message = format!("{} exists and is not a backup", path.display());
            return Err(Problem::new(Code::InvalidBackup, message, "name another file"));
        }
        path::absolute(&path).at("find", &path)
    }

    /// Restores from `file`. With no file (`--in-place`), the database was restored by other means,
    /// and is only made safe to use.
    async fn restore(
        &self,
        file: Option<PathBuf>,
        state: &StateOptions,
        local: bool,
    ) -> Result<()> {
        let verified = |file: PathBuf| Ok((BackupReader::open(&file)?.verify()?, file));
        let backup: Option<(BackupContents, PathBuf)> = file.map(verified).transpose()?;
        let was_background = backup.as_ref().is_some_and(|(found, _)| found.header.background);
        let is_meant_for_server = state.are_given() || self.home.coordinator().0.exists();
        let local = local || was_background && !is_meant_for_server;

        let folder = self.folder(local);
        let storage = self.storage(state, local)?;
        let _lock = folder.lock().map_err(|problem| match problem.code {
            Code::StateLocked if local => {
                Problem { hint: "run `toki down` first".into(), ..problem }
            }
            Code::StateLocked => Problem { hint: "stop every coordinator first".into(), ..problem },
            _ => problem,
        })?;
        let (database, blobs) = (storage.database.to_string(), storage.blobs.to_string());
        let RestoreReport { indeterminate, missing_blobs, set_aside } =
            blocking(move || match backup {
                Some((contents, file)) => storage.restore(&file, &contents),
                None => storage.restore_in_place(),
            })
            .await?;

        let set_aside = set_aside.map(|path| path.display().to_string());
        if let Some(path) = &set_aside {
            self.console.note(format_args!("moved the previous ledger to {path}"));
        }
        if missing_blobs > 0 {
            let missing = count(missing_blobs as usize, "blob");
            self.console.warn(format_args!("{blobs} lacks {missing}; is that the right --blobs?"));
        }
        if !local && !folder.storage_record().exists() {
            self.console.warn(format_args!(
                "no coordinator has run in the home {}; only one that is started with \
                 --database {database} and --blobs {blobs} will see this restore",
                self.home.0.display()
            ));
        }
        let unfinished = count(indeterminate as usize, "unfinished request");
        self.console.done(
            &json!({
                "database": database, "blobs": blobs, "indeterminate": indeterminate,
                "missingBlobs": missing_blobs, "setAside": set_aside,
            }),
            format_args!("restored {database}, and made {unfinished} indeterminate"),
        );
        Ok(())
    }

    /// Locates the ledger and blobs, which are the background coordinator's if `local` is set.
    fn storage(&self, state: &StateOptions, local: bool) -> Result<Storage> {
        // The background coordinator ignores `TOKI_DATABASE`.
        let variable = if local { None } else { variables::read(variables::DATABASE)? };
        daemon::find_storage(&self.folder(local), state, variable)
    }

    fn folder(&self, local: bool) -> CoordinatorFolder {
        if local { self.home.background() } else { self.home.coordinator() }
    }
}

/// Refuses to overwrite the backup at `path` if `new` is of another ledger, or lacks all its blobs.
fn check_replacement(path: &Path, new: &BackupContents) -> Result<()> {
    let Ok(earlier) = BackupReader::open(path) else { return Ok(()) };
    let (why, hint) = if earlier.header.ledger_id != new.header.ledger_id {
        ("it is a backup of another ledger", "check TOKI_HOME and the login, or name another file")
    } else if new.missing_blobs > 0 && new.blobs.count == 0 {
        ("none of the ledger's blobs was found", "check --blobs, or name another file")
    } else {
        return Ok(());
    };
    let message = format!("the backup {} was not replaced: {why}", path.display());
    Err(Problem::new(Code::InvalidBackup, message, hint))
}

/// Runs `work` on another thread, so that this one keeps driving the runtime, which S3 calls need.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
}
