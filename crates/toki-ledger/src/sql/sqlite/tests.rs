//! Tests of SQLite's group commit and point reads.

use std::thread;

use super::*;

#[test]
fn the_bundled_sqlite_has_the_fix_for_wal_corruption() {
    assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
}

fn stored(database: &Sqlite) -> Vec<Value> {
    let rows = database.begin(Access::Read).unwrap().query("SELECT n FROM t ORDER BY n", &[]);
    rows.unwrap().into_iter().flatten().collect()
}

/// Inserts 0 while one write for each of `others` waits to join its group. A write whose statement
/// fails is dropped. Returns whether each reported a commit, and the stored rows.
fn write_concurrently<const N: usize>(others: [&'static str; N]) -> (bool, [bool; N], Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let database = &Sqlite::open(&folder.path().join("ledger.db")).unwrap();
    let mut first = database.begin(Access::Write).unwrap();
    let table =
        "CREATE TABLE t (n INTEGER PRIMARY KEY, m REFERENCES t DEFERRABLE INITIALLY DEFERRED)";
    first.define(table).and_then(|()| first.commit()).unwrap();

    let mut first = database.begin(Access::Write).unwrap();
    first.query("INSERT INTO t (n) VALUES (0)", &[]).unwrap();
    thread::scope(|scope| {
        let others = others.map(|sql| {
            scope.spawn(move || {
                let mut write = database.begin(Access::Write).unwrap();
                assert_eq!(stored(database), [], "a write was seen before the last had ended");
                write.query(sql, &[]).and_then(|_| write.commit()).is_ok()
            })
        });
        while database.waiting.load(Ordering::SeqCst) < N {
            thread::yield_now();
        }
        let is_committed = first.commit().is_ok();
        let stored = stored(database);
        (is_committed, others.map(|other| other.join().unwrap()), stored)
    })
}

#[test]
fn writes_that_arrive_together_commit_together_and_one_that_fails_undoes_only_itself() {
    let ended = write_concurrently([
        "INSERT INTO t (n) VALUES (1)",
        "INSERT OR FAIL INTO t (n) VALUES (2), (0)",
        "INSERT INTO t (n) VALUES (3)",
    ]);
    assert_eq!(ended, (true, [true, false, true], [0, 1, 3].map(Value::Integer).into()));
}

#[test]
fn when_a_group_cannot_commit_every_write_in_it_fails() {
    for fatal in ["INSERT INTO t VALUES (1, 99)", "INSERT OR ROLLBACK INTO t (n) VALUES (0)"] {
        assert_eq!(write_concurrently([fatal]), (false, [false], vec![]));
    }
}

#[test]
fn a_point_read_waits_for_no_read_and_no_write() {
    let folder = tempfile::tempdir().unwrap();
    let database = Sqlite::open(&folder.path().join("ledger.db")).unwrap();
    let _write = database.begin(Access::Write).unwrap();
    let _reads: Vec<_> = (1..READERS).map(|_| database.begin(Access::Read).unwrap()).collect();
    assert!(!database.readers[0].is_locked());
    let rows = database.begin(Access::PointRead).unwrap().query("SELECT 1", &[]).unwrap();
    assert!(rows.into_iter().flatten().eq([Value::Integer(1)]));
}
