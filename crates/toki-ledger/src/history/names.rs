//! Stores each test's name once, under its key, and looks names up.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use toki_model::{Project, Result, TestId, TestKey, Timestamp, abridge, millis};

use super::limits::MAX_LOOKUPS;
use crate::{
    Ledger,
    sql::{ToValue, Transaction},
};

const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// The most bytes that are stored of a suite's or a test's name. The key is a hash of the whole
/// name.
const MAX_NAME_BYTES: usize = 2000;
const PER_TRANSACTION: usize = 1024;

/// Upsert statements, each with the number of names that it stores, largest first.
static UPSERTS: LazyLock<[(usize, String); 3]> = LazyLock::new(|| {
    [256, 16, 1].map(|count| {
        let row = |at: usize| format!("($1, $2, ${}, ${}, ${})", at, at + 1, at + 2);
        let rows: Vec<_> = (1..=count).map(|number| row(3 * number)).collect();
        let sql = format!(
            "INSERT INTO history_tests (project, seen_by, test, suite, name) VALUES {}
             ON CONFLICT (project, test) DO UPDATE SET seen_by = excluded.seen_by
             WHERE history_tests.seen_by < excluded.seen_by",
            rows.join(", ")
        );
        (count, sql)
    })
});

/// Test names that have not been written to the database yet.
#[derive(Default)]
pub(super) struct NameBuffer {
    names: Vec<(TestKey, String, String)>,
    /// Their approximate size in memory.
    pub(super) bytes: usize,
}

impl NameBuffer {
    pub(super) fn add(&mut self, test: TestKey, suite: &str, name: &str) {
        // PostgreSQL's text cannot hold NUL.
        let [suite, name] =
            [suite, name].map(|text| abridge(&text.replace('\0', "␀"), MAX_NAME_BYTES));
        self.bytes += 96 + suite.len() + name.len();
        self.names.push((test, suite, name));
    }

    /// Writes the names and empties the buffer. They are written in key order, which touches few
    /// pages and cannot deadlock.
    pub(super) fn save(&mut self, ledger: &Ledger, project: &Project) -> Result<()> {
        let mut names = std::mem::take(self).names;
        names.sort_unstable_by_key(|(test, ..)| *test);
        names.dedup_by_key(|(test, ..)| *test);
        // Keep the names until the end of next week, which is later than the run even if this week
        // ends meanwhile.
        let now = ledger.read(|tx| tx.now())?;
        let seen_by = Timestamp(now.0 - now.0 % millis(WEEK).cast_signed()) + 2 * WEEK;
        names.chunks(PER_TRANSACTION).try_for_each(|mut names| {
            ledger.write(|tx| {
                for (count, sql) in UPSERTS.iter() {
                    while let Some(rows) = names.split_off(..*count) {
                        let mut values: Vec<&dyn ToValue> = vec![project, &seen_by];
                        for (test, suite, name) in rows {
                            values.extend([test as &dyn ToValue, suite, name]);
                        }
                        tx.run(sql, &values)?;
                    }
                }
                Ok(())
            })
        })
    }
}

/// Returns whether a run in the project's history has had this test.
pub(crate) fn is_known(tx: &mut Transaction<'_>, project: &Project, test: &TestId) -> Result<bool> {
    let sql = "SELECT 1 FROM history_tests WHERE project = $1 AND test = $2";
    Ok(tx.first::<()>(sql, &[project, &TestKey::from(test)])?.is_some())
}

/// Returns the tests with exactly this name or, if there are none, those that contain it.
pub(super) fn named(
    tx: &mut Transaction<'_>,
    project: &Project,
    name: &str,
) -> Result<HashMap<TestKey, TestId>> {
    let mut named = matching(tx, project, name)?;
    let is_exact = |test: &TestId| test.name == name || test.to_string() == name;
    if named.values().any(is_exact) {
        named.retain(|_, test| is_exact(test));
    }
    Ok(named)
}

/// Returns the names of `tests`, and possibly of others. Given `part`, returns only those whose
/// `SUITE NAME` contains it.
pub(super) fn look_up(
    tx: &mut Transaction<'_>,
    project: &Project,
    tests: impl ExactSizeIterator<Item = TestKey>,
    part: Option<&str>,
) -> Result<HashMap<TestKey, TestId>> {
    if tests.len() > MAX_LOOKUPS * MAX_LOOKUPS || part.is_some() {
        return matching(tx, project, part.unwrap_or_default());
    }
    let sql = "SELECT test, suite, name FROM history_tests WHERE project = $1 AND test = $2";
    let rows = tests.filter_map(|test| tx.first(sql, &[project, &test]).transpose());
    rows.map(|row| row.map(entry)).collect()
}

/// Returns the project's tests whose `SUITE NAME` contains `part`, in any case.
pub(super) fn matching(
    tx: &mut Transaction<'_>,
    project: &Project,
    part: &str,
) -> Result<HashMap<TestKey, TestId>> {
    let part = part.replace('\0', "␀").to_lowercase();
    // SQL's `lower` knows only ASCII, so other text is matched here alone. `LIKE` has wildcards.
    let sql = "SELECT test, suite, name FROM history_tests WHERE project = $1
               AND ($2 = '' OR replace(lower(suite || ' ' || name), $2, '') <> lower(suite || ' ' || name))";
    let ascii_part = if part.is_ascii() { part.clone() } else { String::new() };
    let found = tx.all(sql, &[project, &ascii_part])?.into_iter().map(entry);
    let has_part = |test: &TestId| test.to_string().to_lowercase().contains(&part);
    Ok(found.filter(|(_, test)| part.is_ascii() || has_part(test)).collect())
}

fn entry((test, suite, name): (TestKey, String, String)) -> (TestKey, TestId) {
    (test, TestId { suite, name })
}
