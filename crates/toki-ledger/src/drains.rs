//! Drains and resumes machines. A *machine* is the workers of one subject, and a drained one is given
//! no new work.

use toki_model::{Code, Problem, Result, Role, Subject};

use crate::{Ledger, sql::Transaction};

impl Ledger {
    /// Drains the subject's workers. Once this has committed, no coordinator leases them anything
    /// more. Their running attempts go on, and requests that only they can run stay queued.
    pub fn drain(&self, subject: &Subject) -> Result<()> {
        self.write(|tx| {
            tx.lock_dispatch()?;
            check_is_worker(tx, subject)?;
            let now = tx.now()?;
            let sql = "INSERT INTO drains (subject, since) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            tx.run(sql, &[subject, &now])
        })
    }

    /// Lets a drained subject's workers take work again.
    pub fn resume(&self, subject: &Subject) -> Result<()> {
        self.write(|tx| {
            check_is_worker(tx, subject)?;
            remove(tx, subject)
        })
    }
}

/// Returns the subjects that are drained.
pub(crate) fn all(tx: &mut Transaction<'_>) -> Result<Vec<Subject>> {
    tx.all("SELECT subject FROM drains", &[])
}

/// Removes the subject's drain, if it has one.
pub(crate) fn remove(tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
    tx.run("DELETE FROM drains WHERE subject = $1", &[subject])
}

/// Fails unless the subject holds a worker's credential. It need not be connected.
fn check_is_worker(tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
    let sql = "SELECT 1 FROM credentials WHERE subject = $1 AND role = $2 AND revoked_at IS NULL";
    if tx.first::<()>(sql, &[subject, &Role::Worker])?.is_some() {
        return Ok(());
    }
    let sql = "SELECT subject FROM credentials WHERE pool = $1 AND revoked_at IS NULL
               ORDER BY created_at DESC LIMIT 1";
    let (message, hint) = match tx.first::<Subject>(sql, &[subject])? {
        Some(member) => (
            format!("{subject} is a pool, not one worker"),
            format!("name each of its members, such as {member}; `toki workers` lists them"),
        ),
        None => (format!("no worker named {subject} has joined"), "see `toki workers`".to_owned()),
    };
    Err(Problem::new(Code::NotFound, message, hint))
}
