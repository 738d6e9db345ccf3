//! Addresses and SQLite files that must be refused, and left as they are.

use std::{fs, path::Path};

use rusqlite::{Connection, config::DbConfig};
use toki_ledger::Location;
use toki_model::{Code, RequestState};

use crate::fixture::*;

/// Damages a used ledger with `spoil`, and asserts that opening it fails with `expected` and
/// changes no file.
#[track_caller]
fn assert_refused(expected: Code, spoil: impl FnOnce(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    Fixture::at(Location::Sqlite(path.clone())).queue();
    spoil(&path);

    let log = path.with_extension("db-wal");
    let bytes = || (fs::read(&path).unwrap(), fs::read(&log).unwrap_or_default());
    let before = bytes();
    let problem = open(&Location::Sqlite(path.clone())).unwrap_err();
    assert_eq!(problem.code, expected, "{problem}");
    assert!(problem.message.contains("ledger.db"), "{problem}");
    assert!(bytes() == before, "the files were changed");
}

const UPGRADE: &str = "INSERT INTO toki_migrations VALUES (9999)";

#[test]
fn a_ledger_outlives_its_coordinator() {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::Sqlite(folder.path().join("ledger.db"));
    let id = Fixture::at(location.clone()).queue();
    assert_eq!(Fixture::at(location).state(&id), RequestState::Refused);
}

#[test]
fn a_newer_ledger_is_refused_however_it_was_left() {
    for (mode, crashed) in [("WAL", false), ("WAL", true), ("DELETE", false)] {
        assert_refused(Code::StateTooNew, |path| {
            let newer = Connection::open(path).unwrap();
            newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, crashed).unwrap();
            newer.execute_batch(&format!("PRAGMA journal_mode = {mode}; {UPGRADE}")).unwrap();
        });
    }
}

#[test]
fn a_corrupt_ledger_is_refused() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes[..16].fill(b'x'),
        |bytes| bytes[8192..20_000].fill(0xff),
        |bytes| bytes.truncate(bytes.len() / 2),
    ];
    for damage in damages {
        assert_refused(Code::StateCorrupt, |path| {
            let mut bytes = fs::read(path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        });
    }
}

#[test]
fn another_programs_database_is_refused() {
    assert_refused(Code::StateCorrupt, |path| {
        fs::remove_file(path).unwrap();
        Connection::open(path).unwrap().execute_batch("CREATE TABLE songs (name)").unwrap();
    });
}

#[test]
fn a_ledger_that_another_coordinator_holds_is_refused() {
    let mut first = None;
    assert_refused(Code::StateLocked, |path| {
        first = Some(Fixture::at(Location::Sqlite(path.into())))
    });
}

#[test]
fn no_address_shows_its_password() {
    for whole in ["postgres://ada:sesame@db/toki", "postgresql://db/toki?password=sesame"] {
        assert_eq!(format!("{:?}", whole.parse::<Location>().unwrap()), "postgres://db/toki");
    }
    for mistyped in [
        "mysql://ada:sesame@db/toki",
        "postgres:/ada:sesame@db/toki",
        "postgres://ada:sesame@db:port/toki",
        "postgres://ada:1/sesame@db/toki",
        "postgres://ada:1?sesame@db/toki",
        "postgres://ada:1#sesame@db/toki",
        "ada:sesame@db/toki",
        "host=db password=sesame",
        "password=sesame host=postgres://db",
    ] {
        let problem = mistyped.parse::<Location>().unwrap_err();
        assert!(!format!("{problem:?}").contains("sesame"), "{problem}");
    }
}
