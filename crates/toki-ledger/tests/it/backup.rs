//! Backups, and the ledgers that are restored from them.

use std::{fs, path::Path, sync::Arc};

use rusqlite::{Connection, types::Value};
use toki_ledger::{
    BackupReader, BackupWriter, Ledger, Location, ObjectInventory, Policy, RestoreReport,
    SystemEnvironment,
};
use toki_model::{AttemptState, Code, Digest, Rejection, RequestState::*, Result};

use crate::{fixture::*, retention::run};

on_both!(unfinished_requests_cannot_start_or_report_after_a_restore);

fn back_up(ledger: &Ledger, path: &Path) {
    let mut archive = BackupWriter::new(Vec::new(), path).unwrap();
    ledger.back_up(false, &mut archive).unwrap();
    fs::write(path, archive.finish(Ok(())).unwrap()).unwrap();
}

fn restore(backup: &Path, into: &Location) -> Result<RestoreReport> {
    BackupReader::open(backup)?.verify()?;
    into.restore(BackupReader::open(backup)?, || Ok(ObjectInventory::new()))
}

/// Returns every row of every table, read directly from SQLite, except those that record a restore.
fn rows(path: &Path) -> Vec<(String, Vec<String>)> {
    let database = Connection::open(path).unwrap();
    let query = |sql: &str| {
        let mut statement = database.prepare(sql).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map([], |row| (0..width).map(|at| row.get(at)).collect());
        rows.unwrap().map(Result::unwrap).collect::<Vec<Vec<Value>>>()
    };
    let table = |row: Vec<Value>| {
        let Value::Text(name) = &row[0] else { unreachable!() };
        let found = query(&format!("SELECT * FROM {name}"));
        let mut rows = Vec::from_iter(found.iter().map(|row| format!("{row:?}")));
        rows.retain(|row| !(matches!(&**name, "audit" | "settings") && row.contains("restore")));
        rows.sort();
        (name.clone(), rows)
    };
    query("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")
        .into_iter()
        .map(table)
        .collect()
}

/// Backs up a SQLite ledger with more than a page of requests, restores it at `via`, and checks
/// that a backup of that restores the same rows.
fn assert_round_trip(via: impl FnOnce(&Path) -> Location) {
    let folder = tempfile::tempdir().unwrap();
    let [first, last, backup] = ["first", "last", "backup"].map(|name| folder.path().join(name));
    let f = Fixture::at(Location::Sqlite(first.clone()));
    for _ in 0..70 {
        f.queue();
    }
    run(&f, &f.worker("big"), b"log", b"file");
    back_up(&f.ledger, &backup);

    let via = via(folder.path());
    restore(&backup, &via).unwrap();
    let moved = Fixture::at(via);
    back_up(&moved.ledger, &backup);
    restore(&backup, &Location::Sqlite(last.clone())).unwrap();
    assert_eq!(rows(&last), rows(&first));

    // New rows must get sequence numbers that are not in use.
    run(&moved, &moved.worker("big"), b"log", b"file");
    assert_eq!(moved.pending(), 2);
}

