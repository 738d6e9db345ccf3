//! Opens a ledger's database: connects, backs up an older schema, and migrates it.

use std::{path::Path, sync::Arc};

use toki_model::{Code, Problem, Result};

use crate::{
    Location, archive,
    sql::{Access, Database, migrate},
};

/// Connects to the database at `location` and migrates it, after writing a backup into
/// `backups`.
pub(crate) fn open(location: &Location, backups: Option<&Path>) -> Result<Arc<dyn Database>> {
    let open = || {
        let database = location.connect()?;
        back_up_and_migrate(&*database, backups).map(|()| database)
    };
    open().map_err(|problem| match problem.code {
        // These errors already name their file.
        Code::Io | Code::StateLocked => problem,
        _ => Problem { message: format!("{location}: {}", problem.message), ..problem },
    })
}

/// Applies the missing migrations in one transaction, after writing a backup into `backups`.
fn back_up_and_migrate(database: &dyn Database, backups: Option<&Path>) -> Result<()> {
    let mut tx = database.begin(Access::Write)?;
    let found = migrate::version(&mut *tx)?;
    if let Some(folder) = backups.filter(|_| (1..migrate::LATEST).contains(&found)) {
        drop(tx);
        archive::before_migration(database, found, folder).map_err(|problem| Problem {
            message: format!(
                "not migrated, because the backup before it failed: {}",
                problem.message
            ),
            ..problem
        })?;
        tx = database.begin(Access::Write)?;
    }
    migrate::apply(&mut *tx, migrate::LATEST)?;
    tx.commit()
}