#[test]
fn a_restore_from_sqlite_keeps_every_row() {
    assert_round_trip(|folder| Location::Sqlite(folder.join("via")));
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL"]
fn every_row_comes_back_from_postgresql_which_is_never_overwritten() {
    let location: Location = server().url().parse().unwrap();
    assert_round_trip(|_| location.clone());

    let backup = tempfile::NamedTempFile::new().unwrap();
    back_up(&Fixture::sqlite().ledger, backup.path());
    assert_eq!(code(restore(backup.path(), &location)), Code::LedgerNotEmpty);
    assert_eq!(Fixture::at(location).pending(), 2);
}

fn unfinished_requests_cannot_start_or_report_after_a_restore(f: &Fixture) {
    // Start in the past, so that every deadline has passed by the time of the restore.
    *f.environment.time.lock() = Some(toki_model::Timestamp(1));
    let [one, two, three] = ["one", "two", "three"].map(|name| f.worker(name));
    let finished = run(f, &one, b"log", b"file");
    let (begun, first) = f.begun(&one);
    let (cancelled, second) = f.begun(&two);
    f.ledger.cancel(&ada(), &cancelled).unwrap();
    let (leased, third) = (f.queue(), f.dispatch(&three).unwrap());
    let queued = f.queue();

    f.skip(LEASE * 1000);
    let restored = f.ledger.restore_in_place(&ObjectInventory::new()).unwrap();
    assert_eq!((restored.indeterminate, restored.missing_blobs), (3, 2));
    f.sweep();
    for (worker, fence) in [(&one, first), (&two, second), (&three, third)] {
        assert_eq!(f.ledger.confirm(worker, &fence), Ok(Err(Rejection::Settled)));
        assert_eq!(f.ledger.begin(worker, &fence, toolchain_digest()), Ok(Err(Rejection::Settled)));
        assert_eq!(f.dispatch(worker), None);
    }
    for id in [&begun, &leased, &queued] {
        assert_eq!(f.ending(id), (Indeterminate, Code::LedgerRestored));
    }
    assert_eq!(f.attempts(&leased), [AttemptState::Unknown]);
    assert_eq!((f.state(&finished), f.state(&cancelled)), (Completed, Cancelled));

    // Each may have published a payload in the time that the restore lost.
    f.ledger.cancel(&ada(), &begun).unwrap();
    assert_eq!(f.ending(&begun), (Cancelled, Code::LedgerRestored));
    for id in [&queued, &begun, &cancelled] {
        let retry = || f.ledger.retry(&ada(), id, &f.retry_options(id)).unwrap();
        let successor = retry();
        assert_ne!(successor, *id);
        assert_eq!(retry(), successor);
    }
    assert!(f.dispatch(&one).is_some());

    assert_eq!(f.ledger.was_restored_within(LEASE), Ok(true));
    f.skip(LEASE);
    assert_eq!(f.ledger.was_restored_within(LEASE), Ok(false));
}

#[test]
fn a_blob_is_found_again_under_the_name_of_a_later_upload() {
    let f = Fixture::sqlite();
    let digest = f.upload(b"file");
    let later = toki_blob::ObjectName { digest, ledger_id: 1, serial: 7 };
    let restored =
        f.ledger.restore_in_place(&ObjectInventory::from([(digest, vec![later])])).unwrap();
    assert_eq!(restored.missing_blobs, 0);
    let found = f.ledger.locate_blob(&Digest::of(b"file"));
    assert_eq!(found, Ok(toki_ledger::BlobAddress::Object(later)));
}

#[test]
fn every_truncation_and_flipped_bit_is_detected() {
    let (f, backup) = (Fixture::sqlite(), tempfile::NamedTempFile::new().unwrap());
    f.queue();
    back_up(&f.ledger, backup.path());
    let whole = fs::read(backup.path()).unwrap();
    let verify = |bytes: &[u8]| {
        fs::write(backup.path(), bytes).unwrap();
        BackupReader::open(backup.path()).and_then(BackupReader::verify)
    };
    assert_eq!(verify(&whole).unwrap().requests, 1);
    assert_eq!(code(verify(&[&whole[..], b"\n"].concat())), Code::InvalidBackup);
    for at in (0..whole.len()).filter(|at| at % 7 == 0 || at + 50 > whole.len()) {
        assert_eq!(code(verify(&whole[..at])), Code::InvalidBackup);
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        let refusal = code(verify(&flipped));
        assert!(matches!(refusal, Code::InvalidBackup | Code::StateTooNew), "{refusal} at {at}");
    }
}

#[test]
fn a_ledger_is_migrated_only_once_it_has_been_backed_up() {
    let folder = tempfile::tempdir().unwrap();
    let [path, backups, copy] = ["ledger", "backups", "copy"].map(|name| folder.path().join(name));
    let old = include_str!("../../migrations/0001_requests.sql");
    let old = old.replace("BIGSERIAL", "INTEGER").replace("BYTEA", "BLOB")
        + "CREATE TABLE toki_migrations (version BIGINT PRIMARY KEY);
           INSERT INTO toki_migrations VALUES (1);
           INSERT INTO settings VALUES ('authority', 'the key')";
    Connection::open(&path).unwrap().execute_batch(&old).unwrap();
    let before = rows(&path);
    let policy = Policy { backups: Some(backups.clone()), ..Policy::default() };
    let open = || {
        Ledger::open(&Location::Sqlite(path.clone()), policy.clone(), Arc::new(SystemEnvironment))
    };

    fs::write(&backups, "no folder").unwrap();
    assert_eq!(code(open().map(drop)), Code::Io);
    assert_eq!(rows(&path), before);
    fs::remove_file(&backups).unwrap();
    for _ in 0..2 {
        open().unwrap();
    }

    let kept = Vec::from_iter(fs::read_dir(&backups).unwrap().map(|file| file.unwrap().path()));
    assert_eq!(kept.len(), 1);
    restore(&kept[0], &Location::Sqlite(copy.clone())).unwrap();
    assert_eq!(rows(&copy), rows(&path));
}
